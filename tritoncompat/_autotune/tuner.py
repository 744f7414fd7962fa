"""Our tuner: a subclass of Triton's `Autotuner`.

A key that has a winner, which is the fastest config found for it, is launched from here. A new key goes to Triton's
`run`, which still fills `cache`, `best_config` and `configs_timings`, and calls the listener. The first `_bench` that
it asks for does the whole tune, and the others read the result.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

from tritoncompat._autotune import library_trials, offers, runs, traced
from tritoncompat._autotune.benchmarker import Benchmarker
from tritoncompat._autotune.known_winners import NO_WINNER, KnownWinners
from tritoncompat._autotune.launch_lists import ahead
from tritoncompat._autotune.memory.snapshots import untraced
from tritoncompat._autotune.rebuilding import is_read_by_torch
from tritoncompat._autotune.runs import Bucket, Run, Table, Tables, current
from tritoncompat._autotune.single import Choice, SingleConfig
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
from tritoncompat._triton.tuner.stock import Autotuner, Key, current_kind, only_launches
from tritoncompat._triton.tuner.wrapped_run import RunMethod, WrappedRun

# These hold compiled code, so a copy or a pickle of the tuner starts without them.
_NOT_COPIED = ("_Tuner__single", "_Tuner__unoptimized", "_Tuner__known_winners")


def new_tuner(kernel: Kernel, options: TuningOptions, **arguments: Any) -> Tuner:
    """Make a tuner from the arguments of the newest release's `autotune`."""
    tuner = Tuner(kernel, kernel.arg_names, **stock.constructor_arguments(arguments))
    stock.use_default_hooks(tuner, arguments["pre_hook"], arguments["post_hook"])
    # Older constructors take neither of the next two.
    if stock.IS_POSITIONAL and arguments["do_bench"] is not None:
        tuner.do_bench = arguments["do_bench"]
    if not hasattr(tuner, "cache_results"):
        tuner.cache_results = arguments["cache_results"]
    tuner._tritoncompat_options = options
    stock.hash_ahead_if_in_use()
    return tuner


class _LaunchInstead(BaseException):
    """Leaves Triton's `run` before it has a winner in its table, with the `choice` to launch."""

    def __init__(self, choice: Choice) -> None:
        self.choice = choice


