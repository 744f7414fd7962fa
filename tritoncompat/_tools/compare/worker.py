"""In a child that has one release: compile, launch and time cases. A fault or a hang ends only this process.

A case is named by its stem, and a call by its index.
"""

from __future__ import annotations

import contextlib
import functools
import os
import signal
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from tritoncompat._autotune.memory.distances import Tensor
from tritoncompat._autotune.race import race
from tritoncompat._autotune.verify.references import other_warps
from tritoncompat._base import files
from tritoncompat._prune.service import service
from tritoncompat._prune.tasks import CompileJob, one_line
from tritoncompat._shim.targets import limits, resolve
from tritoncompat._tools.cases import cases, standalone, storages
from tritoncompat._tools.cases.cases import Case
from tritoncompat._tools.compare import watching
from tritoncompat._tools.compare.replayer import Build
from tritoncompat._triton import allocation, backends, cache
from tritoncompat._triton.compile import accesses, disk_cache
from tritoncompat._triton.compile.binding import Binder
from tritoncompat._triton.launches import LaunchArgs
from tritoncompat._triton.results import exceeded
from tritoncompat._triton.tuner import stock, timing


class _Loaded:
    """A case with its tensors on the GPU."""

    def __init__(self, stem: str) -> None:
        self.stem, self.case = stem, _case(stem)
        self.live = storages.load(self.case, cases.data_of(stem))
        self._before = [each.clone() for each in self.live]
        self._written: set[int] = set()
        self.last_saved: dict[str, Tensor] | None = None

    def launcher(self, build: Build) -> Callable[[], Any]:
        kernel, arguments = _bound(self.stem, build, self.live)
        grid = tuple(self.case.calls[build[0]].grid)
        return functools.partial(kernel.run, *arguments.args, grid=grid, warmup=False, **arguments.kwargs)

    def outputs(self) -> dict[str, Tensor]:
        """Return the storages that differ from the recorded ones."""
        changed = [index for index, live in enumerate(self.live) if not live.equal(self._before[index])]
        self._written.update(changed)
        return {str(index): self.live[index] for index in changed}

    def restore(self) -> None:
        for index in self._written:
            self.live[index].copy_(self._before[index])


_loaded: list[_Loaded] = []
_sources: dict[str, tuple[str, str]] = {}


def start(sources: dict[str, tuple[str, str]]) -> None:
    """Take the symbol and source of each case whose kernel is another on this release, and start the driver."""
    _sources.update(sources)
    stock.start_up()


def compile_ahead(wanted: Sequence[tuple[str, Sequence[Build]]]) -> dict[str, list[int]]:
    """Compile builds of many cases at once. Return the calls of each that fit, with one for all of the same code."""
    jobs: list[tuple[str, int, CompileJob]] = []
    for stem, builds in wanted:
        for build in builds:
            with contextlib.suppress(Exception):  # `launch` meets it again
                jobs.append((stem, build[0], _job(stem, build, shares_code=build[0] > 0 and not build[1])))
    usable: dict[str, list[int]] = {stem: [] for stem, _ in wanted}
    for (stem, index, job), result in zip(jobs, service.compile([job for *_, job in jobs]), strict=True):
        if result.status == "compiled" and not exceeded(result.resources, job.limits):
            usable[stem].append(index)
    return usable


def launch(stem: str, build: Build, seconds: float, output: str | None) -> dict[str, Any]:
    """Launch once on the recorded inputs, and write what has changed to `output`, unless the last launch wrote that."""
    loaded = _load(stem)
    try:
        job = _job(stem, build)
        (result,) = service.compile([replace(job, limits=None)])
        if result.error is not None:
            raise result.error
        disk_cache.load(job.request)
        run = loaded.launcher(build)
    except Exception as error:
        return {"refused": one_line(error)}
    loaded.restore()
    with _running(seconds):
        began = time.perf_counter()
        compiled = run()
        timing.synchronize()
        took = time.perf_counter() - began
    outputs, last = loaded.outputs(), loaded.last_saved
    is_same = (
        last is not None and last.keys() == outputs.keys() and all(last[name].equal(outputs[name]) for name in last)
    )
    if output is not None and not is_same:
        loaded.last_saved = {name: each.clone() for name, each in outputs.items()}
        storages.save(outputs, output)
    found = accesses.of_ir(watching.earliest_ir(compiled))
    return {"seconds": took, "atomics": found is None or bool(found.atomic), "is_same": is_same}


