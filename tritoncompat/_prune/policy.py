"""A config with what the compiler made of it.

The one policy that keeps, drops or reduces configs.

A config is kept unless it is known not to launch. Only if none is left do they get fewer stages. A kernel's result
may depend on its tile sizes, so they are changed only where the rules name them, as for Inductor's templates.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tritoncompat._prune.tasks import one_line
from tritoncompat._triton import errors, kernels
from tritoncompat._triton.compile.binding import CompileRequest
from tritoncompat._triton.launches import LaunchSpec, config_label, copy_config, is_same_config, with_stages
from tritoncompat._triton.protocols import ConfigLike
from tritoncompat._triton.results import (
    FRONT_END,
    HASHING,
    RESOURCES,
    SHARED_MEMORY,
    THREADS,
    TIMED_OUT,
    CompileResult,
    Verdict,
    exceeded,
    table,
)
from tritoncompat._triton.targets import Limits
from tritoncompat.errors import UnsupportedError

NO_LIMITS = Limits(None, None, None, "unknown")


@dataclass(frozen=True, eq=False)
class Candidate:
    """One config, with all that is known of it. It has no `request` if its arguments could not be bound."""

    config: ConfigLike
    request: CompileRequest | None
    result: CompileResult
    limits: Limits = NO_LIMITS

    @property
    def is_too_big(self) -> bool:
        return exceeded(self.result.resources, self.limits) is not None

    @property
    def could_not_be_measured(self) -> bool:
        """Whether it went unmeasured through no fault of its own, or of its arguments."""
        return self.result.status == "unknown" and isinstance(self.result.error, UnsupportedError | None)

    @property
    def may_launch(self) -> bool:
        """Whether it is left for its launch to tell."""
        return not self.is_too_big and self.result.status not in ("failed", "late")

    @property
    def excess(self) -> float:
        """Its need as a share of the limit."""
        return (self.verdict.need or 0) / (self.verdict.limit or 1)

    @property
    def verdict(self) -> Verdict:
        needs, error, limits = self.result.resources, self.result.error, self.limits
        if needs is None:
            reason = f"not measured: {'it was not waited for' if error is None else one_line(error)}"
            return Verdict(self.config, None, SHARED_MEMORY.name, None, limits.shared_memory, reason, error)
        if resource := exceeded(needs, limits):
            need, limit = getattr(needs, resource.field), getattr(limits, resource.field)
            reason = f"needs {need:,} {resource.unit}, and the limit is {limit:,}"
            return Verdict(self.config, False, resource.name, need, limit, reason)
        unknown = [each for each in RESOURCES if getattr(needs, each.field) and getattr(limits, each.field) is None]
        target = self.request and self.request.target
        reason = f"not judged: the limit of {unknown[0].name} on {target} is unknown" if unknown else "fits"
        fits = None if unknown else True
        return Verdict(self.config, fits, SHARED_MEMORY.name, needs.shared_memory, limits.shared_memory, reason)


_SMALLEST_TILE = 16  # that `tl.dot` takes

Assess = Callable[[Sequence[ConfigLike]], list[Candidate]]
"""Gives configs to the compiler, and returns a candidate for each."""


@dataclass(frozen=True)
class Rules:
    """What the policy may change in a config.

    `argument` names a kernel argument that holds a stage count, which is reduced before `num_stages`. The launch itself
    may have fixed that. With `fit_each`, a config that is too big is reduced even if others fit. One that is too big
    with one stage has its `tiles` halved.
    """

    argument: str | None = None
    has_fixed_stages: bool = False
    fit_each: bool = False
    tiles: Sequence[str] = ()


@dataclass(frozen=True)
class Selection:
    """The candidates as they were `given`, and for each that needed fewer stages the last one tried."""

    given: Sequence[Candidate]
    reduced: dict[Candidate, Candidate]

    @property
    def final(self) -> list[Candidate]:
        return [self.reduced.get(candidate, candidate) for candidate in self.given]

    @property
    def usable(self) -> list[Candidate]:
        """The candidates that may launch, in the order given."""
        kept = [candidate for candidate in self.given if candidate.may_launch]
        kept += _distinct([candidate for candidate in self.reduced.values() if candidate.may_launch], beside=kept)
        return [candidate for candidate in self.final if candidate in kept]

    @property
    def has_fit_as_given(self) -> bool:
        return any(candidate.may_launch for candidate in self.given)


def select(given: Sequence[Candidate], assess: Assess, rules: Rules) -> Selection:
    """Reduce the stages of the candidates that need it, one at a time, until they may launch."""
    has_fit = any(candidate.may_launch for candidate in given)
    reduced = {each: each for each in given if not has_fit or (rules.fit_each and each.is_too_big)}
    while True:
        fewer = {first: _one_stage_fewer(last, rules) or _smaller_tiles(last, rules) for first, last in reduced.items()}
        retry = {first: config for first, config in fewer.items() if config is not None}
        if not retry:
            return Selection(given, reduced)
        reduced.update(zip(retry, assess(list(retry.values())), strict=True))


def _one_stage_fewer(candidate: Candidate, rules: Rules) -> ConfigLike | None:
    # The pipeliner also causes some failures of later passes.
    result, config = candidate.result, candidate.config
    failed_late = result.status == "failed" and result.stage not in (FRONT_END, HASHING, TIMED_OUT)
    is_too_big = candidate.is_too_big and candidate.verdict.resource != THREADS.name
    if not (is_too_big or (failed_late and not isinstance(result.error, OSError))):
        return None
    if rules.argument not in (None, "num_stages"):
        count = config.kwargs.get(str(rules.argument))
        if isinstance(count, int) and count > 1:
            changed = copy_config(config)
            changed.kwargs[str(rules.argument)] = count - 1
            return changed
    stages = config.all_kwargs().get("num_stages")
    if stages in (None, 1) or rules.has_fixed_stages:
        return None
    return with_stages(config, stages - 1 if stages else 1)  # AMD pipelines with 0 stages up to 3.1, and not with 1


def _smaller_tiles(candidate: Candidate, rules: Rules) -> ConfigLike | None:
    """Halve the largest tiles. Among powers of two, what divided a tile or a mask's block before still does."""
    sizes = {name: size for name in rules.tiles if isinstance(size := candidate.config.kwargs.get(name), int)}
    cap = max(sizes.values(), default=0) // 2
    if not candidate.is_too_big or cap < _SMALLEST_TILE:
        return None
    changed = copy_config(candidate.config)
    changed.kwargs.update({name: min(size, cap) for name, size in sizes.items()})
    return changed


