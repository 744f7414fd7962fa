"""In the program: save each distinct launch as a case, with its tensors as they were, and count the others."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import functools
import glob
import os
import re
import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from tritoncompat._autotune import benchmarker, offers, runs
from tritoncompat._capture import entries, specs, values
from tritoncompat._capture.cases import CaseWriter, reason
from tritoncompat._model import cases
from tritoncompat._model.cases import Case
from tritoncompat._model.configs import label
from tritoncompat._model.launches import LaunchArgs, LaunchSpec, is_host_descriptor
from tritoncompat._model.locks import FileLock
from tritoncompat._probes import cache
from tritoncompat._programs.takeover import install
from tritoncompat._torch import snapshots, storages
from tritoncompat._torch import watching as torch_watching
from tritoncompat._triton import kernels, knobs, launch_rules, simulated, watching
from tritoncompat._triton.compile import needs, source
from tritoncompat._triton.tuner import stock, timing
from tritoncompat.errors import UnsupportedError

_MOST_VARIANTS = 4  # of launches that differ only in scalars, such as a seed or the count of steps
_LOCK_SECONDS = 60
# Variables that belong to this machine or this user, and so to no case.
_LOCAL = re.compile("CACHE|DIR|PATH|HOME|KEY|TOKEN|SECRET|PASS|REDIS|URL")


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
        watching.jitted_launches(torch_watching.untraced(self._launch))
        watching.binary_launches(functools.partial(self._pass_over, "the program launches its binary by hand"))
        torch_watching.inductors_launches(functools.partial(self._pass_over, "Inductor launches it"))

    @contextlib.contextmanager
    def _trials(self, launch: LaunchSpec) -> Iterator[None]:
        """Undo a tune's launches. An output that held its result already would hide a store that is missing."""
        snapshot = None
        try:
            with torch_watching.unobserved():
                snapshot = None if snapshots.is_capturing() else snapshots.Snapshot(launch.named_arguments)
        except Exception as error:
            if not isinstance(error, UnsupportedError) and not timing.is_out_of_memory(error):
                raise
        before, self._thread.is_tuning = self._is_tuning, True
        try:
            yield
        finally:
            self._thread.is_tuning = before
        if snapshot is not None:
            with torch_watching.unobserved():
                snapshot.restore(is_last=True)

    @property
    def _is_tuning(self) -> bool:
        return getattr(self._thread, "is_tuning", False)

    def _launch(self, function: Any, arguments: LaunchArgs, grid: object, launch: Callable[[], Any]) -> Any:
        run = runs.current.get() if runs.is_under_tuner(function) else None
        # A run with no arguments is a trial of a library's own tuner.
        if self._is_tuning or (run is not None and not run.args and not run.kwargs):
            return launch()
        try:
            with torch_watching.unobserved():
                exact, similar = _identities(function, arguments, grid)
            if id(function) not in self._functions:
                self._functions[id(function)] = (
                    function,
                    cache.key(simulated.place_of(function), source.digest(function)),
                )
        except Exception as error:
            compiled = launch()  # which most likely fails, in Triton's own words
            self._pass_over(reason(error), function.__name__)
            return compiled
        variants = self._variants[similar]
        if exact in self._stems or len(variants) >= _MOST_VARIANTS:
            compiled = launch()
            _count(self._stems.get(exact) or variants[-1])
            if exact not in self._stems:
                _count(os.path.join(self._folder, cases.SIMILAR))
            return compiled
        if snapshots.is_capturing():
            self._pass_over("it was first launched into a CUDA graph, where tensors cannot be read", function.__name__)
            return launch()
        stem = os.path.join(self._folder, cache.key(self._functions[id(function)][1], repr(exact[1:]))[:24])
        is_ours = _claim(stem)
        compiled = self._record(stem, function, arguments, grid, run, launch) if is_ours else launch()
        self._stems[exact] = stem
        variants.append(stem)
        _count(stem)
        return compiled

    def _record(
        self,
        stem: str,
        function: Any,
        arguments: LaunchArgs,
        grid: object,
        run: runs.Run | None,
        launch: Callable[[], Any],
    ) -> Any:
        case = Case(function.__name__, *simulated.place_of(function), "")
        try:
            with torch_watching.unobserved():
                case = replace(case, arguments=_in_words(function, arguments, run))
                case = self._save(stem, case, function, arguments, grid, run)
        except Exception as error:
            case = replace(case, problem=reason(error))
        try:
            compiled = launch()
        except BaseException:  # the check reports it, unless the program catches it
            _remove(cases.data_of(stem), cases.tally_of(stem))
            raise
        if not case.problem and (problem := _problem_of(compiled)):
            case = replace(case, problem=problem)
        if case.problem:
            _remove(cases.data_of(stem))
        case.write(stem)
        return compiled

    def _save(
        self, stem: str, blank: Case, function: Any, arguments: LaunchArgs, grid: object, run: runs.Run | None
    ) -> Case:
        writer = CaseWriter(function)
        options = [f"{name}={value}" for name, value in arguments.kwargs.items() if name not in function.arg_names]
        writer.add(arguments, grid, " ".join(options) if run is None else label(run.tuner.best_config))
        if run is not None and len(vars(run.tuner)["configs"]) > 1 and kernels.is_compilable(run.tuner.fn):
            tuner = run.tuner
            with runs.inside(tuner, dict(zip(tuner.arg_names, run.args, strict=False))):
                offered = offers.launch_spec(tuner, run.args, run.kwargs, specs.live_target(function))
            writer.add_configs(offered, offered.configs, grid)
            key = [values.in_words(part, is_exact=True) for part in offers.key_of(tuner, run.args, run.kwargs)]
            blank = replace(blank, tuning_key=cache.key(blank.place, blank.arguments, key))
        memory = storages.Memory(writer.tensors)
        self._reserve(cases.data_of(stem), sum(each.size for each in memory.storages))
        storages.save(memory.copy(), cases.data_of(stem))
        own = {name: text for name, text in knobs.variables().items() if name not in self._given}
        variables = {name: text for name, text in own.items() if not _LOCAL.search(name)}
        return replace(writer.fill(blank), storages=memory.storages, tensors=memory.tensors, variables=variables)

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


