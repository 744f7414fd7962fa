"""The one message at the end of a `run`, which names the polyfills that the program's processes have used.

The first process gives it. The others add their uses to a file, which exists only once one of them has any.
"""

from __future__ import annotations

import atexit
import contextlib
import os
import sys

from tritoncompat._install.polyfills import usage
from tritoncompat._install.polyfills.usage import Use

OPTION = "summary"


def option() -> tuple[int, str]:
    """Return what `collect` needs: this process, which becomes the program, and a name for the file."""
    import secrets
    import tempfile

    return os.getpid(), os.path.join(tempfile.gettempdir(), f"tritoncompat-polyfills-{secrets.token_hex(16)}")


def collect(first_process: int, path: str) -> None:
    """In each of the program's processes, at its start. A fork inherits this, so both steps ask who they are."""

    def pass_on(use: Use) -> None:
        from tritoncompat._base.processes.forked import in_worker

        # What our own workers compile, their parent notes when it loads it.
        if os.getpid() != first_process and not in_worker():
            _append(use, first_process, path)

    def report() -> None:
        if os.getpid() != first_process:
            return
        packages = usage.uses()
        for use in _take(path):
            packages.setdefault(use.polyfill, set()).add(use.package)
        if packages and sys.stderr is not None:
            with contextlib.suppress(OSError, ValueError):  # the program may have closed the stream
                print(message(packages), file=sys.stderr)

    usage.listen(pass_on)
    atexit.register(report)


def message(packages: dict[str, set[str]]) -> str:
    """Return the line for the packages that have used each polyfill."""
    parts = [f"{polyfill} ({', '.join(sorted(packages[polyfill]))})" for polyfill in sorted(packages)]
    return f"tritoncompat: polyfills used on this Triton: {'; '.join(parts)}."


def _append(use: Use, first_process: int, path: str) -> None:
    # The summary is no reason to stop a program, and once the first process has gone, nobody would remove the file.
    with contextlib.suppress(OSError):
        os.kill(first_process, 0)
        descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW, 0o600)
        with open(descriptor, "w", encoding="utf-8") as file:
            file.write(f"{use.polyfill} {use.package}\n")


def _take(path: str) -> list[Use]:
    try:
        with open(path, encoding="utf-8") as file:
            lines = file.read().splitlines()
        os.remove(path)
    except OSError:
        return []
    return [Use(*line.split(" ", 1)) for line in lines if " " in line]
