"""The tuner: a subclass of Triton's `Autotuner`, which reads its attributes whenever it needs them.

Triton's `run` still finds the key, fills `cache`, `best_config` and `configs_timings`, and calls the listener. The
first `_bench` that it asks for does the whole tune, and the others read the result.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from tritoncompat._autotune import ahead, offers, runs, traced
from tritoncompat._autotune.advice import warn_of_needless_tunes
from tritoncompat._autotune.benchmarker import Benchmarker
from tritoncompat._autotune.runs import Run, current
from tritoncompat._autotune.single import SingleConfig
from tritoncompat._autotune.tables import Bucket, Table, Tables
from tritoncompat._autotune.tune import NewKey, Tune
from tritoncompat._autotune.winners import store
from tritoncompat._capture import specs
from tritoncompat._model.launches import LaunchArgs, LaunchSpec
from tritoncompat._model.options import TuningOptions
from tritoncompat._model.protocols import Arguments, ConfigLike, Kernel, Pruner, Timing
from tritoncompat._select.selector import ConfigSelector
from tritoncompat._torch.rebuilding import is_read_by_torch
from tritoncompat._triton import kernels
from tritoncompat._triton.tuner import hooks, stock, timing
from tritoncompat._triton.tuner.plain_run import only_launches
from tritoncompat._triton.tuner.stock import Autotuner, Key
from tritoncompat.errors import Warnings


class _LaunchInstead(BaseException):
    """Leaves Triton's `run` before it tunes, with the config to launch this once."""


