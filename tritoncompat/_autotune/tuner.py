"""The tuner: a subclass of Triton's `Autotuner`, which reads its attributes whenever it needs them.

Triton's `run` still finds the key, fills `cache`, `best_config` and `configs_timings`, and calls the listener. The
first `_bench` that it asks for does the whole tune, and the others read the result.
"""

from __future__ import annotations

import contextlib
import copy
import functools
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from tritoncompat._autotune import traced
from tritoncompat._autotune.benchmarker import Benchmarker
from tritoncompat._autotune.options import Options
from tritoncompat._autotune.single import Choice, OnlyConfig
from tritoncompat._autotune.tables import Bucket, Table, Winners
from tritoncompat._autotune.tune import Result, Tune
from tritoncompat._autotune.turns import turn
from tritoncompat._autotune.winners import store
from tritoncompat._autotune.winners.cache import AutotuneCache
from tritoncompat._host import driver
from tritoncompat._model import settings
from tritoncompat._model.launches import LaunchArgs
from tritoncompat._model.protocols import Arguments, ConfigLike, Kernel, Pruner, Timing
from tritoncompat._select.selector import ConfigSelector, Warnings
from tritoncompat._torch.rebuilding import is_read_by_torch
from tritoncompat._triton.compile import binding
from tritoncompat._triton.tuner import hooks, stock, timing
from tritoncompat._triton.tuner.shortcut import lock_of_run
from tritoncompat._triton.tuner.stock import Autotuner, Key, key_of


@dataclass
class _NewKey:
    """Triton's `run` times the list `configs`, to which lowered ones are added as it goes."""

    tune: Tune
    configs: list[ConfigLike]
    result: Result | None = None
    timings: dict[int, Timing] = field(default_factory=dict)

    def settle(self, result: Result) -> None:
        table = result.table(self.configs)
        self.configs.extend(config for config, _ in table if not any(config is known for known in self.configs))
        self.result, self.timings = result, {id(config): milliseconds for config, milliseconds in table}


@dataclass(slots=True)
class _Run:
    """One call of Triton's `run`. Where a library has wrapped that, every launch makes one, so it is kept small."""

    recalls: bool
    bucket: Bucket | None
    new_key: _NewKey | None = None


