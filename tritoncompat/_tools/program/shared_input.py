"""Hand one standard input to several runs of a program."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
from typing import IO


class SharedInput:
    """The command's standard input, of which each run of the program gets all. A terminal cannot be shared."""

    def __init__(self) -> None:
        self.is_piped = sys.stdin is not None and not os.isatty(0)
        self._chunks: list[bytes] = []
        self._reading = threading.Lock()

    def feed(self, pipe: IO[bytes]) -> None:
        """Copy the input from its start into a pipe, in the background, and then close the pipe."""
        threading.Thread(target=self._feed, args=(pipe,), daemon=True).start()

    def _feed(self, pipe: IO[bytes]) -> None:
        position = 0
        with contextlib.suppress(OSError), pipe:
            while chunk := self._chunk(position):
                pipe.write(chunk)
                pipe.flush()
                position += 1

    def _chunk(self, position: int) -> bytes:
        """Return one piece of the input, and read it first if no run has come so far. The last piece is empty."""
        while position == len(self._chunks):
            if self._reading.acquire(timeout=0.05):  # an earlier run's thread may be waiting for input
                try:
                    if position == len(self._chunks):
                        self._chunks.append(os.read(0, 2**16))
                finally:
                    self._reading.release()
        return self._chunks[position]
