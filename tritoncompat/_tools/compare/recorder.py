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
from typing import Any

from tritoncompat._autotune import benchmarker, runs
from tritoncompat._autotune.memory import snapshots
from tritoncompat._autotune.memory import snapshots as torch_watching
from tritoncompat._autotune.memory.distances import Tensor
from tritoncompat._base import secrets
from tritoncompat._base.locks import FileLock
from tritoncompat._install.takeover import install
from tritoncompat._tools.cases import cases, storages
from tritoncompat._tools.cases.capture import CaseWriter, reason
from tritoncompat._tools.cases.cases import Case
from tritoncompat._tools.check.fake_gpu import triton_driver
from tritoncompat._tools.compare import inductor_launches as inductor
from tritoncompat._tools.compare import watching
from tritoncompat._tools.compare.launches import InductorLaunch, JittedLaunch, Launch
from tritoncompat._triton import cache, knobs
from tritoncompat._triton.compile import keys
from tritoncompat._triton.install import locate
from tritoncompat._triton.launches import LaunchArgs
from tritoncompat.errors import UnsupportedError

_MOST_VARIANTS = 4  # of launches that differ only in scalars, such as a seed or the count of steps
_LOCK_SECONDS = 60
# Variables that belong to this machine or this user, and so to no case, unless they name a tool.
_LOCAL = re.compile("CACHE|DIR|PATH|HOME|REDIS|URL")


class CaseRecorder:
    """Writes cases to `folder`, in which all of a program's processes together take at most `limit` bytes.

    `variables` are the names of Triton's that were set before the program started.
    """

    def __init__(self, folder: str, limit: int, variables: list[str]) -> None:
        self._folder, self._limit, self._given = folder, limit, variables
        # By identity, each with a name that every process gives it. They are kept, so that no identity is reused.
        self._functions: dict[int, tuple[object, str]] = {}
        self._stems: dict[object, str] = {}
        self._variants: collections.defaultdict[object, list[str]] = collections.defaultdict(list)
        self._thread = threading.local()

    def start(self) -> None:
        install()  # for the parallel tuner
        benchmarker.around_trials = self._trials
        watching.jitted_launches(torch_watching.untraced(self._jitted))
        watching.binary_launches(functools.partial(self._pass_over, "the program launches its binary by hand"))
        inductor.watch(lambda loaded, arguments, make: self._watch(InductorLaunch(loaded, arguments), make))

    @contextlib.contextmanager
    def _trials(self) -> Iterator[None]:
        """Leave out a tune's launches, which the tuner undoes."""
        before, self._thread.is_tuning = self._is_tuning, True
        try:
            yield
        finally:
            self._thread.is_tuning = before

    @property
    def _is_tuning(self) -> bool:
        return getattr(self._thread, "is_tuning", False)

    def _jitted(self, function: Any, arguments: LaunchArgs, grid: object, make: Callable[[], object]) -> object:
        run = runs.current.get() if runs.is_under_tuner(function) else None
        # A run with no arguments is a trial of a library's own tuner.
        if self._is_tuning or (run is not None and not run.args and not run.kwargs):
            return make()
        return self._watch(JittedLaunch(function, arguments, grid, run), make)

    def _watch(self, launch: Launch, make: Callable[[], object]) -> object:
        try:
            with torch_watching.unobserved():
                kernel = self._key_of(launch.function)
                exact, similar = launch.identities()
        except Exception as error:
            result = make()  # which may fail too, in Triton's own words
            self._pass_over(reason(error), launch.name)
            return result
        known, variants = self._stems.get((kernel, exact)), self._variants[kernel, similar]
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

    def _key_of(self, function: Any) -> str:
        if id(function) not in self._functions:
            self._functions[id(function)] = (
                function,
                cache.key(triton_driver.place_of(function), keys.source_digest(function)),
            )
        return self._functions[id(function)][1]

    def _record(self, stem: str, launch: Launch, make: Callable[[], object]) -> object:
        case = Case(launch.name, *triton_driver.place_of(launch.function), "")
        try:
            with torch_watching.unobserved():
                case = replace(case, arguments=launch.in_words(), variables=self._variables(launch.environment()))
                writer = CaseWriter(launch.function)
                launch.before(writer)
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
        own = {name: text for name, text in knobs.variables(environment).items() if name not in self._given}
        package = f"{locate().path}{os.sep}"
        tools = {name for name, text in own.items() if cases.TOOL.fullmatch(name) and not text.startswith(package)}
        public = {name for name, text in own.items() if not secrets.is_secret_name(name) and secrets.hide(text) == text}
        return {
            name: text for name, text in own.items() if name in tools or (name in public and not _LOCAL.search(name))
        }

    def _reserve(self, path: str, size: int) -> None:
        """Take room for a case's data. A replay needs as much again, for the outputs of one case at a time."""
        lock = FileLock(os.path.join(self._folder, "lock"))
        lock.claim(_LOCK_SECONDS)
        try:
            sizes = [size + cases.HEADER_BYTES, *map(_size, glob.glob(cases.data_of(f"{glob.escape(self._folder)}/*")))]
            if sum(sizes) + max(sizes) > self._limit:
                raise UnsupportedError("its tensors do not fit under --max-disk")
            with open(path, "wb") as file:
                file.truncate(sizes[0])
        finally:
            lock.release()

    def _pass_over(self, problem: str, name: str) -> None:
        stem = os.path.join(self._folder, cache.key(name, problem)[:24])
        if _claim(stem):
            Case(name, "", 0, "", problem=problem).write(stem)
        _count(stem)


def _completed(case: Case, launch: Launch, writer: CaseWriter, result: object) -> Case:
    """Add what is known once the launch is made."""
    try:
        with torch_watching.unobserved():
            launch.after(writer, result)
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
