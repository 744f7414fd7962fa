"""In a child that has one release: compile, launch and time cases. A fault or a hang ends only this process.

The public functions are called by a `Replayer`, through JSON. A case is named by its stem, and a call by its index.
"""

from __future__ import annotations

import contextlib
import functools
import os
import signal
import statistics
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING

from tritoncompat._autotune.verify.references import ReferenceBuilds
from tritoncompat._install.takeover import install
from tritoncompat._prune.selector import ConfigSelector
from tritoncompat._prune.service import service
from tritoncompat._prune.tasks import CompileJob, one_line
from tritoncompat._shim.targets import limits, resolve
from tritoncompat._tools.cases import cases, standalone, storages
from tritoncompat._tools.cases.cases import Case
from tritoncompat._tools.compare import binaries
from tritoncompat._tools.compare.replayer import Build, KernelSource, LaunchReply
from tritoncompat._triton import allocation, backends
from tritoncompat._triton.compile import accesses, disk_cache
from tritoncompat._triton.compile.binding import Binder
from tritoncompat._triton.launches import Launch, LaunchArgs, is_optimized
from tritoncompat._triton.protocols import CompiledKernelLike, JitFunction
from tritoncompat._triton.targets import exceeded
from tritoncompat._triton.tuner import stock, timing
from tritoncompat._triton.tuner.timing import race

if TYPE_CHECKING:
    from torch import Tensor

_DEFAULT_WARPS = 4


class _LoadedCase:
    """A case with its storages on the GPU."""

    def __init__(self, stem: str) -> None:
        self.stem = stem
        self._live = storages.load(_case(stem), cases.data_of(stem))
        self._recorded = [each.clone() for each in self._live]
        self._written: set[int] = set()
        self._last_saved: dict[str, Tensor] | None = None

    def launcher(self, build: Build, *, warmup: bool = False) -> Callable[[], CompiledKernelLike]:
        launch = _launch_of(self.stem, build, self._live)
        arguments = launch.arguments
        return functools.partial(
            launch.kernel.run, *arguments.args, grid=launch.grid, warmup=warmup, **arguments.kwargs
        )

    def outputs(self) -> dict[str, Tensor]:
        """Return the storages that differ from the recorded ones."""
        changed = [index for index, live in enumerate(self._live) if not live.equal(self._recorded[index])]
        self._written.update(changed)
        return {str(index): self._live[index] for index in changed}

    def restore(self) -> None:
        for index in self._written:
            self._live[index].copy_(self._recorded[index])

    def has_saved(self, outputs: Mapping[str, Tensor]) -> bool:
        """Say whether these outputs equal those that were saved last."""
        last = self._last_saved
        return last is not None and last.keys() == outputs.keys() and all(last[key].equal(outputs[key]) for key in last)

    def save(self, outputs: Mapping[str, Tensor], path: str) -> None:
        self._last_saved = {name: each.clone() for name, each in outputs.items()}
        storages.save(outputs, path)


@dataclass
class _State:
    """What this process keeps from one call to the next."""

    as_run: bool = False
    sources: dict[str, KernelSource] = field(default_factory=dict)
    loaded: _LoadedCase | None = None


_state = _State()
_case = functools.cache(Case.read)
_clock = functools.cache(timing.GpuClock)


def start(sources: Mapping[str, Sequence[str]], as_run: bool) -> None:
    use_sources(sources)
    _state.as_run = as_run
    if as_run:
        install()
    stock.start_up()


def use_sources(sources: Mapping[str, Sequence[str]]) -> None:
    _state.sources = {stem: KernelSource(*source) for stem, source in sources.items()}


def compile_ahead(wanted: Mapping[str, Sequence[Sequence[int]]]) -> dict[str, list[int]]:
    """Compile builds of many cases at once. Return the calls of each that fit, with one for all of the same code."""
    jobs: dict[tuple[str, Build], CompileJob] = {}
    for stem, builds in wanted.items():
        for build in (Build(*each) for each in builds):
            is_other_config = build.call > 0 and not build.reference
            with contextlib.suppress(Exception):  # `launch` meets it again
                jobs[stem, build] = _job(stem, build, may_be_duplicate=is_other_config)
    fitting: dict[str, list[int]] = {stem: [] for stem in wanted}
    for (stem, build), result in zip(jobs, service.compile(list(jobs.values())), strict=True):
        if result.status == "compiled" and not exceeded(result.resources, jobs[stem, build].limits):
            fitting[stem].append(build.call)
    return fitting


def launch(stem: str, numbers: Sequence[int], seconds: float, output: str | None) -> dict[str, object]:
    """Launch a build once on the recorded inputs, and return the fields of a `LaunchReply`."""
    build = Build(*numbers)
    loaded = _load(stem)
    try:
        _compile_and_load(loaded, build)
        run = loaded.launcher(build)
    except Exception as error:
        return asdict(LaunchReply(refusal=one_line(error)))

    loaded.restore()
    with _running(seconds):
        began = time.perf_counter()
        compiled = run()
        timing.synchronize()
        took = time.perf_counter() - began
    outputs = loaded.outputs()
    is_same = loaded.has_saved(outputs)
    if output is not None and not is_same:
        loaded.save(outputs, output)
    memory = accesses.of_ir(binaries.earliest_ir(compiled))
    return asdict(LaunchReply(seconds=took, has_atomics=memory is None or bool(memory.atomic), is_same=is_same))


