"""Use a launch list: record launches to it, and compile its entries before the program gets to them.

A helper process does the compiling, the binding and the calls of the user's heuristics and pruners, so the program
notices none of it. The two meet only in the cache, as two ranks would.
"""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Sequence

from tritoncompat import _ranks
from tritoncompat._autotune import offers
from tritoncompat._autotune.launch_lists import entries, launch_list, names
from tritoncompat._autotune.launch_lists.entries import ListedLaunch
from tritoncompat._autotune.launch_lists.launch_list import Entry
from tritoncompat._autotune.launch_lists.recorder import Recorder
from tritoncompat._autotune.winners import store
from tritoncompat._base import settings
from tritoncompat._base.imports import ImportWatch
from tritoncompat._base.locks import ForkSafeLock
from tritoncompat._base.messages import warn
from tritoncompat._base.processes.background import Helpers
from tritoncompat._base.processes.child import Child
from tritoncompat._base.settings import options_of
from tritoncompat._prune import specs
from tritoncompat._prune.scheduler import Claim
from tritoncompat._prune.selector import ConfigSelector
from tritoncompat._prune.service import service
from tritoncompat._prune.tasks import CompileJob
from tritoncompat._shim.targets import resolve
from tritoncompat._triton import backends, cache, driver, install, knobs
from tritoncompat._triton.launches import LaunchArgs
from tritoncompat._triton.protocols import ConfigLike
from tritoncompat._triton.targets import Target
from tritoncompat._triton.tuner import stock
from tritoncompat.errors import TargetError

recorder: Recorder | None = None
"""The recorder of the launch list that is in use, or None if there is none."""

_lock = ForkSafeLock()
_waiting_lists: list[_WaitingList] = []


def follow(undo: contextlib.ExitStack, path: str) -> Recorder:
    """Record to a launch list, and compile what it holds already, until `undo` is closed."""
    own = Recorder(os.path.abspath(path))
    if own.entries and not settings.may_fork():
        warn(f"The launches of {path} are not compiled ahead, since that needs a fork.", is_advice=True)
    elif own.entries:
        waiting = undo.enter_context(contextlib.closing(_WaitingList(own.entries)))
        _waiting_lists.append(waiting)
        undo.callback(_forget, waiting)
        look_for_kernels()
    undo.callback(_record_with, recorder)
    _record_with(own)
    return own


def _forget(waiting: _WaitingList) -> None:
    if waiting in _waiting_lists:  # a fork has none
        _waiting_lists.remove(waiting)


def _record_with(new: Recorder | None) -> None:
    global recorder
    recorder = new


def follow_variable() -> None:
    """Use the list that TRITONCOMPAT_LAUNCHES names, for good, unless there is one in use."""
    if recorder is None and (path := settings.launches()) is not None:
        follow(contextlib.ExitStack(), path)


def look_for_kernels(imported: str = "") -> None:
    """Start on the entries whose kernels now exist. `imported` names a module whose code has just run."""
    with _lock:
        for waiting in _waiting_lists:
            waiting.start_ready(imported)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_waiting_lists.clear)  # a list is compiled by the process that has read it


class _WaitingList:
    """Hands the entries of one list to helpers, each as soon as the program has defined its kernel."""

    def __init__(self, listed: Sequence[Entry]) -> None:
        self._waiting = list(listed)
        self._for_guessed_gpu: list[Entry] = []
        self._helpers = Helpers()
        self._watch = ImportWatch(set(map(launch_list.module_of, listed)), look_for_kernels)
        stock.hash_ahead()  # once here, and not in each helper

    def close(self) -> None:
        self._watch.stop()
        self._helpers.stop()

    def start_ready(self, imported: str) -> None:
        ready: list[Entry] = []
        waiting: list[Entry] = []
        for entry in self._waiting:
            if _exists(entry, imported):
                ready.append(entry)
            else:
                waiting.append(entry)
        # Asking a driver that the program has not started could fix its choice of GPU, or break its forks.
        device = driver.device() if stock.has_driver() and (ready or self._for_guessed_gpu) else None
        if device is None:
            self._for_guessed_gpu += ready  # the helper takes the first GPU, which may prove wrong
        else:
            ready = self._for_guessed_gpu + ready
            self._for_guessed_gpu = []
        self._waiting = waiting
        if ready:
            self._helpers.start(functools.partial(_compile, ready, device))


def _exists(entry: Entry, imported: str) -> bool:
    """Say whether an entry's kernel is defined. In a module that is still being imported, its helpers may not be."""
    name = launch_list.module_of(entry)
    module = names.find_module(name)
    if module is None:
        return False
    is_being_imported = getattr(vars(module).get("__spec__"), "_initializing", False)
    if is_being_imported and name != imported:
        return False
    try:
        names.find(entry["kernel"])
    except names.Stale:
        return False
    return True


def _compile(listed: Sequence[Entry], device: driver.Device | None) -> None:
    """In a helper: compile all that the entries need. One that fails is met again by its launch."""
    device = device or _first_device()
    if device is None:
        return
    _ranks.leave()
    service.in_background = True
    driver.assume(device)
    target = resolve(None)
    backends.simulate(target)
    plans = []
    jobs = []
    for entry in listed:
        claim = Claim(cache.key("ahead", launch_list.FORMAT.order(entry), device.kind))
        if not claim.take():  # another rank has it
            continue
        with contextlib.suppress(Exception):
            selector, configs = _plan(entries.read(entry), target)
            planned = selector.plan(configs, "cache", shares_code=len(configs))
            jobs += [job for job in planned if isinstance(job, CompileJob)]
            plans.append((selector, configs))
    service.compile(jobs)  # in one batch, which fills the cores
    for selector, configs in plans:
        with contextlib.suppress(Exception):
            selector.compiled(configs, shares_code=True)  # for those that need fewer stages


def _plan(launch: ListedLaunch, target: Target) -> tuple[ConfigSelector, Sequence[ConfigLike]]:
    """Return the selector of a launch, and the configs that it will ask for."""
    tuner = launch.kernel
    arguments = LaunchArgs.of_run(launch.args, launch.kwargs)
    if not isinstance(tuner, stock.Autotuner):
        spec = specs.plain(launch.kernel, arguments, target)
        return ConfigSelector(spec), spec.configs
    tuner.nargs = dict(zip(tuner.arg_names, launch.args, strict=False))
    try:
        selector = offers.selector_for(tuner, launch.args, launch.kwargs, target)
    except Exception:  # its pruner needs a tensor's data, or a GPU
        unpruned = specs.with_configs(tuner.fn, arguments, vars(tuner)["configs"], target)
        selector = ConfigSelector(unpruned, options_of(tuner))
    if saved := offers.autotune_cache(tuner, selector.launch).find():
        return selector, [saved.config]
    configs = offers.best_by_model(tuner, selector, launch.kwargs)
    is_untimed = store.is_frozen() or selector.options.seconds() == 0
    return selector, configs[:1] if is_untimed else configs


def _first_device() -> driver.Device | None:
    """In a helper: ask the driver, or have a new process ask where the program has opened it before the fork."""
    with contextlib.suppress(TargetError):
        return driver.device()
    with Child(knobs.child_environment(), {"triton": str(install.locate().path)}) as child:
        fields = child.call("tritoncompat._triton.driver:first_device").value
    return None if fields is None else driver.Device(*fields)
