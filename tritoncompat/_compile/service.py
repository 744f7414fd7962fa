"""Measure or compile a batch of launches of one kernel, doing only what no cache has."""

from __future__ import annotations

import contextlib
import functools
import math
import os
import tempfile
import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from tritoncompat._compile import jobs
from tritoncompat._compile.figures import Figures
from tritoncompat._compile.jobs import Job
from tritoncompat._model import settings
from tritoncompat._model.compiles import CompileResult, exceeded
from tritoncompat._model.protocols import Kernel
from tritoncompat._model.targets import Target
from tritoncompat._probes.session import Session
from tritoncompat._probes.targets import limits
from tritoncompat._triton.compile import bundled, stored
from tritoncompat._triton.compile.binding import Binder, CompileRequest
from tritoncompat._triton.compile.contents import Contents
from tritoncompat._triton.compile.pipeline import Plan
from tritoncompat.errors import UnsupportedError

# By Triton's key and the deadline. Without this, each new tuning key would wait out the same hang.
_timed_out: dict[tuple[str, float | None], CompileResult] = {}


class Compiler:
    def __init__(self, kernel: Kernel, target: Target, workers: int) -> None:
        self.target = target
        self.limits = limits(target)
        self.binder = Binder(kernel, target)
        self._workers = workers
        self._figures = Figures(target)
        self._obstacle: UnsupportedError | None = None

    def check_target(self) -> None:
        """Ask the control probe, which tells a target that this Triton lacks from a kernel that is wrong."""
        with Session(self.target) as session:
            control = session.control()
        if control["status"] == "unsupported":
            raise UnsupportedError(
                f"Cannot compile {self.binder.name}: {control['reason']}. "
                "Install a Triton that knows this GPU, or name another target."
            )
        if control["status"] != "native":
            self._obstacle = UnsupportedError(
                f"It is unknown whether {self.target} is safe to compile for: {control['reason']}"
            )
        elif not control["shortcut"]:
            self._figures.distrust_shortcut()

    def refutes_shortcut(self, launch: CompileRequest, measured: CompileResult) -> bool:
        if not self._figures.trusts_shortcut:
            return False
        builds: dict[int, CompileResult] = {}
        self._run({0: Job(launch, Contents(launch), Plan("figures"))}, builds)
        if builds[0].resources is not None:
            self._figures.check(self.binder.name, replace(builds[0], estimate=measured.resources))
        return not self._figures.trusts_shortcut

    def measure(self, launches: Sequence[CompileRequest]) -> list[CompileResult]:
        return self._offline(launches, Plan("figures", self._figures.trusts_shortcut))

    def assemble(self, launch: CompileRequest, *, if_it_fits: bool = False) -> CompileResult:
        limits = self.limits if if_it_fits else None
        return self._offline([launch], Plan("assembly", self._figures.trusts_shortcut, limits))[0]

    def build_regardless(self, launch: CompileRequest) -> None:
        """Leave a launch in Triton's cache although it does not fit."""
        self._run({0: Job(launch, Contents(launch), Plan("launch"))}, {})

    def _offline(self, launches: Sequence[CompileRequest], plan: Plan) -> list[CompileResult]:
        if self._obstacle is not None:
            return [CompileResult("unknown", error=self._obstacle) for _ in launches]
        builds: dict[int, CompileResult] = {}
        todo: dict[int, Job] = {}
        for index, launch in enumerate(launches):
            contents = Contents(launch)
            if known := self._figures.get(launch, contents, assembly=plan.goal == "assembly"):
                builds[index] = known
            else:
                todo[index] = Job(launch, contents, plan)
        self._run(todo, builds)
        return [builds[index] for index in range(len(launches))]

    def build(
        self, launches: Sequence[CompileRequest], families: Sequence[int | None], until: float
    ) -> list[CompileResult]:
        """Leave each launch that fits in Triton's cache, for the current GPU.

        Of the launches of one family that lower to the same code, one is compiled. Once the monotonic clock has passed
        `until` and one launch is ready, the rest are given up.
        """
        # A fault in hashing is the same for all. From 3.5 only the first try meets it, so it must reach the user.
        _ = self.binder.function.cache_key
        try:
            keys = [stored.key(launch) for launch in launches]
        except UnsupportedError as error:
            return [CompileResult("unknown", error=error) for _ in launches]
        builds: dict[int, CompileResult] = {}
        for index, (launch, key) in enumerate(zip(launches, keys, strict=True)):
            if known := stored.find(launch, key) or _timed_out.get((key, settings.compile_timeout())):
                builds[index] = known
            elif (needs := bundled.too_big(key)) and exceeded(needs, self.limits):
                builds[index] = CompileResult("measured", needs)
        if len(builds) == len(launches):
            return [replace(builds[index], key=key) for index, key in enumerate(keys)]
        trusted = self._figures.trusts_shortcut
        with _claims_folder(any(family is not None for family in families)) as folder:
            taken = {(families[index], build.code) for index, build in builds.items() if build.status == "compiled"}
            todo: dict[int, Job] = {}
            for index, launch in enumerate(launches):
                if index in builds:
                    continue
                family, contents = families[index], Contents(launch)
                known = self._figures.get(launch, contents)
                if known is not None and not self._fits(known):
                    builds[index] = known
                elif known is not None and family is not None and (family, known.code) in taken:
                    builds[index] = replace(known, status="twin")
                else:
                    own = None
                    if folder is not None and family is not None:
                        own = functools.partial(_claim, folder, taken, family, index)
                    todo[index] = Job(launch, contents, Plan("launch", trusted, self.limits, own))
            order = sorted(todo, key=lambda index: _priority(launches[index], hurried=until < math.inf))
            self._run({index: todo[index] for index in order}, builds, until)
        for index, build in builds.items():
            if build.stage == jobs.TIMED_OUT:
                _timed_out[keys[index], settings.compile_timeout()] = build
        if trusted and not self._figures.trusts_shortcut:  # what it dropped may fit after all
            return self.build(launches, families, until)
        settled = _with_twins_settled(
            [builds.get(index, CompileResult("late")) for index in range(len(launches))], families
        )
        return [replace(build, key=key) for build, key in zip(settled, keys, strict=True)]

    def _run(self, todo: dict[int, Job], builds: dict[int, CompileResult], until: float = math.inf) -> None:
        """Add the builds of `todo` to `builds`."""
        indices, batch = list(todo), list(todo.values())
        needs_launcher = bool(batch) and batch[0].plan.goal == "launch"
        with contextlib.closing(jobs.run(batch, self.target, self._workers)) as news:
            for item in news:
                if item is not None:
                    position, build = item
                    builds[indices[position]] = build
                    self._figures.put(batch[position].launch, batch[position].contents, build)
                    self._figures.check(self.binder.name, build)
                elif needs_launcher:
                    needs_launcher = False
                    stored.build_launcher(batch[0].launch)
                elif time.monotonic() > until and any(map(self._is_ready, builds.values())):
                    return

    def _fits(self, build: CompileResult) -> bool:
        return build.resources is not None and exceeded(build.resources, self.limits) is None

    def _is_ready(self, build: CompileResult) -> bool:
        return build.status == "compiled" and self._fits(build)