def _identities(function: Any, arguments: LaunchArgs, grid: object) -> tuple[tuple[object, ...], object]:
    """Return a value that is equal for the same launch, and one that is equal if only scalars differ."""
    named, constexprs = arguments.named(function.arg_names), kernels.constexpr_names(function)
    addresses: dict[int, int] = {}

    def describe(value: Any, is_exact: bool) -> object:
        if isinstance(value, tuple | list):
            return tuple(describe(item, is_exact) for item in value)
        if is_host_descriptor(value):
            return describe((value.base, value.shape, value.strides, value.block_shape), True)
        if dataclasses.is_dataclass(value):  # a layout of Gluon's
            return repr(value)
        if not hasattr(value, "untyped_storage"):
            return values.in_words(value, is_exact=is_exact), tuple(getattr(value, "shape", ()))
        alias = addresses.setdefault(value.untyped_storage().data_ptr(), len(addresses))
        return value.dtype, tuple(value.shape), value.stride(), value.data_ptr() % 16, alias

    defaults = {each.name: each.default for each in function.params if each.has_default}
    counts = launch_rules.grid_of(grid, defaults | named)
    if isinstance(counts, launch_rules.Refusal):
        raise counts.error
    exact = [(name, describe(value, True)) for name, value in named.items()]
    similar = [describe(value, name in constexprs or name not in function.arg_names) for name, value in named.items()]
    return (id(function), counts, *exact), (id(function), counts, *similar)


def _in_words(function: Any, arguments: LaunchArgs, run: runs.Run | None) -> str:
    """Describe the launch as a check does."""
    if run is None:
        return entries.in_words(function, arguments, stock.config_of_stages(None))
    return entries.in_words(run.tuner.fn, LaunchArgs.of_run(run.args, run.kwargs), vars(run.tuner)["configs"][0])


def _problem_of(compiled: object) -> str:
    ir = None if compiled is None else watching.earliest_ir(compiled)
    if ir is None:
        return "Triton keeps only its binary, so it is unknown which memory it reaches"
    if needs.reaches_other_memory(ir):
        return "it reaches memory that is not among its arguments, as through a table of pointers"
    return ""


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
