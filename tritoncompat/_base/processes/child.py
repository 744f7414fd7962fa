"""Call functions in a new Python process, which may crash or hang without harm to this one."""

from __future__ import annotations

import contextlib
import json
import os
import queue
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import IO, Any, Literal

from tritoncompat._base import settings
from tritoncompat._base.processes.serve import MARK

PACKAGE = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))

# A plain subprocess: multiprocessing would run the user's __main__ again, and refuses to start from a daemonic worker.
# The finder pins packages to the parent's copies, which its sys.path may no longer lead to.
_BOOT = """
import sys
count = int(sys.argv[1])
pins = dict(pin.split("=", 1) for pin in sys.argv[2 : 2 + count])
sys.path[:] = sys.argv[2 + count :]
from importlib.machinery import PathFinder
class Pinned:
    @staticmethod
    def find_spec(name, path=None, target=None):
        return PathFinder.find_spec(name, [pins[name]]) if name in pins else None
sys.meta_path.insert(0, Pinned)
from tritoncompat._base.processes.serve import main
main()
"""
_SECONDS_TO_END = 2.0
_CRASHES = {getattr(signal, name, None) for name in ("SIGABRT", "SIGSEGV", "SIGILL", "SIGFPE", "SIGTRAP")}


@dataclass(frozen=True)
class Outcome:
    """How a call ended. "interrupted" (a time-out, a kill, no child) says nothing about the code that was called.

    `status` is the exit status of a child that died, as `subprocess` gives it.
    """

    kind: Literal["returned", "raised", "crashed", "interrupted"]
    value: Any = None
    problem: str = ""
    output: str = ""
    status: int | None = None


class Child:
    """A process that starts at the first call, and again at the first call after it died.

    `packages` has the folder of each package that it must load from just there.
    """

    def __init__(
        self, environment: Mapping[str, str], packages: Mapping[str, str], *, first_on_path: Sequence[str] = ()
    ) -> None:
        self._environment = {**environment, "PYTHONIOENCODING": "utf-8"}
        pins = [f"{name}={os.path.dirname(path)}" for name, path in {**packages, "tritoncompat": PACKAGE}.items()]
        paths = [path for path in (*first_on_path, *sys.path) if isinstance(path, str)]
        self._command = [sys.executable or "", "-c", _BOOT, str(len(pins)), *pins, *paths]
        self._process: subprocess.Popen[bytes] | None = None
        self._is_busy = False

    def __enter__(self) -> Child:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def setting(self) -> object:
        """A value that is equal for children that start alike."""
        return self._command, self._environment

    @property
    def is_alive(self) -> bool:
        if self._process is not None and self._process.poll() is not None:
            self.stop()
        return self._process is not None

    def call(self, function: str, *args: object) -> Outcome:
        """Call "module:function" with JSON arguments."""
        limit = settings.probe_timeout()
        try:
            process = self._process or self._start()
        except (OSError, RuntimeError) as error:
            self.stop()
            return Outcome("interrupted", problem=f"no child process could be started ({error})")
        assert process.stdin is not None
        self._is_busy = True
        with contextlib.suppress(OSError):  # it is dead, and the loop below finds out why
            process.stdin.write(json.dumps([function, args]).encode() + b"\n")
        deadline = time.monotonic() + limit
        printed: deque[str] = deque(maxlen=2000)
        while time.monotonic() < deadline:
            try:
                line = self._lines.get(timeout=min(0.5, limit))
            except queue.Empty:
                if process.poll() is None:
                    continue
                line = None  # a fork of this process holds the pipe open
            if line is None:
                return self._died(process, "".join(printed))
            if not line.startswith(MARK):
                printed.append(line)
                continue
            self._is_busy = False
            reply = json.loads(line.removeprefix(MARK))
            kind: Literal["returned", "raised"] = "raised" if "error" in reply else "returned"
            return Outcome(kind, reply.get("value"), reply.get("error", ""), "".join(printed))
        self.stop()
        problem = f"it timed out after {limit:g} s; TRITONCOMPAT_PROBE_TIMEOUT allows more"
        return Outcome("interrupted", problem=problem, output="".join(printed))

    def stop(self) -> None:
        """End the process, if it runs."""
        process = self._process
        self._process = None
        if process is None:
            return
        assert process.stdin is not None
        if not self._is_busy:  # a program that reaps its children takes a kill for a failure
            with contextlib.suppress(OSError, subprocess.TimeoutExpired):
                process.stdin.write(b"\n")
                process.wait(_SECONDS_TO_END)
        if process.poll() is None and hasattr(os, "killpg"):
            with contextlib.suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)  # with any ptxas that it started
        process.kill()
        process.wait()
        process.stdin.close()

    def _start(self) -> subprocess.Popen[bytes]:
        self._process = subprocess.Popen(
            self._command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=self._environment,
            bufsize=0,
            start_new_session=True,
        )
        self._lines: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        threading.Thread(target=_pump, args=(self._process.stdout, self._lines), daemon=True).start()
        return self._process

    def _died(self, process: subprocess.Popen[bytes], output: str) -> Outcome:
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(5)
        self.stop()
        code = process.returncode
        how = describe_ending(code)
        # LLVM reports some fatal errors with exit(1). Any other ending came from outside, such as the OOM killer.
        if -code in _CRASHES or (code == 1 and "LLVM ERROR" in output):
            return Outcome("crashed", problem=f"the process crashed ({how})", output=output, status=code)
        return Outcome("interrupted", problem=f"the child process ended early ({how})", output=output, status=code)


def describe_ending(status: int | None) -> str:
    """Put an exit status, as `subprocess` gives it, into words."""
    if status is None:
        return "no exit status"
    if status < 0:
        return signal.strsignal(-status) or f"signal {-status}"
    return f"exit status {status}"


def _pump(stream: IO[bytes], lines: queue.SimpleQueue[str | None]) -> None:
    """Put each line of a stream in a queue, and None at its end. Unlike a pipe, a queue can time out on Windows."""
    with stream, open(stream.fileno(), encoding="utf-8", errors="replace", closefd=False) as text:
        for line in text:
            lines.put(line)
    lines.put(None)
