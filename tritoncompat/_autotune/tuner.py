"""The tuner: a subclass of Triton's `Autotuner`, which reads its attributes whenever it needs them.

Triton's `run` still finds the key, fills `cache`, `best_config` and `configs_timings`, and calls the listener. The
first `_bench` that it asks for does the whole tune, and the others read the result.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from tritoncompat._autotune import library_trials, offers, runs, traced
from tritoncompat._autotune.advice import warn_of_needless_tunes
from tritoncompat._autotune.benchmarker import Benchmarker
from tritoncompat._autotune.launch_lists import ahead
from tritoncompat._autotune.rebuilding import is_read_by_torch
from tritoncompat._autotune.runs import Run, current
from tritoncompat._autotune.single import Choice, SingleConfig
from tritoncompat._autotune.tables import Bucket, Table, Tables
from tritoncompat._autotune.tune import NewKey, Tune, TuneResult
from tritoncompat._autotune.winners import store
from tritoncompat._base.messages import Warnings
from tritoncompat._base.settings import TuningOptions
from tritoncompat._prune import specs
from tritoncompat._prune.selector import ConfigSelector
from tritoncompat._triton import kernels
from tritoncompat._triton.launches import LaunchArgs, LaunchSpec, is_one_of, is_optimized
from tritoncompat._triton.protocols import Arguments, ConfigLike, Kernel, Pruner, Timing
from tritoncompat._triton.tuner import stock, timing
from tritoncompat._triton.tuner.stock import Autotuner, Key, only_launches

_NOT_COPIED = ("_Tuner__single", "_Tuner__unoptimized")


def new_tuner(kernel: Kernel, options: TuningOptions, **arguments: Any) -> Tuner:
    """Make a tuner from the arguments of the newest release's `autotune`."""
    tuner = Tuner(kernel, kernel.arg_names, **stock.constructor_arguments(arguments))
    stock.use_default_hooks(tuner, arguments["pre_hook"], arguments["post_hook"])
    if stock.IS_POSITIONAL and arguments["do_bench"] is not None:
        tuner.do_bench = arguments["do_bench"]
    tuner.cache_results = getattr(tuner, "cache_results", arguments["cache_results"])
    tuner._tritoncompat_options = options
    stock.hash_ahead_if_in_use()
    return tuner


class _LaunchInstead(BaseException):
    """Leaves Triton's `run` before it has a winner in its table, with the `Choice` to launch."""