def _compile_and_load(loaded: _LoadedCase, build: Build) -> None:
    """Do all that can refuse a launch, so that any later error is a fault of the running kernel."""
    if _state.as_run:
        # `install` compiles in the service, and rescues a kernel as it is loaded. Indexing it by a grid loads it.
        loaded.launcher(build, warmup=True)()[1, 1, 1]
        return
    job = _job(loaded.stem, build)
    (result,) = service.compile([replace(job, limits=None)])
    if result.error is not None:
        raise result.error
    disk_cache.load(job.request)


def unoptimizing_variable(stem: str) -> str | None:
    """Return the variable that switches the last optimiser off for this GPU."""
    return replace(_job(stem, Build(0)).request, skipped_optimizer="last").switch


def fastest(stem: str, calls: Sequence[int], seconds: float) -> int:
    """Return the call that wins the tuner's race."""
    loaded = _load(stem)
    with _running(seconds):
        timings = race([loaded.launcher(Build(call)) for call in calls], functools.partial(_milliseconds, loaded))
    return calls[timings.index(min(timings))]


def microseconds(stem: str, call: int, repeats: int, seconds: float) -> float:
    """Return the median time of a call."""
    loaded = _load(stem)
    with _running(seconds):
        return 1e3 * statistics.median(_milliseconds(loaded, [loaded.launcher(Build(call))] * repeats))


def _milliseconds(loaded: _LoadedCase, launchers: Sequence[Callable[[], object]]) -> list[float]:
    """Time each launch on the recorded inputs, since its time may depend on what an earlier one has left."""
    steps = [step for launcher in launchers for step in (loaded.restore, launcher)]
    return _clock()(steps)[1::2]  # without the times of the restores


@contextlib.contextmanager
def _running(seconds: float) -> Iterator[None]:
    """Give the launches of the block an allocator, and a deadline."""
    # Nothing interrupts a wait for a kernel that hangs, so the alarm has its default effect, and ends the process.
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        with allocation.fallback_allocator(storages.scratch):
            yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def _load(stem: str) -> _LoadedCase:
    if _state.loaded is None or _state.loaded.stem != stem:
        _state.loaded = None  # first, to free its memory
        _state.loaded = _LoadedCase(stem)
    return _state.loaded


def _job(stem: str, build: Build, *, may_be_duplicate: bool = False) -> CompileJob:
    """Return the compile of a build. One that `may_be_duplicate` stops if other stages have given the same code."""
    case = _case(stem)
    launch = _launch_of(stem, build, storages.without_data(case))
    target = resolve(None)
    family = None
    if may_be_duplicate and not backends.lowering_reads_stages(target):
        call = case.calls[build.call]
        family = stem, repr([call.grid, call.args, {**call.kwargs, "num_stages": None}])
    return CompileJob(Binder(launch.kernel, target).bind(launch.arguments), "cache", limits(target), family)


def _launch_of(stem: str, build: Build, memory: Sequence[Tensor]) -> Launch:
    """Return a build's launch, with views of these storages as its tensors."""
    case = _case(stem)
    call = case.calls[build.call]
    folder = os.path.dirname(stem)
    symbol, source = _state.sources.get(stem, (case.symbol, case.source))
    if build.reference:
        source = standalone.without_loop_options(source)
    kernel = standalone.load_kernel(source, symbol, folder)

    # The expressions are those that `standalone` has written, in this command's own folder.
    names = {**standalone.load_module(case.definitions, folder), "tensors": storages.views(case, memory)}
    args = tuple(eval(text, names) for text in call.args)
    kwargs = {name: eval(text, names) for name, text in call.kwargs.items()}
    arguments = LaunchArgs(args, kwargs)
    if build.reference:
        arguments = _as_reference(kernel, arguments, build.reference)
    return Launch(kernel, arguments, grid=tuple(call.grid))


def _as_reference(kernel: JitFunction, arguments: LaunchArgs, number: int) -> LaunchArgs:
    """Return the arguments with the warps and the stages of one of the tuner's reference builds, counted from 1."""
    options = [name for name in ("num_warps", "num_stages") if name not in kernel.arg_names]
    others = {name: value for name, value in arguments.kwargs.items() if name not in options}
    config = stock.config_of_stages(arguments.kwargs.get("num_stages"))
    config.num_warps = arguments.kwargs.get("num_warps") or _DEFAULT_WARPS
    launch = Launch(kernel, LaunchArgs(arguments.args, others)).with_configs([config], resolve(None))
    references = list(filter(is_optimized, ReferenceBuilds(ConfigSelector(launch), [config]).all_for(config)))
    # A kernel that reads its own count of warps has only one.
    reference = references[min(number, len(references)) - 1]
    return arguments.adding({name: getattr(reference, name) for name in options})
