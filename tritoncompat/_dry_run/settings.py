"""In a child of `check` or `warm`: have torch and Triton, once the program imports them, see the pretended GPU."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from types import FrameType, TracebackType
from typing import Any

from tritoncompat._dry_run import records
from tritoncompat._model.cards import Card
from tritoncompat._model.targets import Target
from tritoncompat.errors import summary

_NOT_THE_USERS = ("triton", "tritoncompat", "torch", "runpy", "importlib", "_pytest", "pluggy", "threading")


@dataclass(frozen=True)
class DryRunSettings:
    """The GPU to pretend, and the folder to report to. With `bundles`, kernels go into Triton's cache."""

    target: Target
    card: Card
    shared_memory: int
    folder: str
    bundles: bool

    @staticmethod
    def from_json(data: Mapping[str, Any]) -> DryRunSettings:
        return DryRunSettings(**{**data, "target": Target(**data["target"]), "card": Card(**data["card"])})

    @property
    def records(self) -> str:
        return os.path.join(self.folder, "records")

    @property
    def lock(self) -> str:
        return os.path.join(self.folder, "lock")


orders: DryRunSettings | None = None


def start(data: Mapping[str, Any], after_import: Callable[[str, Callable[[], None]], None]) -> None:
    global orders
    orders = DryRunSettings.from_json(data)
    after_import("torch", functools.partial(_pretend_in_torch, orders))
    after_import("triton", functools.partial(_pretend_in_triton, orders))
    show, show_in_thread = sys.excepthook, threading.excepthook

    def on_error(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        note_stop(error)
        show(kind, error, trace)

    def on_error_in_thread(failure: threading.ExceptHookArgs) -> None:
        if isinstance(failure.exc_value, Exception):
            note_stop(failure.exc_value)
        show_in_thread(failure)

    sys.excepthook, threading.excepthook = on_error, on_error_in_thread


def _pretend_in_torch(orders: DryRunSettings) -> None:
    from tritoncompat._torch.simulated import cuda

    cuda.pretend(orders.target, orders.card, orders.shared_memory)


def _pretend_in_triton(orders: DryRunSettings) -> None:
    from tritoncompat._autotune.tuner import Tuner
    from tritoncompat._dry_run.observer import Observer
    from tritoncompat._programs.takeover import supply_block_pointers
    from tritoncompat._triton import patches
    from tritoncompat._triton import simulated as pretend

    pretend.watch(pretend.Driver(orders.target, orders.card, orders.shared_memory), Observer(orders), [Tuner])
    if orders.bundles:
        patches.forgive_stale_keys()
        supply_block_pointers(contextlib.ExitStack())


def note_stop(error: BaseException) -> None:
    if orders is not None:
        places = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
        frames = traceback.walk_tb(error.__traceback__)
        own = [place for place, (frame, _) in zip(places, frames, strict=True) if _is_users(frame)]
        at = "{}:{}".format(*(own or places)[-1]) if places else ""
        records.write(orders.records, records.Stopped(summary(error), at))


def users_frames(innermost: FrameType) -> Iterator[FrameType]:
    return (frame for frame, _ in traceback.walk_stack(innermost) if _is_users(frame))


def _is_users(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] not in _NOT_THE_USERS
