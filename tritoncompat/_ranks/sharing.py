"""Agree with the other ranks on the value of a topic, or on who works it out.

No collective is used, since ranks reach a kernel at different times, or never. The first value for a topic stands.
"""

from __future__ import annotations

import importlib
import os
import queue
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from tritoncompat._base.messages import summary, warn
from tritoncompat._ranks import stores

T = TypeVar("T")

_POLL_SECONDS = 0.01


class Job:
    """The other ranks. If their store fails or hangs, this warns once and from then on answers as if it were alone."""

    def __init__(self) -> None:
        self._is_lost = False

    def get(self, topic: str) -> str | None:
        """Return the value of a topic, if a rank has given it one."""
        # Where the key is missing, `compare_set` returns the expected value and sets nothing. `get` would block.
        value = self._compare_set(topic, "?", "?")
        return None if value == "?" else value

    def agree(self, topic: str, proposal: str) -> str:
        """Return the value of a topic, which becomes `proposal` if it has none."""
        return self._compare_set(topic, "", proposal) or proposal

    def once(self, topic: str, work: Callable[[], str], seconds: float) -> str:
        """Return the result of `work` from the first rank to arrive. After `seconds` of waiting, do it here."""
        token = os.urandom(8).hex()
        deadline = time.monotonic() + seconds
        if self.agree(f"{topic}/leader", token) == token:
            try:
                return self.agree(topic, work())
            finally:
                self.agree(f"{topic}/over", token)
        while time.monotonic() < deadline and not self._is_lost and self.get(f"{topic}/over") is None:
            time.sleep(_POLL_SECONDS)
        return self.get(topic) or self.agree(topic, work())

    def _compare_set(self, topic: str, expected: str, desired: str) -> str | None:
        """Give a topic the `desired` value if it has the `expected`. Return its value, or None without a store."""
        if self._is_lost:
            return None
        try:
            importlib.import_module("torch.distributed")  # this may be slow, and must not count against the store
            return _in_time(lambda: stores.current().compare_set(stores.key_of(topic), expected, desired).decode())
        except Exception as error:
            self._is_lost = True
            warn(f"The other ranks cannot be reached ({summary(error)}), so this one may choose other winners.")
            return None


def _in_time(call: Callable[[], T]) -> T:
    """Return what `call` does, or raise if it hangs, as it does while the rank that hosts the store is stopped."""
    ended: queue.SimpleQueue[T | Exception] = queue.SimpleQueue()

    def work() -> None:
        try:
            ended.put(call())
        except Exception as error:
            ended.put(error)

    threading.Thread(target=work, name="tritoncompat", daemon=True).start()
    try:
        result = ended.get(timeout=stores.SECONDS_TO_ANSWER)
    except queue.Empty:
        raise TimeoutError(f"their store has not answered in {stores.SECONDS_TO_ANSWER:g} s") from None
    if isinstance(result, Exception):
        raise result
    return result
