"""`install`: put our tuner in place of Triton's, and rescue plain launches, in code that nobody edits."""

from __future__ import annotations

import contextlib
import os

from tritoncompat._autotune.winners import store
from tritoncompat._host import install as triton_install
from tritoncompat._model import settings
from tritoncompat._model.locks import ForkSafeLock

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
) -> contextlib.AbstractContextManager[None]:
    """Do in this process what `tritoncompat run` does, until `uninstall` or the end of a `with` block.

    It patches Triton. Tuners that exist already are taken over too. A second call replaces the first one's options.
    """
    triton_install.load()
    from tritoncompat._programs import adoption, rescue
    from tritoncompat._triton import patches

    settings.budget(budget)
    given = {"VERIFY": verify, "BUDGET": budget, "BUNDLE": bundle and os.path.abspath(bundle)}
    with _lock, contextlib.ExitStack() as undo:
        uninstall()
        undo.callback(store.follow(None if winners is None else os.path.abspath(winners), frozen=frozen))
        undo.callback(settings.override({name: value for name, value in given.items() if value is not None}))
        patches.tuners(undo, adoption.adopt, adoption.release)
        patches.overflows(undo, rescue.Rescuer().lowered)
        patches.cache_misses(undo)
        supply_block_pointers(undo)
        _undo.push(undo.pop_all())
    return _Installed()


def supply_block_pointers(undo: contextlib.ExitStack) -> None:
    """To a Triton that has none."""
    from tritoncompat._triton import patches
    from tritoncompat._triton.language import block_pointers

    if not block_pointers.ARE_TRITONS:
        from tritoncompat import language

        patches.language(
            undo, {name: getattr(language, name) for name in ("make_block_ptr", "advance", "load", "store")}
        )


def uninstall() -> None:
    """Undo `install`, if it is in force. Tuners keep their winners, and lowered kernels stay lowered."""
    with _lock:
        _undo.close()


class _Installed:
    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        uninstall()
