"""Which GPU a program names. A process of a dry run has only one, on which all of its tensors seem to lie."""

from __future__ import annotations

import os

from tritoncompat._tools.check.fake_gpu import marks

_has_selected_own = False
_has_named_own = False


def current() -> int:
    """Return the index of this process's GPU, which under torchrun is its local rank."""
    return int(os.environ.get("LOCAL_RANK", "0"))


def is_gpu(device: object) -> bool:
    """Say whether a `device` argument names a GPU, by its index or its name."""
    return type(device) is int or str(device).startswith("cuda")


def note_named(device: object) -> None:
    """Note that the program puts a tensor on a device. On another GPU than its own, a launch could not reach it."""
    global _has_named_own
    index = _index(device)
    if index == current():
        _has_named_own = True
    elif index is not None:
        marks.note("device", f"cuda:{index}")


def select(device: object) -> int:
    """Stand for `set_device`, and return the device that was current."""
    global _has_selected_own
    if _index(device) == current():
        _has_selected_own = True
    else:
        note_named(device)
    return current()


def note_launch() -> None:
    """Note a launch on a GPU that the program has never selected.

    A real process starts with cuda:0 as its current device, whatever its rank, and Triton launches there.
    """
    if current() and _has_named_own and not _has_selected_own:
        marks.note("device", f"cuda:{current()}, with no call of torch.cuda.set_device")


def _index(device: object) -> int | None:
    if type(device) is int:
        return device if device >= 0 else None
    kind, _, index = str(device).partition(":")
    return int(index) if kind == "cuda" and index.isdecimal() else None
