"""Take the kernels and templates of Inductor through the compile service and the policy."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tritoncompat._install.inductor.kernels import InductorKernel
from tritoncompat._install.inductor.templates import Choice
from tritoncompat._prune import policy
from tritoncompat._prune.policy import Candidate
from tritoncompat._prune.service import service
from tritoncompat._prune.tasks import CompileJob
from tritoncompat._triton.launches import config_label, with_stages
from tritoncompat._triton.protocols import ConfigLike
from tritoncompat._triton.results import Goal
from tritoncompat._triton.targets import Limits

KernelConfig = tuple[InductorKernel, ConfigLike]


@dataclass(frozen=True)
class Reduced:
    """A template's config that is too big, and the choice that fits in its place."""

    given: Candidate
    candidate: Candidate
    choice: Choice

    @property
    def options(self) -> str:
        """The choice that fits, as the user would write it."""
        options = self.choice.kernel_options
        return f"kernel_options={json.dumps(options)}" if options else config_label(self.choice.config)


def assess(pairs: Sequence[KernelConfig], goal: Goal, limits: Limits) -> list[Candidate]:
    """Compile each kernel with its config. The goal "cache" goes on past the limits, as Inductor does."""
    requests = [kernel.request(config) for kernel, config in pairs]
    jobs = [CompileJob(request, goal, None if goal == "cache" else limits) for request in requests]
    rows = zip(pairs, requests, service.compile(jobs), strict=True)
    return [Candidate(config, request, result, limits) for (_, config), request, result in rows]


def assess_choices(choices: Sequence[Choice], goal: Goal, limits: Limits) -> list[Candidate]:
    """Compile each choice of a template. A choice has one config."""
    candidates = assess([(choice.kernel, choice.kernel.configs[0]) for choice in choices], goal, limits)
    return list(map(with_tiles, choices, candidates))


def with_tiles(choice: Choice, candidate: Candidate) -> Candidate:
    """Give a candidate the config that shows its tiles, which a template has in its source."""
    return replace(candidate, config=with_stages(choice.config, candidate.config.num_stages))


def reduce(choices: Sequence[Choice], given: Sequence[Candidate]) -> Reduced | None:
    """Give the choice that comes closest fewer stages, and then smaller tiles. Return None if that does not help."""
    too_big = {candidate: choice for choice, candidate in zip(choices, given, strict=True) if candidate.is_too_big}
    if not too_big:
        return None
    closest = min(too_big, key=lambda candidate: candidate.excess)
    choice = too_big[closest]
    tried = [choice]

    def measure(configs: Sequence[ConfigLike]) -> list[Candidate]:
        tried.extend(choice.with_config(config) for config in configs)
        return assess_choices(tried[-len(configs) :], "resources", closest.limits)

    (final,) = policy.select([closest], measure, policy.Rules(tiles=choice.tiles)).final
    return Reduced(closest, final, tried[-1]) if final.verdict.fits else None
