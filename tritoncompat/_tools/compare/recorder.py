"""In the program: save each distinct launch as a case, with its tensors as they were, and count the others."""

from __future__ import annotations

import collections
import contextlib
import functools
import glob
import os
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from tritoncompat._autotune import benchmarker, runs
from tritoncompat._autotune.memory import snapshots
from tritoncompat._base import patching, secrets, typed_json
from tritoncompat._base.locks import FileLock
from tritoncompat._install.takeover import install
from tritoncompat._tools.cases import cases, storages
from tritoncompat._tools.cases.capture import CaseWriter, reason
from tritoncompat._tools.cases.cases import Case
from tritoncompat._tools.compare import binaries
from tritoncompat._tools.compare import inductor_launches as inductor
from tritoncompat._tools.compare.launches import InductorLaunch, JittedLaunch, ProgramLaunch
from tritoncompat._tools.program import children
from tritoncompat._triton import cache, kernels, knobs, run_hook
from tritoncompat._triton.compile import keys
from tritoncompat._triton.install import locate
from tritoncompat._triton.launches import Launch
from tritoncompat._triton.protocols import JitFunction
from tritoncompat.errors import UnsupportedError

if TYPE_CHECKING:
    from torch import Tensor

_MOST_VARIANTS = 4  # of launches that differ only in scalars, such as a seed or the count of steps
_LOCK_SECONDS = 60
# Variables that belong to this machine or this user, and so to no case, unless they name a tool.
_LOCAL = re.compile("CACHE|DIR|PATH|HOME|REDIS|URL")


def start() -> None:
    """Record this process. It is called once the program has imported Triton."""
    CaseRecorder(typed_json.convert(cases.Recording, children.options()["recording"])).start()