def _distinct(candidates: Sequence[Candidate], beside: Sequence[Candidate] = ()) -> list[Candidate]:
    """Several configs may be reduced to the same one."""
    kept: list[Candidate] = []
    for candidate in candidates:
        if not any(is_same_config(candidate.config, other.config) for other in (*beside, *kept)):
            kept.append(candidate)
    return kept


def failure(selection: Selection, launch: LaunchSpec, argument: str | None) -> Exception:
    """Return the error for a selection of which nothing is usable."""
    pairs = [(before, after) for before, after in selection.reduced.items() if before.is_too_big]
    if not pairs:
        return next(each.result.error for each in selection.given if each.result.error is not None)
    tried = [before for before, _ in pairs] + [after for before, after in pairs if after is not before]
    too_big = [candidate.verdict for candidate in tried if candidate.is_too_big]
    if any(after.verdict.need != before.verdict.need for before, after in pairs):
        advice = ", even with fewer stages. Add one with smaller blocks or fewer warps."
    else:
        advice = f". {_why_not_reduced(pairs, launch, argument)}Add one with smaller blocks or fewer warps."
    lines = [f"out of resource: no config of {kernels.name_of(launch.kernel)} fits {launch.target}{advice}"]
    lines.append(table(too_big))
    lines += [
        f"{config_label(candidate.config)} does not compile: {one_line(candidate.result.error)}"
        for candidate in _distinct([*selection.given, *selection.final])
        if candidate.result.error is not None
    ]
    return errors.NothingFitsError("\n".join(lines), too_big)


def _why_not_reduced(pairs: Sequence[tuple[Candidate, Candidate]], launch: LaunchSpec, argument: str | None) -> str:
    for name in (argument, "num_stages"):
        if name in launch.named_arguments:
            return f"Stages were not lowered, because the launch sets {name}: move it into the configs. "
    if all(after is before for before, after in pairs):
        return ""
    if any(_stages_of(before) == _stages_of(after) for before, after in pairs) and argument is None:
        return "Stages were not lowered, because a heuristic sets num_stages: move it into the configs. "
    hint = "" if argument else ' If an argument holds the count for tl.range, name it with stages="NAME".'
    return f"Lowering {argument or 'num_stages'} made no difference.{hint} "


def _stages_of(candidate: Candidate) -> object:
    return candidate.request and candidate.request.options.get("num_stages")