def fastest(stem: str, calls: Sequence[int], seconds: float) -> int:
    """Race calls, as a tuner would."""
    loaded = _load(stem)
    with _running(seconds):
        timings = race([loaded.launcher((index, 0)) for index in calls], functools.partial(_times, loaded))
    return calls[timings.index(min(timings))]


def microseconds(stem: str, call: int, repeats: int, seconds: float) -> float:
    """Return the median time of a call."""
    loaded = _load(stem)
    with _running(seconds):
        return 1e3 * statistics.median(_times(loaded, [loaded.launcher((call, 0))] * repeats))


def _times(loaded: _Loaded, launchers: Sequence[Callable[[], object]]) -> list[float]:
    """Each launch gets the recorded inputs, since its time may depend on what an earlier one has left."""
    return _clock()([step for launcher in launchers for step in (loaded.restore, launcher)])[1::2]


@contextlib.contextmanager
def _running(seconds: float) -> Iterator[None]:
    """Nothing interrupts a wait for a kernel that hangs, so the alarm has its default effect, and ends the process."""
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        with allocation.fallback_allocator(storages.scratch):
            yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def _load(stem: str) -> _Loaded:
    if not _loaded or _loaded[0].stem != stem:
        _loaded.clear()  # first, to free its memory
        _loaded.append(_Loaded(stem))
    return _loaded[0]


def _job(stem: str, build: Build, *, shares_code: bool = False) -> CompileJob:
    kernel, arguments = _bound(stem, build, storages.without_data(_case(stem)))
    target, call = resolve(None), _case(stem).calls[build[0]]
    family = None
    if shares_code and not backends.lowering_reads_stages(target):
        family = stem, repr([call.grid, call.args, {**call.kwargs, "num_stages": None}])
    return CompileJob(Binder(kernel, target).bind(arguments), "cache", limits(target), family)


def _bound(stem: str, build: Build, memory: Sequence[Tensor]) -> tuple[Any, LaunchArgs]:
    """Return a build's kernel, and its arguments as views of these storages."""
    case, (index, plain) = _case(stem), build
    symbol, source = _sources.get(stem, (case.symbol, case.source))
    folder = os.path.dirname(stem)
    kernel = _module(standalone.without_loop_options(source) if plain else source, folder)[symbol]
    names = {**_module(case.definitions, folder), "tensors": storages.views(case, memory)}
    args = tuple(eval(text, names) for text in case.calls[index].args)
    kwargs = {name: eval(text, names) for name, text in case.calls[index].kwargs.items()}
    if plain:  # as in `verify`, an option that the kernel can read is an argument like any other
        warps = kwargs.get("num_warps") or 4
        options = {"num_stages": 1, "num_warps": (warps, *other_warps(warps))[plain - 1]}
        kwargs.update((name, count) for name, count in options.items() if name not in kernel.arg_names)
    return kernel, LaunchArgs(args, kwargs)


@functools.cache
def _module(source: str, folder: str) -> dict[str, Any]:
    """Triton reads a kernel's source from its file."""
    path = os.path.join(folder, f"kernel_{cache.key(source)[:16]}.py")
    files.replace(path, source, is_durable=False)
    names: dict[str, Any] = {"__name__": "replayed", "__file__": path}
    exec(compile(source, path, "exec", dont_inherit=True), names)
    return names


_case = functools.cache(Case.read)
_clock = functools.cache(timing.GpuClock)
