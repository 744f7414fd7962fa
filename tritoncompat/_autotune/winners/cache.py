"""Look up and record the winner of one key of one tuner."""

from __future__ import annotations

import functools
import hashlib
import json
import logging
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from tritoncompat._autotune.winners import entries, file, store
from tritoncompat._autotune.winners.entries import Entry, Plain, Unsaveable
from tritoncompat._base import typed_json
from tritoncompat._base.settings import TuningOptions
from tritoncompat._triton import backends, cache, driver, kernels, knobs
from tritoncompat._triton.compile import disk_cache, keys
from tritoncompat._triton.launches import LaunchSpec, config_label, copy_config, with_stages, without_optimization
from tritoncompat._triton.protocols import Arguments, ConfigLike, Timing
from tritoncompat._triton.tuner.timing import numbers_of
from tritoncompat.errors import InputError

_log = logging.getLogger("tritoncompat")

_LARGEST_COUNT = 64  # of warps or stages that a file may ask for


@dataclass(frozen=True)
class Saved:
    """A saved winner among today's configs. It `is_exact` if its key and Triton build are those of this launch."""

    config: ConfigLike
    entry: Entry
    is_exact: bool
    timings: Sequence[Timing | None] = ()
    """From `cache_results`: one for each config on offer, or None for one that was not tried."""


@dataclass(frozen=True)
class Winner:
    """The config that has been chosen for a key, with the faster ones that were `rejected` as wrong.

    It is `verified` if reference builds have confirmed it. Without `may_save`, its tune met trouble that may pass.
    """

    config: ConfigLike
    milliseconds: float | None = None
    verified: bool = False
    rejected: Sequence[ConfigLike] = ()
    may_save: bool = True