class Tuner(Autotuner):  # type: ignore[misc]
    """Private names have two underscores, since `install` puts this class under a library's, whose names go first."""

    __getattribute__ = object.__getattribute__  # `install` gives Triton's class another
    shows_torch_stock = False
    """True for a tuner that `install` has taken over, which torch.compile treats just as it would without us."""

    def __init__(self, kernel: Kernel, options: TuningOptions, **arguments: Any) -> None:
        super().__init__(kernel, kernel.arg_names, **stock.constructor_arguments(arguments))
        hooks.use_default_hooks(self, arguments["pre_hook"], arguments["post_hook"])
        if stock.IS_POSITIONAL and arguments["do_bench"] is not None:
            self.do_bench = arguments["do_bench"]
        self.take_charge(options, vars(self)["cache"], arguments["cache_results"])

    def take_charge(self, options: TuningOptions, table: Table, cache_results: bool = False) -> None:
        """Add our own state to Triton's."""
        self.tuning_options, self.cache = options, table
        self.cache_results = getattr(self, "cache_results", cache_results)
        self.__warnings = Warnings()
        self.__is_interpreted = kernels.is_interpreted(self.fn)
        self.__single: SingleConfig | None = None
        stock.hash_ahead_if_in_use()

    def __getstate__(self) -> Arguments:
        return {**vars(self), "_Tuner__single": None}

    # Launching

    def run(self, *args: Any, **kwargs: Any) -> Any:
        run, compiled = Run(self, args, kwargs), None
        token = current.set(run)
        try:
            configs = self.__dict__["configs"]
            compiled = self.__run_with_key(run) if len(configs) > 1 else self.__run_single(configs[0], run)
            return compiled
        finally:
            current.reset(token)
            if run.cleanup is not None:
                run.cleanup.close()
            if ahead.recorder is not None:
                ahead.recorder.launched(self, compiled, args, kwargs, is_new=run.new_key is not None)

    def __run_with_key(self, run: Run) -> Any:
        run.table = table = self.__tables.of("" if self.__is_interpreted else stock.current_kind())
        try:
            if only_launches(Autotuner.run) and (winner := table.get(self.__key(run))) is not None:
                return self.__launch(winner, winner.all_kwargs(), run)
            if self.tuning_options.bucket:
                run.table = Bucket(table, self.__key(run))
            return Autotuner.run(self, *run.args, **run.kwargs)
        except _LaunchInstead as instead:
            return self.__launch(instead.args[0], instead.args[0].all_kwargs(), run)
        except Exception as error:
            key = self.__key(run)
            outgrown = table.get(key)
            if run.is_retune or outgrown is None or not self.__is_ruled_out(outgrown, error, run):
                raise
        # Something outside the key has changed, such as an alignment.
        run.is_retune = True
        table.pop(key, None)
        try:
            return self.__run_with_key(run)
        finally:
            table.setdefault(key, outgrown)

    def __key(self, run: Run) -> Key:
        return stock.key_of(stock.key_names(self), self.arg_names, run.args, run.kwargs, self.tuning_options.bucket)

    def __launch(self, config: ConfigLike, options: Arguments, run: Run) -> Any:
        """Do what Triton's `run` does with a known winner."""
        self.best_config = config
        if config.pre_hook is not None:
            config.pre_hook({**dict(zip(self.arg_names, run.args, strict=False)), **run.kwargs, **options})
        return self.fn.run(*run.args, **run.kwargs, **options)

    def __is_ruled_out(self, config: ConfigLike, error: Exception, run: Run) -> bool:
        """Say whether a launch failed because this config does not fit or compile for these arguments."""
        if stock.is_config_fault(error):
            return True
        launch = LaunchSpec(self.fn, LaunchArgs.of_run(run.args, run.kwargs), [config], specs.live_target(self.fn))
        return ConfigSelector(launch).assess([config], "cache")[0].result.status == "failed"

    def __run_single(self, given: ConfigLike, run: Run) -> Any:
        single = self.__single
        if single is None or not single.is_for(given):
            single = self.__single = SingleConfig(self, given)
        choice = single.known(run.args, run.kwargs)
        if choice is None:
            return self.__launch_single(*single.choose(self.__benchmarker(run.args, run.kwargs)), run)
        try:
            return self.__launch_single(*choice, run)
        except Exception:
            # These arguments may need more than those that the choice was made for.
            second = single.choose(self.__benchmarker(run.args, run.kwargs))
            if second.options == choice.options:
                raise
        return self.__launch_single(*second, run)

    def __launch_single(self, config: ConfigLike, options: Arguments, run: Run) -> Any:
        if only_launches(Autotuner.run):
            return self.__launch(config, options, run)
        run.configs = [config]
        return Autotuner.run(self, *run.args, **run.kwargs)

    def warmup(self, *args: Any, **kwargs: Any) -> Any:
        with runs.tuning_lock(self), runs.inside(self):
            return super().warmup(*args, **kwargs)

    # What Triton's `run` calls for a new key

    def prune_configs(self, kwargs: Arguments) -> list[ConfigLike]:
        run, args = self.__own_run(), list(self.nargs.values())
        # A `warmup`, a library's own `run`, or Meta's fork about to read every binary.
        if run is None or run.table is None or getattr(self, "ir_config_prune", None):
            selector = self.__benchmarker(stock.as_warmup_arguments(args), kwargs).selector
            return [each.config for each in selector.compiled(offers.best_by_model(self, selector, kwargs))]
        # Inside Triton's `run`, our lock comes after any that a library has put around it.
        run.hold(runs.tuning_lock(self))
        if self.__key(run) in run.table:  # another thread has tuned it meanwhile
            raise _LaunchInstead(run.table[self.__key(run)])
        if stock.IS_POSITIONAL:
            run.hold(hooks.resetting_by_name(self, functools.partial(self.__arguments_of_winner, run)))
        tune = self.__tune(run, args, kwargs)
        new = run.new_key = NewKey(tune, list(tune.selector.launch.configs))
        if saved := tune.recall():
            new.settle(saved)
        else:
            self.__prepare(new, kwargs)
        if not timing.calls_bench():  # Triton will time whatever it gets
            return [(new.result or tune.run(new.configs)).winner]
        return new.configs

    def __tune(self, run: Run, args: Sequence[Any], kwargs: Arguments) -> Tune:
        benchmarker = self.__benchmarker(args, kwargs)
        if self.__is_interpreted:
            return Tune(benchmarker, None)
        cache, key = offers.autotune_cache(self, benchmarker.selector.launch), self.__key(run)
        if not any(hasattr(value, "data_ptr") for value in key):  # which must not be kept alive
            store.note_in_use(cache.subject, functools.partial(self.__table().pop, key, None))
        return Tune(benchmarker, cache, is_retune=run.is_retune)

    def __prepare(self, new: NewKey, kwargs: Arguments) -> None:
        """Settle on the configs that Triton's `run` will ask the times of."""
        selector = new.tune.selector
        new.configs = offers.best_by_model(self, selector, kwargs)
        if (untimed := new.tune.choose_during_capture(new.configs)) is not None:
            raise _LaunchInstead(untimed)
        warn_of_needless_tunes(selector, offers.key_by_name(self, selector.launch), self.__table())
        if len(new.configs) == 1:  # from 3.8, Triton launches a lone config without a `_bench`
            lone = new.tune.run(new.configs, timed=False)
            new.configs = [lone.winner]
            if self.tuning_options.verifies():
                new.settle(lone)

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
            with runs.inside(self, self.nargs):
                return super()._bench(*args, config=config, **kwargs)
        if new.result is None:
            new.settle(new.tune.run(new.configs))
        return new.timings[id(config)]

    def __arguments_of_winner(self, run: Run) -> Arguments:
        winner = self.cache.get(self.__key(run))
        return {**self.nargs, **run.kwargs, **(winner.all_kwargs() if winner else {})}

    def __benchmarker(self, args: Sequence[Any], kwargs: Arguments) -> Benchmarker:
        if not self.__is_interpreted:
            stock.start_up()
        ahead.look_for_kernels()
        launch = offers.launch_spec(self, args, kwargs, specs.live_target(self.fn))
        return Benchmarker(self, args, kwargs, ConfigSelector(launch, self.tuning_options, self.__warnings))

    def __own_run(self) -> Run | None:
        run = current.get()
        return run if run is not None and run.tuner is self else None

    def __new_key(self) -> NewKey | None:
        run = self.__own_run()
        return None if run is None else run.new_key

    # Four of Triton's attributes. Outside a call, their values are in the instance's dict. Triton's `run` reads the
    # first three at each launch, so they spell out `__own_run`.

    @property
    def nargs(self) -> Any:
        run = current.get()
        return run.nargs if run is not None and run.tuner is self else self.__dict__.get("nargs")

    @nargs.setter
    def nargs(self, nargs: Arguments | None) -> None:
        run = current.get()
        if run is not None and run.tuner is self:
            run.nargs = nargs
        else:
            self.__dict__["nargs"] = nargs

    @property
    def cache(self) -> Table:
        """The winners for the current kind of GPU."""
        run = current.get()
        return run.table if run is not None and run.tuner is self and run.table is not None else self.__table()

    @cache.setter
    def cache(self, table: Table) -> None:
        self.__dict__["cache"] = table
        self.__tables = Tables(table)

    def __table(self) -> Table:
        tables = self.__tables
        return tables.of(stock.current_kind()) if len(tables.by_kind) > 1 and stock.has_driver() else tables.first

    @property
    def configs(self) -> Sequence[ConfigLike]:
        configs: Sequence[ConfigLike] = self.__dict__["configs"]
        run = current.get()
        if run is not None and run.tuner is self:
            return run.configs or configs
        if self.shows_torch_stock or not is_read_by_torch():
            return configs
        return traced.configs_for_torch(traced.describe(self, self.__warnings), configs)

    @configs.setter
    def configs(self, configs: Sequence[ConfigLike]) -> None:
        self.__dict__["configs"] = configs

    @property
    def early_config_prune(self) -> Pruner | None:
        """The user's, until torch has read it. torch guards what it has read, so that must stay."""
        pruner: Pruner | None = self.__dict__["early_config_prune"]
        if not self.shows_torch_stock and is_read_by_torch():
            self.early_config_prune = pruner = traced.pruner_for_torch(traced.describe(self, self.__warnings), pruner)
        return pruner

    @early_config_prune.setter
    def early_config_prune(self, pruner: Pruner | None) -> None:
        self.__dict__["early_config_prune"] = pruner
