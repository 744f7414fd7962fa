"""Give verdicts on configs, for one launch of one kernel."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tritoncompat._capture import hooks
from tritoncompat._compile import jobs
from tritoncompat._compile.service import Compiler
from tritoncompat._model.compiles import RESOURCES, SHARED_MEMORY, CompileResult, exceeded
from tritoncompat._model.configs import is_same, label, with_stages
from tritoncompat._model.launches import LaunchArgs
from tritoncompat._model.protocols import ConfigLike
from tritoncompat._model.results import Resources, Verdict
from tritoncompat._model.targets import Limits
from tritoncompat._torch.tracing import concrete
from tritoncompat._triton import backends
from tritoncompat._triton.compile import pipeline
from tritoncompat._triton.compile.binding import CompileRequest
from tritoncompat.errors import UnsupportedError

_log = logging.getLogger("tritoncompat")


@dataclass(frozen=True, eq=False)
class Candidate:
    """One config, with all that is known of it. It has no `launch` if its arguments could not be bound."""

    config: ConfigLike
    launch: CompileRequest | None
    build: CompileResult
    verdict: Verdict

    @property
    def is_too_big(self) -> bool:
        return self.verdict.fits is False

    @property
    def is_beyond_us(self) -> bool:
        """Whether it went unmeasured through no fault of its own, or of its arguments."""
        return self.build.status == "unknown" and isinstance(self.build.error, UnsupportedError | None)

    @property
    def may_launch(self) -> bool:
        """Whether it is for its launch to tell."""
        return not self.is_too_big and self.build.status not in ("failed", "late")


class Judge:
    def __init__(self, compiler: Compiler, call: LaunchArgs) -> None:
        self.compiler, self.call = compiler, call
        self.name, self.target = compiler.binder.name, compiler.target

    def measure(self, configs: Sequence[ConfigLike]) -> list[Candidate]:
        """Compile each config only as far as its figures."""
        return self._trials(configs, lambda bound: self.compiler.measure([launch for _, launch in bound]))

    def assemble(self, config: ConfigLike) -> Candidate:
        """Compile a config that fits to its binary, apart from Triton's cache."""
        return self._trials([config], lambda bound: [self.compiler.assemble(bound[0][1], if_it_fits=True)])[0]

    def build(
        self,
        configs: Sequence[ConfigLike],
        *,
        twins: bool = False,
        until: float = math.inf,
        beside: Sequence[ConfigLike] = (),
    ) -> list[Candidate]:
        """Compile those that fit, for the current GPU. With `twins`, one config stands for all with the same code.

        The configs `beside` are compiled in the same batch, for later.
        """

        def work(bound: Sequence[tuple[ConfigLike, CompileRequest]]) -> list[CompileResult]:
            families: list[int | None] = [None] * len(bound)
            if twins and not backends.lowering_reads_stages(self.target):
                families = _families(bound, apart=beside)
            return self.compiler.build([launch for _, launch in bound], families, until)

        return self._trials([*configs, *beside], work)[: len(configs)]

    def refutes_shortcut(self, trials: Sequence[Candidate]) -> bool:
        """Whether a longer compile of the config that came closest shows the shortcut wrong."""
        dropped = [trial for trial in trials if trial.is_too_big and trial.build.code]
        closest = min(dropped, key=lambda trial: (trial.verdict.need or 0) / (trial.verdict.limit or 1), default=None)
        if closest is None or closest.launch is None:
            return False
        return self.compiler.refutes_shortcut(closest.launch, closest.build)

    def _trials(
        self,
        configs: Sequence[ConfigLike],
        work: Callable[[Sequence[tuple[ConfigLike, CompileRequest]]], list[CompileResult]],
    ) -> list[Candidate]:
        launches: dict[int, CompileRequest] = {}
        builds: dict[int, CompileResult] = {}
        limits = self.compiler.limits
        for index, call in enumerate(hooks.after_hooks(self.call, configs, self.compiler.binder.parameters)):
            try:
                launches[index] = self._bind(configs[index], call)
            except Exception as error:
                builds[index] = CompileResult("unknown", error=error)
                continue
            threads_only = Resources(0, 0, launches[index].options["num_warps"] * self.target.warp_size)
            if exceeded(threads_only, limits):  # some releases abort on compiling these
                builds[index] = CompileResult("measured", threads_only)
        todo = [index for index in launches if index not in builds]
        if todo:
            builds.update(zip(todo, work([(configs[index], launches[index]) for index in todo]), strict=True))
        trials = []
        for index, config in enumerate(configs):
            verdict = _verdict(config, builds[index], limits, str(self.target))
            trials.append(Candidate(config, launches.get(index), builds[index], verdict))
            if not verdict.fits:
                outcome = "dropped" if verdict.fits is False else "no verdict on"
                _log.info("%s on %s: %s %s: %s", self.name, self.target, outcome, label(config), verdict.reason)
        return trials

    def _bind(self, config: ConfigLike, call: LaunchArgs | Exception) -> CompileRequest:
        """Heuristics are the user's code, so this runs in the caller's process and thread."""
        if isinstance(call, Exception):
            raise call
        if conflicts := sorted(call.kwargs.keys() & config.kwargs.keys()):
            raise ValueError(f"The launch and the config both set {', '.join(conflicts)}. Remove one of the two.")
        return self.compiler.binder.bind(call.adding(config.all_kwargs()), concrete)


def are_kin(first: ConfigLike, second: ConfigLike) -> bool:
    """Whether two configs differ at most in their stages."""
    return is_same(with_stages(first, 1), with_stages(second, 1))


def _families(bound: Sequence[tuple[ConfigLike, CompileRequest]], apart: Sequence[ConfigLike]) -> list[int | None]:
    """The same number for configs that are kin."""
    known: dict[tuple[str, int], int] = {}
    families: list[int | None] = []
    for config, launch in bound:
        family = known.setdefault((repr(with_stages(config, 1).all_kwargs()), id(config.pre_hook)), len(known))
        stands_alone = pipeline.is_steered(launch) or any(config is other for other in apart)
        families.append(None if stands_alone else family)
    return families


def _verdict(config: ConfigLike, build: CompileResult, limits: Limits, target: str) -> Verdict:
    needs = build.resources
    if needs is None:
        cause = "the budget ran out" if build.error is None else jobs.one_line(build.error)
        return Verdict(
            config, None, SHARED_MEMORY.name, None, limits.shared_memory, f"not measured: {cause}", build.error
        )
    if resource := exceeded(needs, limits):
        need, limit = getattr(needs, resource.field), getattr(limits, resource.field)
        reason = f"needs {need:,} {resource.unit}, and the limit is {limit:,}"
        return Verdict(config, False, resource.name, need, limit, reason)
    unknown = [each.name for each in RESOURCES if getattr(needs, each.field) and getattr(limits, each.field) is None]
    reason = f"not judged: the limit of {unknown[0]} on {target} is unknown" if unknown else "fits"
    fits = None if unknown else True
    return Verdict(config, fits, SHARED_MEMORY.name, needs.shared_memory, limits.shared_memory, reason)