class Tuner(Autotuner):  # type: ignore[misc]
    """Private names have two underscores or our prefix, since `install` puts this class under a library's.

    It takes over tuners that exist already, so its own state starts when it is first needed.
    """

    __getattribute__ = object.__getattribute__  # `install` gives Triton's class another
    _tritoncompat_shows_torch_stock = False
    """True for a tuner that `install` has taken over, which torch.compile treats just as it would without us."""
    _tritoncompat_options = TuningOptions()
    __single: SingleConfig | None = None

    @functools.cached_property
    def __warnings(self) -> Warnings:
        return Warnings()

    @functools.cached_property
    def __is_interpreted(self) -> bool:
        return kernels.is_interpreted(self.fn)

    @functools.cached_property
    def __tables(self) -> Tables:
        return Tables(vars(self)["cache"])

    @functools.cached_property
    def __unoptimized(self) -> dict[tuple[str, Key], Choice]:
        """The winners that Triton's `run` cannot launch, by the kind of GPU and the key."""
        return {}

    def __getstate__(self) -> Arguments:
        return {name: value for name, value in vars(self).items() if name not in _NOT_COPIED}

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
                return self.__launch(winner, winner.all_kwargs(), None, run)
            if self._tritoncompat_options.bucket:
                run.table = Bucket(table, self.__key(run))
            return Autotuner.run(self, *run.args, **run.kwargs)
        except _LaunchInstead as instead:
            choice: Choice = instead.args[0]
            return self.__launch(*choice, run)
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
        return stock.key_of(
            stock.key_names(self), self.arg_names, run.args, run.kwargs, self._tritoncompat_options.bucket
        )

    def __launch(self, config: ConfigLike, options: Arguments, kernel: Kernel | None, run: Run) -> Any:
        """Do what Triton's `run` does with a known winner."""
        self.best_config = config
        if config.pre_hook is not None:
            config.pre_hook({**dict(zip(self.arg_names, run.args, strict=False)), **run.kwargs, **options})
        return (kernel or self.fn).run(*run.args, **run.kwargs, **options)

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

    def __launch_single(self, config: ConfigLike, options: Arguments, kernel: Kernel | None, run: Run) -> Any:
        if kernel is not None or only_launches(Autotuner.run):
            return self.__launch(config, options, kernel, run)
        run.configs = [config]
        return Autotuner.run(self, *run.args, **run.kwargs)

    def warmup(self, *args: Any, **kwargs: Any) -> Any:
        with runs.tuning_lock(self), runs.inside(self):
            return super().warmup(*args, **kwargs)

    # What Triton's `run` calls for a new key

    def prune_configs(self, kwargs: Arguments) -> list[ConfigLike]:
        if offers.pruned_by_library.get() is self:
            return list(super().prune_configs(kwargs))
        run, args = self.__own_run(), list(self.nargs.values())
        # A `warmup`, a library's own `run`, or Meta's fork about to read every binary.
        if run is None or run.table is None or getattr(self, "ir_config_prune", None):
            selector = self.__benchmarker(stock.as_warmup_arguments(args), kwargs).selector
            return [each.config for each in selector.compiled(offers.best_by_model(self, selector, kwargs))]
        # Inside Triton's `run`, our lock comes after any that a library has put around it.
        run.hold(runs.tuning_lock(self))
        key = self.__key(run)
        if key in run.table:  # another thread has tuned it meanwhile
            raise _LaunchInstead(Choice.of(run.table[key], self.fn))
        if self.__unoptimized and (choice := self.__unoptimized.get((stock.current_kind(), key))):
            raise _LaunchInstead(choice)
        if stock.IS_POSITIONAL:
            run.hold(stock.resetting_by_name(self, functools.partial(self.__arguments_of_winner, run)))
        tune = self.__tune(run, args, kwargs)
        new = run.new_key = NewKey(tune, list(tune.selector.launch.configs))
        if saved := tune.recall():
            self.__settle(run, saved)
        else:
            self.__prepare(run, new)
        if not timing.calls_bench():  # Triton will time whatever it gets
            return [(new.result or self.__settle(run, tune.run(new.configs))).winner]
        return new.configs

    def __tune(self, run: Run, args: Sequence[Any], kwargs: Arguments) -> Tune:
        benchmarker = self.__benchmarker(args, kwargs)
        if self.__is_interpreted:
            return Tune(benchmarker, None)
        cache, key = offers.autotune_cache(self, benchmarker.selector.launch), self.__key(run)
        if not any(hasattr(value, "data_ptr") for value in key):  # which must not be kept alive
            store.note_in_use(cache.subject, functools.partial(self.__table().pop, key, None))
        return Tune(benchmarker, cache, is_retune=run.is_retune)

    def __settle(self, run: Run, result: TuneResult) -> TuneResult:
        """Hand a tune's result to Triton's `run`, or launch it here if that would optimise it."""
        assert run.new_key is not None
        if is_optimized(result.winner):
            run.new_key.settle(result)
            return result
        choice = self.__unoptimized[stock.current_kind(), self.__key(run)] = Choice.of(result.winner, self.fn)
        if not result.was_saved:
            self.pre_hook(stock.ArgumentsByName({**self.nargs, **run.kwargs, **choice.options}), reset_only=True)
        raise _LaunchInstead(choice)

    def __prepare(self, run: Run, new: NewKey) -> None:
        """Settle on the configs that Triton's `run` will ask the times of."""
        selector = new.tune.selector
        new.configs = offers.best_by_model(self, selector, run.kwargs)
        if (untimed := new.tune.choose_during_capture(new.configs)) is not None:
            raise _LaunchInstead(Choice.of(untimed, self.fn))
        warn_of_needless_tunes(selector, offers.key_by_name(self, selector.launch), self.__table())
        if len(new.configs) == 1:  # from 3.8, Triton launches a lone config without a `_bench`
            lone = new.tune.run(new.configs, timed=False)
            new.configs = [lone.winner]
            if self._tritoncompat_options.verifies():
                self.__settle(run, lone)

    def check_disk_cache(self, tuning_key: Key, configs: list[ConfigLike], bench_fn: Callable[[], None]) -> bool:
        """`cache_results` goes through the store of winners, which `prune_configs` has asked, and then Triton's."""
        run = self.__own_run()
        if run is None or (new := run.new_key) is None:
            return bool(super().check_disk_cache(tuning_key, configs, bench_fn))
        timings = [] if new.result else timing.saved_by_triton(self, tuning_key, configs)
        if timings and (adopted := new.tune.adopt(timings)):
            self.__settle(run, adopted)
        if new.result is None or not new.result.was_saved:
            bench_fn()
            return False
        self.cache[tuning_key] = new.result.winner
        self.configs_timings = {config: new.timings[id(config)] for config in new.configs}
        return True

    def _bench(self, /, *args: Any, config: ConfigLike, **kwargs: Any) -> Timing:
        run = self.__own_run()
        new = None if run is None else run.new_key
        if run is None or new is None or not is_one_of(config, new.configs):
            return library_trials.bench(self, Autotuner._bench, self.__warnings, *args, config=config, **kwargs)
        if new.result is None:
            self.__settle(run, new.tune.run(new.configs))
        return new.timings[id(config)]

    def __arguments_of_winner(self, run: Run) -> Arguments:
        winner = self.cache.get(self.__key(run))
        return {**self.nargs, **run.kwargs, **(winner.all_kwargs() if winner else {})}

    def __benchmarker(self, args: Sequence[Any], kwargs: Arguments) -> Benchmarker:
        if not self.__is_interpreted:
            stock.start_up()
        stock.forget_default_timer(self)
        ahead.look_for_kernels()
        launch = offers.launch_spec(self, args, kwargs, specs.live_target(self.fn))
        return Benchmarker(self, args, kwargs, ConfigSelector(launch, self._tritoncompat_options, self.__warnings))

    def __own_run(self) -> Run | None:
        run = current.get()
        return run if run is not None and run.tuner is self else None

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
        self.__dict__.pop("_Tuner__tables", None)

    def __table(self) -> Table:
        tables = self.__tables
        return tables.of(stock.current_kind()) if len(tables.by_kind) > 1 and stock.has_driver() else tables.first

    @property
    def configs(self) -> Sequence[ConfigLike]:
        configs: Sequence[ConfigLike] = self.__dict__["configs"]
        run = current.get()
        if run is not None and run.tuner is self:
            return run.configs or configs
        if self._tritoncompat_shows_torch_stock or not is_read_by_torch():
            return configs
        return traced.configs_for_torch(traced.describe(self, self.__warnings), configs)

    @configs.setter
    def configs(self, configs: Sequence[ConfigLike]) -> None:
        self.__dict__["configs"] = configs

    @property
    def early_config_prune(self) -> Pruner | None:
        """The user's, until torch has read it. torch guards what it has read, so that must stay."""
        pruner: Pruner | None = self.__dict__["early_config_prune"]
        if not self._tritoncompat_shows_torch_stock and is_read_by_torch():
            self.early_config_prune = pruner = traced.pruner_for_torch(traced.describe(self, self.__warnings), pruner)
        return pruner

    @early_config_prune.setter
    def early_config_prune(self, pruner: Pruner | None) -> None:
        self.__dict__["early_config_prune"] = pruner