class Tuner(Autotuner):  # type: ignore[misc]
    """Private names have two underscores, since `install` puts this class under a library's, whose names go first."""

    __run: _Run | None = None
    shows_torch_stock = False
    """True for a tuner that `install` has taken over, which torch.compile treats just as it would without us."""

    def __init__(self, kernel: Kernel, options: Options, **arguments: Any) -> None:
        super().__init__(kernel, kernel.arg_names, **stock.constructor_arguments(arguments))
        hooks.use_default_hooks(self, arguments["pre_hook"], arguments["post_hook"])
        if stock.IS_POSITIONAL and arguments["do_bench"] is not None:
            self.do_bench = arguments["do_bench"]
        self.take_charge(options, self.cache, arguments["cache_results"])

    def take_charge(self, options: Options, table: Table, cache_results: bool = False) -> None:
        """Add our own state to Triton's."""
        self.tuning_options, self.cache = options, table
        self.cache_results = getattr(self, "cache_results", cache_results)
        self.__notices = Warnings()
        self.__is_interpreted = binding.is_interpreted(self.fn)
        self.__constexpr_keys = [name for name in binding.constexpr_names(self.fn) if name in stock.key_names(self)]
        self.__only: dict[tuple[str, Key], OnlyConfig] = {}
        self.__usual: OnlyConfig | None = None  # while the only config has served every launch, which saves the key
        stock.hash_ahead_if_in_use()

    def __getstate__(self) -> Arguments:
        return {**vars(self), "_Tuner__run": None, "_Tuner__only": {}, "_Tuner__usual": None}

    # Three of Triton's attributes. Their values stay in the instance's dict.

    @property
    def cache(self) -> Table:
        """The winners for the current kind of GPU."""
        run = self.__run
        if run is not None and run.bucket is not None and run.bucket.thread == threading.get_ident():
            return run.bucket
        return self.__table()

    @cache.setter
    def cache(self, table: Table) -> None:
        self.__dict__["cache"] = table
        self.__winners = Winners(table)

    def __table(self) -> Table:
        winners = self.__winners
        if len(winners.by_kind) > 1 and driver.running_driver() is not None:
            return winners.of(stock.current_device().kind)
        return winners.first

    @property
    def configs(self) -> Sequence[ConfigLike]:
        configs: Sequence[ConfigLike] = self.__dict__["configs"]
        return (
            traced.configs_for_torch(self.__described(), configs)
            if not self.shows_torch_stock and is_read_by_torch()
            else configs
        )

    @configs.setter
    def configs(self, configs: Sequence[ConfigLike]) -> None:
        self.__dict__["configs"] = configs

    @property
    def early_config_prune(self) -> Pruner | None:
        """The user's, until torch has read it. torch guards what it has read, so that must stay."""
        if not self.shows_torch_stock and is_read_by_torch():
            self.__dict__["early_config_prune"] = traced.pruner_for_torch(
                self.__described(), self.__dict__["early_config_prune"]
            )
        pruner: Pruner | None = self.__dict__["early_config_prune"]
        return pruner

    @early_config_prune.setter
    def early_config_prune(self, pruner: Pruner | None) -> None:
        self.__dict__["early_config_prune"] = pruner

    def __described(self) -> traced.Described:
        times = len(self.__dict__["configs"]) > 1
        restores = times and bool(hooks.names_to_reset(self) or hooks.names_to_restore(self))
        prunes = bool(traced.users_own(self.__dict__["early_config_prune"]) or self.perf_model)
        return traced.Described(self, self.fn, self.tuning_options, self.__notices, restores, prunes)

    # Launching

    def run(self, *args: Any, **kwargs: Any) -> Any:
        configs = self.__dict__["configs"]
        if len(configs) <= 1:
            return self.__run_only_config(configs[0], args, kwargs)
        table = self.__winners.of(self.__kind())
        lock = lock_of_run()
        try:
            if lock is None:
                return self.__run_in_turn(args, kwargs)
            # A library's lock comes before our turn, as it does for a launch from another tuner's hook.
            with lock:
                winner = table.get(self.__key(args, kwargs))
                if winner is None:
                    return self.__run_in_turn(args, kwargs)
                return self.__launch(winner, winner.all_kwargs(), args, kwargs)
        except Exception as error:
            key = self.__key(args, kwargs)
            outgrown = table.get(key)
            if outgrown is None or not self.__is_ruled_out(outgrown, error, args, kwargs):
                raise
        # Something outside the key has changed, such as an alignment.
        with lock or contextlib.nullcontext(), turn(self):
            table.pop(key, None)
            try:
                return self.__run_in_turn(args, kwargs, recalls=False)
            finally:
                table.setdefault(key, outgrown)

    def __kind(self) -> str:
        return "" if self.__is_interpreted else stock.current_device().kind

    def __key(self, args: Sequence[Any], kwargs: Arguments) -> Key:
        return key_of(stock.key_names(self), self.arg_names, args, kwargs, self.tuning_options.bucket)

    def __launch(self, config: ConfigLike, options: Arguments, args: Sequence[Any], kwargs: Arguments) -> Any:
        """What Triton's `run` does with a known winner. It needs no turn."""
        self.best_config = config
        if config.pre_hook is not None:
            config.pre_hook({**dict(zip(self.arg_names, args, strict=False)), **kwargs, **options})
        return self.fn.run(*args, **kwargs, **options)

    def __run_in_turn(self, args: Sequence[Any], kwargs: Arguments, *, recalls: bool = True) -> Any:
        with turn(self):
            bucket = Bucket(self.__table(), self.__key(args, kwargs)) if self.tuning_options.bucket else None
            outer, self.__run = self.__run, _Run(recalls, bucket)
            try:
                if not stock.IS_POSITIONAL:
                    return super().run(*args, **kwargs)
                with hooks.resetting_by_name(self, functools.partial(self.__arguments_of_winner, args, kwargs)):
                    return super().run(*args, **kwargs)
            finally:
                self.__run = outer

    def __arguments_of_winner(self, args: Sequence[Any], kwargs: Arguments) -> Arguments:
        winner = self.cache.get(self.__key(args, kwargs))
        return {**self.nargs, **kwargs, **(winner.all_kwargs() if winner else {})}

    def __is_ruled_out(self, config: ConfigLike, error: Exception, args: Sequence[Any], kwargs: Arguments) -> bool:
        """Whether a launch failed because this config does not fit or compile for these arguments."""
        if stock.is_config_fault(error):
            return True
        judge = self.__sieve(args, kwargs).judge
        return judge is not None and judge.build([config])[0].build.status == "failed"

    def __run_only_config(self, given: ConfigLike, args: Sequence[Any], kwargs: Arguments) -> Any:
        usual = self.__usual
        if usual is None or not usual.serves(given) or (self.tuning_options.verify is None and settings.may_verify()):
            return self.__run_only_config_by_key(given, args, kwargs)
        try:
            return self.__launch_only(*usual.ready, args, kwargs)
        except Exception as error:
            if not self.__is_ruled_out(usual.ready.config, error, args, kwargs):
                raise
        return self.__run_only_config_by_key(given, args, kwargs)

    def __run_only_config_by_key(self, given: ConfigLike, args: Sequence[Any], kwargs: Arguments) -> Any:
        kind = self.__kind()
        # Of the user's key, only what makes Triton compile again matters here. So no tensor is kept alive.
        key = (kind, key_of(self.__constexpr_keys, self.arg_names, args, kwargs))
        try:
            only = self.__only.get(key)
        except TypeError:  # Triton does not hash the key of a single config, so it may hold a list
            key = (kind, (repr(key),))
            only = self.__only.get(key)
        if only is not None and not only.is_for(given):
            only = None
        choice = None if only is None else only.known(args, kwargs)
        if choice is None:
            self.__only[key], choice = self.__choose_only(given, only, args, kwargs)
            return self.__launch_only(*choice, args, kwargs)
        try:
            return self.__launch_only(*choice, args, kwargs)
        except Exception:
            # Something outside the key may have changed.
            self.__only[key], second = self.__choose_only(given, only, args, kwargs)
            if second.options == choice.options:
                raise
        return self.__launch_only(*second, args, kwargs)

    def __choose_only(
        self, given: ConfigLike, only: OnlyConfig | None, args: Sequence[Any], kwargs: Arguments
    ) -> tuple[OnlyConfig, Choice]:
        sieve = self.__sieve(args, kwargs)
        only, choice = OnlyConfig.choose(given, sieve, Benchmarker(self, args, kwargs, sieve), only)
        is_usual = not self.tuning_options.verifies() and all(
            each.is_always_ready for each in (only, *self.__only.values())
        )
        self.__usual = only if is_usual else None
        return only, choice

    def __launch_only(self, config: ConfigLike, options: Arguments, args: Sequence[Any], kwargs: Arguments) -> Any:
        lock = lock_of_run()
        if lock is not None:
            with lock:
                return self.__launch(config, options, args, kwargs)
        if config is self.__dict__["configs"][0]:
            return Autotuner.run(self, *args, **kwargs)
        view = copy.copy(self)
        view.configs, self.best_config = [config], config
        return Autotuner.run(view, *args, **kwargs)

    def warmup(self, *args: Any, **kwargs: Any) -> Any:
        with turn(self):
            return super().warmup(*args, **kwargs)

    # What Triton's `run` calls for a new key

    def prune_configs(self, kwargs: Arguments) -> list[ConfigLike]:
        run = self.__run
        args = list(self.nargs.values())
        sieve = self.__sieve(args if run else stock.as_warmup_arguments(args), kwargs)
        configs = self.offered(sieve, kwargs)
        # A `warmup`, or Meta's fork about to read every binary.
        if run is None or getattr(self, "ir_config_prune", None):
            return [trial.config for trial in sieve.compiled(self.by_model(configs, sieve, kwargs))]
        book = self.__book(sieve, configs, args, kwargs)
        new = run.new_key = _NewKey(Tune(configs, sieve, Benchmarker(self, args, kwargs, sieve), book), configs)
        saved = new.tune.recall(trusts=run.recalls) if run.recalls or store.is_frozen() else None
        if saved is not None:
            new.settle(saved)
            return new.configs
        new.configs = self.by_model(configs, sieve, kwargs)
        if len(new.configs) == 1:  # from 3.8, Triton launches a lone config without a `_bench`
            lone = new.tune.run(new.configs, timed=False)
            new.configs = [lone.winner]
            if self.tuning_options.verifies():
                new.settle(lone)
        return new.configs

    def offered(self, sieve: ConfigSelector, kwargs: Arguments) -> list[ConfigLike]:
        pruner = traced.users_own(self.__dict__["early_config_prune"])
        return sieve.offered(self.__dict__["configs"], pruner, self.nargs, kwargs)

    def __book(
        self, sieve: ConfigSelector, configs: list[ConfigLike], args: Sequence[Any], kwargs: Arguments
    ) -> AutotuneCache | None:
        if self.__is_interpreted:
            return None
        key, given = self.__key(args, kwargs), sieve.call.named(self.arg_names)
        values = dict(zip((name for name in stock.key_names(self) if name in given), key, strict=False))
        book = AutotuneCache(sieve, values, configs, on_disk=self.cache_results)
        if not any(hasattr(value, "data_ptr") for value in key):  # which must not be kept alive
            store.note_in_use(book.subject, functools.partial(self.__table().pop, key, None))
        return book

    def by_model(self, configs: list[ConfigLike], sieve: ConfigSelector, kwargs: Arguments) -> list[ConfigLike]:
        """The best of the configs that fit, by the user's `perf_model`."""
        if not self.perf_model:
            return configs
        fitting = [trial.config for trial in sieve.measured(configs)]
        view = timing.view_of(self)
        view.early_config_prune = lambda *args, **kwargs: fitting
        best = list(Autotuner.prune_configs(view, kwargs))
        if not best:
            raise stock.NoConfigsError(f"top_k is {self.configs_top_k!r}, which leaves no configs. Raise it.")
        return best

    def check_disk_cache(self, tuning_key: Key, configs: list[ConfigLike], bench_fn: Callable[[], None]) -> bool:
        """`cache_results` goes through the store of winners, which `prune_configs` has asked already."""
        new = self.__new_key()
        if new is None:
            return bool(super().check_disk_cache(tuning_key, configs, bench_fn))
        if new.result is None or not new.result.was_saved:
            bench_fn()
            return False
        self.cache[tuning_key] = new.result.winner
        self.configs_timings = {config: new.timings[id(config)] for config in new.configs}
        return True

    def _bench(self, /, *args: Any, config: ConfigLike, **kwargs: Any) -> Timing:
        new = self.__new_key()
        if new is None or not any(config is offered for offered in new.configs):
            return super()._bench(*args, config=config, **kwargs)
        if new.result is None:
            new.settle(new.tune.run(new.configs))
        return new.timings[id(config)]

    def __new_key(self) -> _NewKey | None:
        return None if self.__run is None else self.__run.new_key

    def __sieve(self, args: Sequence[Any], kwargs: Arguments) -> ConfigSelector:
        return ConfigSelector(self.fn, LaunchArgs.of_run(args, kwargs), self.tuning_options, self.__notices)
