"""`install`: give code that nobody edits our tuner, the polyfills, and the rescue of plain launches."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Sequence

from tritoncompat import _ranks
from tritoncompat._autotune.launch_lists import launch_list
from tritoncompat._autotune.winners import store
from tritoncompat._base import settings
from tritoncompat._base.imports import ImportWatch
from tritoncompat._base.locks import ForkSafeLock
from tritoncompat._base.messages import warnings_never_raise
from tritoncompat._install import inductor
from tritoncompat._triton import install as triton_install
from tritoncompat._triton.protocols import Arguments, Kernel
from tritoncompat.errors import InputError

Path = str | os.PathLike[str]

_lock = ForkSafeLock()
_undo = contextlib.ExitStack()


def install(
    *,
    verify: bool | None = None,
    budget: float | None = None,
    winners: Path | None = None,
    frozen: bool = False,
    bundle: Path | None = None,
    launches: Path | None = None,
    polyfills: bool = True,
) -> contextlib.AbstractContextManager[None]:
    """Do in this process what `tritoncompat run` does, until `uninstall` or the end of a `with` block.

    It patches Triton. Tuners that exist already are taken over too. A second call replaces the first one's options.
    With `polyfills=False`, code for another Triton release fails as it does on stock.
    """
    triton_install.load()
    from tritoncompat._install import patches, recompiles
    from tritoncompat._install.plain_launches import PlainLaunches

    # All input is checked first, so that an error leaves an earlier call in force.
    settings.budget(budget)
    winners = _absolute_path("winners", winners)
    if winners is not None:
        store.check(winners, frozen=frozen)
    launches = _absolute_path("launches", launches) or settings.launches()
    if launches is not None:
        launch_list.at(launches).read()
    overrides = {"VERIFY": verify, "BUDGET": budget, "BUNDLE": bundle and os.path.abspath(bundle)}

    # If a step fails, `undo` takes back the earlier ones. Otherwise `uninstall` inherits them.
    with _lock, contextlib.ExitStack() as undo:
        uninstall()
        undo.callback(store.follow(winners, frozen=frozen))
        undo.callback(settings.override({name: value for name, value in overrides.items() if value is not None}))
        undo.enter_context(_ranks.joined())
        take_over_code(undo, polyfills=polyfills)
        plain_launches = PlainLaunches()
        patches.compiles(undo, recompiles.warning_of_sizes(plain_launches.compile))
        can_watch_loading = patches.overflows(undo, plain_launches.replacement)
        plain_launches.rescues_at_once = not can_watch_loading
        patches.default_timer(undo)
        patches.cache_misses(undo)
        _follow_inductor(undo)
        if launches is not None:
            _follow_launches(undo, launches)
        _undo.push(undo.pop_all())
    return _Installed()


def uninstall() -> None:
    """Undo `install`, if it is in force.

    A kernel that needed a polyfill fails again. Tuners keep their winners, and rescued kernels their stages.
    """
    with _lock:
        _undo.close()


def take_over_code(undo: contextlib.ExitStack, *, polyfills: bool = True) -> None:
    """Make the changes that decide a program's kernels: our tuner, whole cache keys, and the polyfills.

    `warm` and `check --as-run` make just these, since they launch nothing.
    """
    from tritoncompat._install import adoption, patches

    undo.enter_context(warnings_never_raise())
    patches.kernel_keys(undo)
    tuners = undo.enter_context(contextlib.closing(adoption.Adoption()))
    patches.tuners(undo, tuners.adopt)
    if polyfills:  # last, since some of them wrap the patches above
        _switch_polyfills_on(undo)


def _switch_polyfills_on(undo: contextlib.ExitStack) -> None:
    """On a Triton that the engine does not fit, none of it stays, and the rest of `install` works."""
    from tritoncompat._install.polyfills.entry import unless_broken

    with unless_broken("Every polyfill"), contextlib.ExitStack() as patched:
        from tritoncompat._install.polyfills import engine

        engine.switch_on(patched)
        undo.push(patched.pop_all())


def _follow_inductor(undo: contextlib.ExitStack) -> None:
    """Patch Inductor's tuning and templates, now or as soon as the program imports it."""
    patched = undo.enter_context(contextlib.ExitStack())  # `undo` is emptied before the import may come

    def take_over() -> None:
        from tritoncompat._install.inductor import compiled_regions, compiled_tunes

        compiled_tunes.protect(patched)
        compiled_regions.take_over(patched)

    if inductor.COMPILER in sys.modules:
        take_over()
    else:
        undo.callback(ImportWatch([inductor.COMPILER], lambda name: take_over()).stop)


def _follow_launches(undo: contextlib.ExitStack, path: str) -> None:
    """Compile the launch list at this path ahead, and add the program's new launches to it."""
    from tritoncompat._autotune import runs
    from tritoncompat._autotune.launch_lists import ahead
    from tritoncompat._install import patches

    recorder = ahead.follow(undo, path)

    def launched(function: Kernel, compiled: object, args: Sequence[object], kwargs: Arguments) -> None:
        if not runs.is_under_tuner(function):  # a tuner records its own launches
            recorder.launched(function, compiled, args, kwargs)

    patches.launches(undo, launched)


def _absolute_path(argument: str, path: Path | None) -> str | None:
    if path is not None and not os.fspath(path):
        raise InputError(f"{argument} is empty. Name a file, or leave it out.")
    return None if path is None else os.path.abspath(path)


class _Installed:
    """What `install` returns, so that it can head a `with` block."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        uninstall()