class CaseRecorder:
    """Writes a case for each distinct launch of this process."""

    def __init__(self, recording: cases.Recording) -> None:
        self._recording = recording
        self._folder = recording.folder
        # Each function, by its identity, with a key that is the same in every process. Keeping the function keeps its
        # identity from being reused.
        self._functions: dict[int, tuple[JitFunction, str]] = {}
        # The stem of each launch that has been recorded, and the stems of those that differ only in scalars.
        self._stems: dict[object, str] = {}
        self._variants: collections.defaultdict[object, list[str]] = collections.defaultdict(list)
        self._thread = threading.local()

    def start(self) -> None:
        # Our tuner is needed in any case, since it tells its trials from the program's own launch.
        install(polyfills=self._recording.as_run)
        benchmarker.around_trials = self._trials
        run_hook.around_launches(patching.FOR_GOOD, snapshots.untraced(self._jitted))
        binaries.watch_launches_by_hand(functools.partial(self._pass_over, "the program launches its binary by hand"))
        inductor.watch(
            lambda loaded, arguments, make: self._watch(InductorLaunch(loaded, arguments), make),
            on_failure=lambda problem: self._pass_over(problem, "(Inductor)"),
        )

    @contextlib.contextmanager
    def _trials(self) -> Iterator[None]:
        """Leave out a tune's launches, which the tuner undoes."""
        was_tuning = self._is_tuning
        self._thread.is_tuning = True
        try:
            yield
        finally:
            self._thread.is_tuning = was_tuning

    @property
    def _is_tuning(self) -> bool:
        return getattr(self._thread, "is_tuning", False)

    def _jitted(self, launch: Launch, make: Callable[[], object]) -> object:
        run = runs.current.get() if runs.is_under_tuner(launch.kernel) else None
        is_trial_of_a_library = run is not None and not run.args and not run.kwargs  # its own tuner gives us neither
        if launch.is_warmup or self._is_tuning or is_trial_of_a_library:
            return make()
        return self._watch(JittedLaunch(launch, run), make)

    def _watch(self, launch: ProgramLaunch, make: Callable[[], object]) -> object:
        """Make a launch by calling `make`, and record it or count it."""
        try:
            with snapshots.unobserved():
                kernel = self._key_of(launch.function)
                exact, similar = launch.identities()
        except Exception as error:
            result = make()  # which may fail too, in Triton's own words
            self._pass_over(reason(error), launch.name)
            return result
        known = self._stems.get((kernel, exact))
        variants = self._variants[kernel, similar]
        if known or len(variants) >= _MOST_VARIANTS:
            result = make()
            _count(known or variants[-1])
            if not known:
                _count(os.path.join(self._folder, cases.SIMILAR))
            return result
        if snapshots.is_capturing():
            self._pass_over("it was first launched into a CUDA graph, where tensors cannot be read", launch.name)
            return make()
        stem = os.path.join(self._folder, cache.key(kernel, repr(exact))[:24])
        result = self._record(stem, launch, make) if _claim(stem) else make()
        self._stems[kernel, exact] = stem
        variants.append(stem)
        _count(stem)
        return result

    def _key_of(self, function: JitFunction) -> str:
        if id(function) not in self._functions:
            key = cache.key(kernels.place_of(function), keys.source_digest(function))
            self._functions[id(function)] = function, key
        return self._functions[id(function)][1]

    def _record(self, stem: str, launch: ProgramLaunch, make: Callable[[], object]) -> object:
        """Save the tensors, make the launch, and write its case. Nothing that fails here may disturb the program."""
        case = Case(launch.name, *kernels.place_of(launch.function), "", is_generated=launch.is_generated)
        try:
            with snapshots.unobserved():
                case = replace(case, arguments=launch.in_words(), variables=self._variables(launch.environment()))
                writer = CaseWriter(launch.function)
                launch.write_before(writer)
                case = self._save(stem, case, writer.tensors)
        except Exception as error:
            case = replace(case, problem=reason(error))
        try:
            result = make()
        except BaseException:  # the check reports it, unless the program catches it
            _remove(cases.data_of(stem), cases.tally_of(stem))
            raise
        if not case.problem:
            case = _completed(case, launch, writer, result)
        if case.problem:
            _remove(cases.data_of(stem))
        case.write(stem)
        return result

    def _save(self, stem: str, blank: Case, tensors: Mapping[str, Tensor]) -> Case:
        memory = storages.Memory(tensors)
        self._reserve(cases.data_of(stem), sum(each.size for each in memory.storages))
        storages.save(memory.copy(), cases.data_of(stem))
        return replace(blank, storages=memory.storages, tensors=memory.tensors)

    def _variables(self, environment: Mapping[str, str]) -> dict[str, str]:
        """Return those of Triton's that the program has set, and that it would set on another release too."""
        in_package = f"{locate().path}{os.sep}"
        kept = {}
        for name, text in knobs.variables(environment).items():
            is_outside_tool = cases.TOOL.fullmatch(name) and not text.startswith(in_package)
            is_public = not secrets.is_secret_name(name) and secrets.hide(text) == text
            is_portable = is_public and not _LOCAL.search(name)
            if name not in self._recording.given_variables and (is_outside_tool or is_portable):
                kept[name] = text
        return kept

    def _reserve(self, path: str, size: int) -> None:
        """Take room for a case's data. A replay needs as much again, for the outputs of one case at a time."""
        lock = FileLock(os.path.join(self._folder, "lock"))
        lock.claim(_LOCK_SECONDS)
        try:
            own_size = size + cases.HEADER_BYTES
            other_files = glob.glob(cases.data_of(f"{glob.escape(self._folder)}/*"))
            sizes = [own_size, *map(_size, other_files)]
            if sum(sizes) + max(sizes) > self._recording.limit:
                raise UnsupportedError("its tensors do not fit under --max-disk")
            with open(path, "wb") as file:
                file.truncate(own_size)
        finally:
            lock.release()

    def _pass_over(self, problem: str, name: str) -> None:
        """Count a launch that cannot be recorded, for this reason."""
        stem = os.path.join(self._folder, cache.key(name, problem)[:24])
        if _claim(stem):
            Case(name, "", 0, "", problem=problem).write(stem)
        _count(stem)


def _completed(case: Case, launch: ProgramLaunch, writer: CaseWriter, result: object) -> Case:
    """Add what is known once the launch is made."""
    try:
        with snapshots.unobserved():
            launch.write_after(writer, result)
            key = launch.tuning_key()
    except Exception as error:
        return replace(case, problem=reason(error))
    return replace(writer.fill(case), tuning_key="" if key is None else cache.key(case.place, key))


def _claim(stem: str) -> bool:
    """Say whether this is the first process or thread to make the launch."""
    try:
        os.close(os.open(cases.tally_of(stem), os.O_CREAT | os.O_EXCL))
    except FileExistsError:
        return False
    return True


def _count(stem: str) -> None:
    with open(cases.tally_of(stem), "ab", buffering=0) as tally:
        tally.write(b".")


def _size(path: str) -> int:
    with contextlib.suppress(FileNotFoundError):  # another process has given it up
        return os.path.getsize(path)
    return 0


def _remove(*paths: str) -> None:
    for path in paths:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)