class Tuner(Autotuner):  # type: ignore[misc]
    """The class of `tritoncompat.autotune`'s tuners, and of those that `install` takes over.

    `install` also puts it under a library's own class, so its private names have two underscores or our prefix. Such
    tuners exist already, so there is no constructor, and each piece of state starts when it is first needed.
    """

    __getattribute__ = object.__getattribute__  # `install` gives Triton's class a slower one
    _tritoncompat_shows_torch_stock = False
    """True for a tuner that `install` has taken over, which torch.compile treats just as it would without us."""
    _tritoncompat_options = TuningOptions()
    __single: SingleConfig | None = None
    __wrapped_run: WrappedRun | None = None  # one for all tuners

    @functools.cached_property
    def __warnings(self) -> Warnings:
        return Warnings()

    @functools.cached_property
    def __is_interpreted(self) -> bool:
        return kernels.is_interpreted(self.fn)

    @functools.cached_property
    def __tables(self) -> Tables:
        return Tables(vars(self)["cache"], is_interpreted=self.__is_interpreted)

    @functools.cached_property
    def __known_winners(self) -> KnownWinners:
        return KnownWinners(self)

    @functools.cached_property
    def __unoptimized(self) -> dict[tuple[str, Key], Choice]:
        """The winners with optimisation off, which Triton's `run` cannot launch, by the kind of GPU and the key."""
        return {}

    def __getstate__(self) -> Arguments:
        return {name: value for name, value in vars(self).items() if name not in _NOT_COPIED}

    # Launching. Every launch runs through this section, where each further call of a function can be measured.
    # `kernel[grid]` stays Triton's, whose call of `run` is what Dynamo recognises as a launch.

    def run(self, *args: object, **kwargs: object) -> object:
        run = Run()
        run.tuner = self
        run.args = args
        run.kwargs = kwargs
        token = current.set(run)
        compiled = None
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

    def __run_with_key(self, run: Run) -> object:
        """Launch the winner of the launch's key, and tune the key first if it has none."""
        table = run.table = self.__tables.for_launch()
        try:
            if table and only_launches(Autotuner.run):
                compiled = self.__known_winners.launch(run, table, run.args, run.kwargs)
                if compiled is not NO_WINNER:
                    return compiled
            if self._tritoncompat_options.bucket:
                run.table = Bucket(table, self.__key(run))
            return self.__call_tritons_run(run)
        except _LaunchInstead as instead:
            return self.__launch(instead.choice, run)
        except Exception as error:
            failed = table.get(self.__key(run))
            if run.is_retune or failed is None or not self.__is_ruled_out(failed, error, run):
                raise
        return self.__retune(run, table)

    def __launch(self, choice: Choice, run: Run) -> object:
        """Do what Triton's `run` does once it has a config."""
        config, options, _, kernel = choice
        self.best_config = config
        if config.pre_hook is not None:
            run.nargs = dict(zip(self.arg_names, run.args, strict=False))
            config.pre_hook({**run.nargs, **run.kwargs, **options})
        return (kernel or self.fn).run(*run.args, **run.kwargs, **options)

    def __call_tritons_run(self, run: Run) -> object:
        """Call `Autotuner.run`. If a library has wrapped that, known winners are launched inside its wrapper."""
        method = Autotuner.run
        wrapped = Tuner.__wrapped_run
        if wrapped is None or not wrapped.is_for(method):
            if only_launches(method):
                return method(self, *run.args, **run.kwargs)
            wrapped = Tuner.__wrapped_run = WrappedRun(method, Tuner.__in_place_of)
        return wrapped.call(self, *run.args, **run.kwargs)

    @staticmethod
    def __in_place_of(tritons_run: RunMethod) -> RunMethod:
        """Return what a library's wrapper calls in place of Triton's `run`."""

        def run_inside_wrapper(tuner: Tuner, /, *args: object, **kwargs: object) -> object:
            # The wrapper may have changed the tuner or the arguments, so all is read again.
            run = current.get()
            if run is not None and run.tuner is tuner:
                if run.choice is not None:
                    config, options, fields, _ = run.choice
                    if config.pre_hook is None and config.__dict__ == fields:
                        tuner.best_config = config
                        return tuner.fn.run(*args, **kwargs, **options)
                elif run.table and len(tuner.__dict__["configs"]) > 1:
                    compiled = tuner.__known_winners.launch(run, run.table, args, kwargs)
                    if compiled is not NO_WINNER:
                        return compiled
            return tritons_run(tuner, *args, **kwargs)

        return run_inside_wrapper

    def __run_single(self, given: ConfigLike, run: Run) -> object:
        """Launch a tuner's only config, or what has to take its place."""
        single = self.__single
        choice = None if single is None else single.known(given, run.args, run.kwargs)
        if single is None or choice is None:
            if single is None or not single.is_for(given):
                single = self.__single = SingleConfig(self, given)
            return self.__launch_single(self.__choose_single(single, run), run)
        try:
            return self.__launch_single(choice, run)
        except Exception:
            # These arguments may need more than those that the choice was made for.
            second_choice = self.__choose_single(single, run)
            if second_choice.options == choice.options:
                raise
        return self.__launch_single(second_choice, run)

    @untraced
    def __choose_single(self, single: SingleConfig, run: Run) -> Choice:
        return single.choose(self.__benchmarker(run.args, run.kwargs))

    def __launch_single(self, choice: Choice, run: Run) -> object:
        if choice.kernel is not None or only_launches(Autotuner.run):
            return self.__launch(choice, run)
        run.choice = choice
        return self.__call_tritons_run(run)

    # A winner that has stopped working

    @untraced
    def __is_ruled_out(self, config: ConfigLike, error: Exception, run: Run) -> bool:
        """Say whether a launch failed because this config does not fit or compile for these arguments."""
        if stock.is_config_fault(error):
            return True
        launch = LaunchSpec(self.fn, LaunchArgs.of_run(run.args, run.kwargs), [config], specs.live_target(self.fn))
        (candidate,) = ConfigSelector(launch).assess([config], "cache")
        return candidate.result.status == "failed"

    def __retune(self, run: Run, table: Table) -> object:
        """Tune a key again because something outside it has changed, such as an alignment."""
        run.is_retune = True
        key = self.__key(run)
        earlier_winner = table.pop(key, None)
        try:
            return self.__run_with_key(run)
        finally:
            if earlier_winner is not None:
                table.setdefault(key, earlier_winner)  # if no config launches now, it still serves the other launches

    # What Triton's `run` and `warmup` call for a new key

    def warmup(self, *args: object, **kwargs: object) -> object:
        with runs.tuning_lock(self), runs.inside(self):
            return super().warmup(*args, **kwargs)

    @untraced
    def prune_configs(self, kwargs: Arguments) -> list[ConfigLike]:
        """Begin the tune, and return the configs that Triton is to ask the times of."""
        if offers.pruned_by_library.get() is self:
            return list(super().prune_configs(kwargs))
        run = self.__own_run()
        args = list((self.nargs or {}).values())
        # The caller is `warmup`, a library's own `run`, or Meta's fork when it is about to read every binary.
        if run is None or run.table is None or getattr(self, "ir_config_prune", None):
            selector = self.__benchmarker(stock.as_warmup_arguments(args), kwargs).selector
            selector.may_skip_optimizer = False
            return [each.config for each in selector.compiled(offers.best_by_model(self, selector, kwargs))]
        # Taken here, inside Triton's `run`, our lock comes after any that a library has put around that.
        run.hold(runs.tuning_lock(self))
        key = self.__key(run)
        if key in run.table:  # another thread has tuned it meanwhile
            raise _LaunchInstead(Choice.of(run.table[key], self.fn))
        if self.__unoptimized and (choice := self.__unoptimized.get((current_kind(), key))):
            raise _LaunchInstead(choice)
        if stock.IS_POSITIONAL:
            run.hold(stock.resetting_by_name(self, functools.partial(self.__arguments_of_winner, run)))
        tune = self.__new_tune(run, args, kwargs)
        new = run.new_key = NewKey(tune, list(tune.selector.launch.configs))
        if saved := tune.recall():
            self.__settle(run, saved)
        else:
            self.__choose_configs_to_time(run, new)
        if not timing.calls_bench():  # this Triton will time whatever it gets, so it gets the winner alone
            result = new.result or self.__settle(run, tune.run(new.configs))
            return [result.winner]
        return new.configs

    @untraced
    def check_disk_cache(self, tuning_key: Key, configs: list[ConfigLike], bench_fn: Callable[[], None]) -> bool:
        """Serve `cache_results`. `prune_configs` has asked our saved winners, and this asks Triton's own."""
        run = self.__own_run()
        if run is None or run.new_key is None:
            return bool(super().check_disk_cache(tuning_key, configs, bench_fn))
        new = run.new_key
        timings = [] if new.result else timing.saved_by_triton(self, tuning_key, configs)
        if timings and (adopted := new.tune.adopt(timings)):
            self.__settle(run, adopted)
        if new.result is None or not new.result.was_saved:
            bench_fn()
            return False
        self.cache[tuning_key] = new.result.winner
        self.configs_timings = {config: new.timings[id(config)] for config in new.configs}
        return True

    @untraced
    def _bench(self, /, *args: object, config: ConfigLike, **kwargs: object) -> Timing:
        run = self.__own_run()
        if run is None or run.new_key is None or not is_one_of(config, run.new_key.configs):
            return library_trials.bench(self, Autotuner._bench, self.__warnings, args, config, kwargs)
        new = run.new_key
        if new.result is None:
            self.__settle(run, new.tune.run(new.configs))
        return new.timings[id(config)]

    def __new_tune(self, run: Run, args: Sequence[object], kwargs: Arguments) -> Tune:
        benchmarker = self.__benchmarker(args, kwargs)
        if self.__is_interpreted:
            return Tune(benchmarker, None)
        cache = offers.autotune_cache(self, benchmarker.selector.launch)
        key = self.__key(run)
        if not any(hasattr(value, "data_ptr") for value in key):  # the store would keep such a tensor alive
            store.note_in_use(cache.subject, functools.partial(self.__table().pop, key, None))
        return Tune(benchmarker, cache, is_retune=run.is_retune)

    def __choose_configs_to_time(self, run: Run, new: NewKey) -> None:
        selector = new.tune.selector
        new.configs = offers.best_by_model(self, selector, run.kwargs)
        untimed = new.tune.choose_during_capture(new.configs)
        if untimed is not None:
            raise _LaunchInstead(Choice.of(untimed, self.fn))
        offers.warn_of_needless_tunes(self, selector, self.__table())
        if len(new.configs) == 1:  # from 3.8, Triton launches a lone config without a `_bench`
            lone = new.tune.run(new.configs, timed=False)
            new.configs = [lone.winner]
            if self._tritoncompat_options.verifies() or not is_optimized(lone.winner):
                self.__settle(run, lone)

    def __settle(self, run: Run, result: TuneResult) -> TuneResult:
        """Hand a tune's result to Triton's `run`. A winner with optimisation off is launched by us instead."""
        assert run.new_key is not None
        if is_optimized(result.winner):
            run.new_key.settle(result)
            return result
        choice = Choice.of(result.winner, self.fn)
        self.__unoptimized[current_kind(), self.__key(run)] = choice
        if not result.was_saved:  # as Triton does after timing
            named = {**(run.nargs or {}), **run.kwargs, **choice.options}
            self.pre_hook(stock.hook_arguments(self, run.args, named), reset_only=True)
        raise _LaunchInstead(choice)

    def __arguments_of_winner(self, run: Run) -> Arguments:
        winner = self.cache.get(self.__key(run))
        return {**(run.nargs or {}), **run.kwargs, **(winner.all_kwargs() if winner else {})}

    def __benchmarker(self, args: Sequence[object], kwargs: Arguments) -> Benchmarker:
        if not self.__is_interpreted:
            stock.start_up()
        stock.forget_default_timer(self)
        if ahead.recorder is not None:
            ahead.look_for_kernels()
        selector = offers.selector_for(self, args, kwargs, specs.live_target(self.fn), self.__warnings)
        return Benchmarker(self, args, kwargs, selector)

    def __key(self, run: Run) -> Key:
        return offers.key_of(self, run.args, run.kwargs)

    def __own_run(self) -> Run | None:
        run = current.get()
        return run if run is not None and run.tuner is self else None

    # Those of Triton's attributes whose values depend on who reads them. Outside a call, they are in the instance's
    # dict. Where Triton's `run` is not skipped it reads the first three at each launch, so they spell out `__own_run`.

    @property
    def nargs(self) -> Arguments | None:
        """The positional arguments of this thread's call, by name."""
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
        if run is not None and run.tuner is self and run.table is not None:
            return run.table
        return self.__table()

    @cache.setter
    def cache(self, table: Table) -> None:
        self.__dict__["cache"] = table
        self.__dict__.pop("_Tuner__tables", None)
        run = self.__own_run()
        if run is not None and run.table is not None:  # a library's wrapper of `run` has assigned it
            run.table = self.__tables.for_launch()
            if self._tritoncompat_options.bucket:
                run.table = Bucket(run.table, self.__key(run))

    def __table(self) -> Table:
        tables = self.__tables
        if len(tables.by_kind) > 1 and stock.has_driver():
            return tables.for_launch()
        return tables.first

    @property
    def configs(self) -> Sequence[ConfigLike]:
        """The user's configs. torch.compile gets those that fit the launch that it is tracing."""
        configs: Sequence[ConfigLike] = self.__dict__["configs"]
        run = current.get()
        if run is not None and run.tuner is self:
            return configs if run.choice is None else [run.choice.config]
        if self._tritoncompat_shows_torch_stock or not is_read_by_torch():
            return configs
        return traced.configs_for_torch(traced.describe(self, self.__warnings), configs)

    @configs.setter
    def configs(self, configs: Sequence[ConfigLike]) -> None:
        self.__dict__["configs"] = configs

    if stock.IS_POSITIONAL:

        @property
        def key_idx(self) -> Sequence[int]:
            """The positions of the key's arguments. Triton's `run` gets those at which it finds them in this call."""
            run = self.__own_run()
            is_read_by_triton = sys._getframe(1).f_globals["__name__"] == Autotuner.__module__
            if run is not None and is_read_by_triton:
                return stock.key_positions(self, len(run.args), run.kwargs)
            positions: Sequence[int] = self.__dict__["key_idx"]
            return positions

        @key_idx.setter
        def key_idx(self, positions: Sequence[int]) -> None:
            self.__dict__["key_idx"] = positions

    @property
    def early_config_prune(self) -> Pruner | None:
        """The user's pruner, until torch.compile reads it. Then it is ours for good, since torch guards it."""
        pruner: Pruner | None = self.__dict__["early_config_prune"]
        if not self._tritoncompat_shows_torch_stock and is_read_by_torch():
            pruner = traced.pruner_for_torch(traced.describe(self, self.__warnings), pruner)
            self.early_config_prune = pruner
        return pruner

    @early_config_prune.setter
    def early_config_prune(self, pruner: Pruner | None) -> None:
        self.__dict__["early_config_prune"] = pruner
