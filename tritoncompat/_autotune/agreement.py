"""Let the ranks of one job share one race for a key, and take one winner."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from tritoncompat import _ranks
from tritoncompat._autotune.winners.cache import AutotuneCache, Winner
from tritoncompat._autotune.winners.entries import Unsaveable
from tritoncompat._prune.selector import ConfigSelector
from tritoncompat._triton import backends
from tritoncompat._triton import cache as digests
from tritoncompat._triton.launches import is_one_of
from tritoncompat._triton.protocols import ConfigLike

_RACE_SECONDS = 10.0  # for which a rank waits on another's race


@dataclass(frozen=True)
class Agreement:
    """The ranks' agreement on one key. Its `topic` is equal on those with the same tuner, GPU, Triton and options."""

    job: _ranks.Job
    topic: str
    cache: AutotuneCache
    selector: ConfigSelector

    @staticmethod
    def of(cache: AutotuneCache, selector: ConfigSelector, *, is_retune: bool) -> Agreement | None:
        """Return None if there are no other ranks, or if they could not tell that they mean the same key."""
        job = _ranks.job()
        if job is None:
            return None
        try:
            identity = cache.identity
        except Unsaveable as reason:
            message = f"Each rank chooses its own winner for {selector.name}: in its key or configs, {reason}."
            selector.warnings.warn(message, once="no agreement")
            return None
        options = selector.options
        settings = [options.seconds(), options.fit_each, options.stages, options.verifies(), options.compares()]
        return Agreement(job, digests.key(identity, backends.build_name(), settings, is_retune), cache, selector)

    def race(self, labels: Sequence[str], race_here: Callable[[], list[list[float]]]) -> list[list[float]]:
        """Return the timings of the first rank to arrive. A race holds no collective, so one rank can run it alone."""
        text = self.job.once(digests.key(self.topic, labels), lambda: json.dumps(race_here()), _RACE_SECONDS)
        return list(json.loads(text))

    def winner(self, own: Winner, check: Callable[[ConfigLike], Winner]) -> Winner:
        """Return the winner of the first rank to have one, unless it cannot launch here or `check` finds it wrong."""
        proposal = self.cache.entry(own)
        entry, first_may_save = json.loads(self.job.agree(self.topic, json.dumps([proposal, own.may_save])))
        may_save = own.may_save and first_may_save
        if entry["config"] == proposal["config"]:
            return replace(own, may_save=may_save)
        config = self.cache.config_of(entry)
        if config is not None and not is_one_of(config, own.rejected) and self.selector.launches(config):
            checked = check(config)
            if checked.config is config:
                return Winner(config, entry["milliseconds"], checked.verified, own.rejected, may_save)
        self.selector.warnings.warn(
            f"{self.selector.name}: this rank keeps its own winner, since that of the others does not work for its "
            f"arguments: {entry['config']}.",
            once="own winner",
        )
        return own
