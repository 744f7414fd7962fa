"""The one policy that keeps, drops or reduces configs, given what the compiler has made of each.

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
from tritoncompat._triton.results import FRONT_END, HASHING, TIMED_OUT, CompileResult, Verdict, table
from tritoncompat._triton.targets import RESOURCES, SHARED_MEMORY, THREADS, Limits, exceeded
from tritoncompat.errors import UnsupportedError

NO_LIMITS = Limits(None, None, None, "unknown")

_SMALLEST_TILE = 16  # that `tl.dot` takes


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
        """Whether nothing that is known speaks against launching it."""
        return not self.is_too_big and self.result.status not in ("failed", "late")

    @property
    def excess(self) -> float:
        """Its need as a share of the limit."""
        return (self.verdict.need or 0) / (self.verdict.limit or 1)

    @property
    def verdict(self) -> Verdict:
        """Whether it fits, and why, as `prune` reports that."""
        needs = self.result.resources
        limits = self.limits
        if needs is None:
            error = self.result.error
            reason = f"not measured: {'it was not waited for' if error is None else one_line(error)}"
            return Verdict(self.config, None, SHARED_MEMORY.name, None, limits.shared_memory, reason, error)
        if resource := exceeded(needs, limits):
            need = getattr(needs, resource.field)
            limit = getattr(limits, resource.field)
            reason = f"needs {need:,} {resource.unit}, and the limit is {limit:,}"
            return Verdict(self.config, False, resource.name, need, limit, reason)
        unknown = [each for each in RESOURCES if getattr(needs, each.field) and getattr(limits, each.field) is None]
        target = self.request and self.request.target
        reason = f"not judged: the limit of {unknown[0].name} on {target} is unknown" if unknown else "fits"
        fits = None if unknown else True
        return Verdict(self.config, fits, SHARED_MEMORY.name, needs.shared_memory, limits.shared_memory, reason)


Assess = Callable[[Sequence[ConfigLike]], list[Candidate]]
"""Gives configs to the compiler, and returns a candidate for each."""


@dataclass(frozen=True)
class Rules:
    """What the policy may change in a config.

    - `argument` names a kernel argument that holds a stage count. It is reduced before `num_stages`.
    - `has_fixed_stages` says that the launch itself sets `num_stages`, so that no config can.
    - With `fit_each`, a config that is too big is reduced even if others fit.
    - `tiles` are the arguments to halve in a config that is too big with one stage.
    - With `may_halve_warps`, a config with more threads than a block may have gets fewer warps.
    """

    argument: str | None = None
    has_fixed_stages: bool = False
    fit_each: bool = False
    tiles: Sequence[str] = ()
    may_halve_warps: bool = False


@dataclass(frozen=True)
class Selection:
    """The candidates as they were `given`, and for each that had to be `reduced` the last version that was tried."""

    given: Sequence[Candidate]
    reduced: dict[Candidate, Candidate]

    @property
    def final(self) -> list[Candidate]:
        """The last version of each candidate, in the order given."""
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
    """Reduce the candidates that need it, one step at a time, until they may launch or no step is left."""
    has_fit = any(candidate.may_launch for candidate in given)
    reduced = {each: each for each in given if not has_fit or (rules.fit_each and each.is_too_big)}
    while True:
        retry = {}
        for original, last in reduced.items():
            config = _half_the_warps(last, rules) or _one_stage_fewer(last, rules) or _smaller_tiles(last, rules)
            if config is not None:
                retry[original] = config
        if not retry:
            return Selection(given, reduced)
        reduced.update(zip(retry, assess(list(retry.values())), strict=True))


def has_too_many_threads(candidate: Candidate) -> bool:
    return candidate.is_too_big and candidate.verdict.resource == THREADS.name


def _half_the_warps(candidate: Candidate, rules: Rules) -> ConfigLike | None:
    config = candidate.config
    if not rules.may_halve_warps or not has_too_many_threads(candidate) or (config.num_warps or 1) == 1:
        return None
    changed = copy_config(config)
    changed.num_warps //= 2
    return changed


def _one_stage_fewer(candidate: Candidate, rules: Rules) -> ConfigLike | None:
    """Return the candidate's config with one stage fewer, or None if there is none or that could not help."""
    result = candidate.result
    config = candidate.config
    needs_less_memory = candidate.is_too_big and not has_too_many_threads(candidate)
    # The pipeliner also causes some failures of later passes.
    has_failed_late = result.status == "failed" and result.stage not in (FRONT_END, HASHING, TIMED_OUT)
    if not (needs_less_memory or (has_failed_late and not isinstance(result.error, OSError))):
        return None
    if rules.argument is not None and rules.argument != "num_stages":
        count = config.kwargs.get(rules.argument)
        if isinstance(count, int) and count > 1:
            changed = copy_config(config)
            changed.kwargs[rules.argument] = count - 1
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
    """Leave out repeats, and those that are `beside` already. Several configs may be reduced to the same one."""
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
    """Say why fewer stages have not helped, in sentences that end in a space."""
    for name in (argument, "num_stages"):
        if name in launch.named_arguments:
            return f"Fewer stages were not tried, because the launch sets {name}: move it into the configs. "
    if all(after is before for before, after in pairs):
        return ""
    if any(_stages_of(before) == _stages_of(after) for before, after in pairs) and argument is None:
        return "Fewer stages were not tried, because a heuristic sets num_stages: move it into the configs. "
    hint = "" if argument else ' If an argument holds the count for tl.range, name it with stages="NAME".'
    return f"Reducing {argument or 'num_stages'} made no difference.{hint} "


def _stages_of(candidate: Candidate) -> object:
    return candidate.request and candidate.request.options.get("num_stages")