class AutotuneCache:
    """The saved winners that could serve one launch. `key` has the values of the tuner's key arguments.

    With `on_disk`, which is the tuner's `cache_results`, winners are also kept in Triton's cache.
    """

    def __init__(self, launch: LaunchSpec, key: Arguments, options: TuningOptions, *, on_disk: bool) -> None:
        self._launch = launch
        self._key = key
        self._options = options
        self._on_disk = on_disk
        self._name = kernels.name_of(launch.kernel)
        self._offered = list(launch.configs)
        device = driver.device()
        assert device is not None
        self.subject = (self._name, keys.source_digest(launch.kernel), device.model)

    @property
    def identity(self) -> list[object]:
        """Plain data that is equal wherever the same key of the same tuner meets the same model of GPU."""
        return [self.subject, self._plain_key, self._dtypes, self._offer]

    def find(self) -> Saved | None:
        """Return the loaded winner, or else the nearest one if frozen, or the one that `cache_results` has kept."""
        try:
            candidates = store.loaded(self.subject)
            if not candidates and not self._on_disk:
                return None
            saved = self._best([entry for entry in candidates if self._has_this_key(entry)])
            if store.is_frozen():  # what is on this rank's disk may not be on another's
                return saved or self._best(entries.nearest(candidates, self._plain_key, self._dtypes))
            return saved or self._from_disk()
        except Unsaveable as reason:
            _log.info("%s: no saved winner is used: %s", self._name, reason)
            return None

    def record(self, winner: Winner, *, timings: Sequence[Timing | None] = (), is_news: bool = True) -> None:
        """Add a winner to this process's own. With `timings` of the configs on offer, `cache_results` keeps it too."""
        try:
            entry = self.entry(winner)
        except Unsaveable as reason:
            store.note_unsaveable(self._name, f"in its key or configs, {reason}")
            return
        store.add(entry, is_news=is_news)
        if self._on_disk and timings:
            text = file.FORMAT.text([entry], {"timings": [_plain_timing(timing) for timing in timings]})
            disk_cache.put_note(self._disk_key, self._disk_name, text)

    def keep(self, saved: Saved, *, verified: bool) -> None:
        """Count a saved winner among this process's own."""
        if saved.is_exact:
            newly_verified = verified and not saved.entry["verified"]
            timings = saved.timings if newly_verified else ()
            is_news = newly_verified or not any(saved.entry is entry for entry in store.loaded(self.subject))
            self.record(Winner(saved.config, saved.entry["milliseconds"], verified), timings=timings, is_news=is_news)
        elif self._has_this_key(saved.entry):  # it won on another build of Triton
            store.add(saved.entry, is_news=False)
            if verified:
                self.record(Winner(saved.config, verified=True))

    def _has_this_key(self, entry: Entry) -> bool:
        return entry["key"] == self._plain_key and entry["dtypes"] == self._dtypes

    @functools.cached_property
    def _plain_key(self) -> Plain:
        return {name: entries.plain(value) for name, value in sorted(self._key.items())}

    @functools.cached_property
    def _dtypes(self) -> Plain:
        named = self._launch.named_arguments
        with_dtype = {name: value for name, value in sorted(named.items()) if hasattr(value, "dtype")}
        return {name: str(value.dtype).removeprefix("torch.") for name, value in with_dtype.items()}

    @functools.cached_property
    def _plain_configs(self) -> list[Plain]:
        return [entries.plain_config(config) for config in self._offered]

    @functools.cached_property
    def _offer(self) -> str:
        """A digest of the configs on offer, which tells apart two tuners of one kernel."""
        return hashlib.sha256(json.dumps(sorted(map(json.dumps, self._plain_configs))).encode()).hexdigest()[:8]

    def _best(self, candidates: Sequence[Entry]) -> Saved | None:
        """Return an entry whose config is still on offer, preferring those of this build and of these configs."""
        build = backends.build_name()
        for entry in sorted(candidates, key=lambda entry: (entry["triton"] != build, entry["offer"] != self._offer)):
            config = self.config_of(entry)
            if config is None:
                _log.info("%s: the saved winner %s is no longer offered", self._name, entry["config"])
                continue
            if entry["triton"] != build:
                _log.info("%s: using %s, which won on Triton %s", self._name, config_label(config), entry["triton"])
            return Saved(config, entry, is_exact=entry["triton"] == build and self._has_this_key(entry))
        return None

    def config_of(self, entry: Entry) -> ConfigLike | None:
        """Return the config on offer that an entry names, with the entry's stages and warps."""
        wanted = entry["config"]
        origin = entry.get("derived_from", wanted)
        if origin not in self._plain_configs:
            return None
        config = self._offered[self._plain_configs.index(origin)]
        if origin == wanted:
            return config
        counts = {name: wanted.get(name) for name in self._adjustable if wanted.get(name) != origin.get(name)}
        optimizer = entries.skipped_optimizer_of(wanted)
        config = copy_config(config) if optimizer is None else without_optimization(config, optimizer)
        for name, count in counts.items():
            if type(count) is not int or not 0 < count <= _LARGEST_COUNT:
                return None
            if name == "num_stages":
                config = with_stages(config, count)
            elif name == "num_warps":
                config.num_warps = count
            else:
                config.kwargs[name] = count
        return config if entries.plain_config(config) == wanted else None

    @property
    def _stage_counts(self) -> list[str]:
        """The fields of a config that hold a count of stages."""
        return ["num_stages", self._options.stages] if self._options.stages else ["num_stages"]

    @property
    def _adjustable(self) -> list[str]:
        """The fields of a config that selecting and verifying may change."""
        return ["num_warps", *self._stage_counts]

    def entry(self, winner: Winner) -> Entry:
        """Spell a winner as an entry of a file, or raise `Unsaveable`."""
        kernel, digest, gpu = self.subject
        config = entries.plain_config(winner.config)
        milliseconds = winner.milliseconds
        entry = Entry(
            kernel=kernel,
            gpu=gpu,
            key=self._plain_key,
            config=config,
            milliseconds=None if milliseconds is None else float(f"{milliseconds:.4g}"),
            verified=winner.verified,
            dtypes=self._dtypes,
            triton=backends.build_name(),
            source=digest,
            offer=self._offer,
        )
        if config not in self._plain_configs:
            entry["derived_from"] = min(self._plain_configs, key=lambda offered: self._changes(offered, config))
        return entry

    def _changes(self, offered: Plain, derived: Plain) -> tuple[int, int, int]:
        """Return how unlikely it is that one config was derived from another, as a key to sort by."""
        changed = [name for name in {*derived, *offered} if derived.get(name) != offered.get(name)]
        never_changed = [name for name in changed if name not in self._adjustable]
        # Stages only ever go down.
        raised = [name for name in self._stage_counts if _count(derived, name) > _count(offered, name)]
        return len(never_changed), len(raised), len(changed)

    # `cache_results` keeps one file of the same format for each key, in Triton's cache.

    @property
    def _disk_name(self) -> str:
        return f"{self._name[:150]}.winners.json"

    @functools.cached_property
    def _disk_key(self) -> str:
        options = self._options
        # A winner that was chosen in a hurry does not serve a process that has time.
        conditions = [options.seconds(), options.fit_each, options.stages, knobs.state()]
        return cache.key(
            self.subject, backends.build_name(), self._plain_key, self._dtypes, self._plain_configs, conditions
        )

    def _from_disk(self) -> Saved | None:
        path = disk_cache.find_note(self._disk_key, self._disk_name) if self._on_disk else None
        if path is None:
            return None
        try:
            winners, others = file.FORMAT.read(path)
        except InputError as error:
            _log.info("The cache is damaged, which costs a tune: %s", error)
            return None
        saved = self._best(winners)
        try:
            timings = typed_json.convert(list[float | list[float] | None], others.get("timings"))
        except typed_json.Mismatch:  # the winner still holds
            return saved
        if saved is None or len(timings) != len(self._offered):
            return saved
        return Saved(saved.config, saved.entry, saved.is_exact, timings)


def _count(config: Plain, name: str) -> int:
    value = config.get(name)
    return value if isinstance(value, int) else 0


def _plain_timing(timing: Timing | None) -> Timing | None:
    """Turn the numbers of a user's timer, which may be NumPy's or torch's, into floats."""
    if timing is None:
        return None
    return [float(value) for value in timing] if isinstance(timing, Sequence) else float(timing)


def milliseconds_of(timing: Timing) -> float | None:
    """Return a timing's median, or None for that of a config which was taken untimed."""
    median = float(numbers_of(timing)[0])
    return median if median < sys.float_info.max else None
