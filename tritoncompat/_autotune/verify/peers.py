"""Choose the configs, among those that are compiled already, to compare a winner with."""

from __future__ import annotations

from collections.abc import Sequence

from tritoncompat._prune.policy import Candidate
from tritoncompat._triton.protocols import ConfigLike

_COMPILER_OPTIONS = ("num_stages", "num_warps")


def choose(winner: ConfigLike, others: Sequence[Candidate]) -> list[Candidate]:
    """Return a few configs that between them have every value of every option.

    A miscompile follows an option, such as the count of stages. So some peer is free of it, if any config is.
    """
    seen = _settings(winner)
    peers = []
    # Those with the winner's own arguments go first, since they must give its result.
    for other in sorted(others, key=lambda other: _distance(winner, other.config)):
        if not _settings(other.config) <= seen:
            seen |= _settings(other.config)
            peers.append(other)
    return peers


def have_same_arguments(first: ConfigLike, second: ConfigLike) -> bool:
    """Say whether two configs differ at most in their warps and stages."""
    return all(name in _COMPILER_OPTIONS for name, _ in _settings(first) ^ _settings(second))


def _settings(config: ConfigLike) -> set[tuple[str, str]]:
    return {(name, repr(value)) for name, value in config.all_kwargs().items()}


def _distance(winner: ConfigLike, other: ConfigLike) -> tuple[bool, int]:
    return not have_same_arguments(winner, other), -len(_settings(other) - _settings(winner))