def _priority(launch: CompileRequest, *, hurried: bool) -> float:
    """A compile takes longer the more of a tile each warp has. Slow ones start first, unless they may be given up."""
    warps: int = launch.options["num_warps"]
    if hurried:
        return -warps
    sizes = [value for value in launch.source.constants.values() if type(value) is int and value > 1]
    return math.log(warps) - sum(map(math.log, sizes))


@contextlib.contextmanager
def _claims_folder(needed: bool) -> Iterator[str | None]:
    with contextlib.ExitStack() as stack:
        folder = None
        if needed:
            with contextlib.suppress(OSError):
                folder = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        yield folder


def _claim(folder: str, taken: Collection[tuple[int | None, str]], family: int, index: int, code: str) -> bool:
    """In a worker: whether this launch is the first of its family to bring this code."""
    if (family, code) in taken:
        return False
    link = os.path.join(folder, f"{family}-{code}")
    try:
        os.symlink(str(index), link)
    except FileExistsError:
        return os.readlink(link) == str(index)  # its own, from a worker that was lost
    except OSError:
        pass
    return True


def _with_twins_settled(builds: list[CompileResult], families: Sequence[int | None]) -> list[CompileResult]:
    """A twin takes the figures of the launch that was compiled in its place, or shares its fate."""
    finished = {(families[i], build.code): build for i, build in enumerate(builds) if build.status != "twin"}
    settled = []
    for family, build in zip(families, builds, strict=True):
        if build.status == "twin":
            owner = finished.get((family, build.code))
            if owner is None:  # it crashed, or was given up, before it could name its code
                lost = [other for i, other in enumerate(builds) if families[i] == family and not other.code]
                owner = lost[0] if lost else CompileResult("late")
            build = replace(owner, status="twin") if owner.status == "compiled" else owner
        settled.append(build)
    return settled
