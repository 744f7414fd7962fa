"""Run Python, or the command, in a process of its own."""

import os
import socket
import subprocess
import sys
import textwrap
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]


def run(*args, env=None, first_on_path=None, cwd=None, python=sys.executable):
    """`env` adds variables, or removes those set to None."""
    path = [first_on_path, ROOT, os.environ.get("PYTHONPATH")]
    merged = {**os.environ, "PYTHONPATH": os.pathsep.join(str(item) for item in path if item), **(env or {})}
    merged = {name: str(value) for name, value in merged.items() if value is not None}
    return subprocess.run([python, *map(str, args)], env=merged, cwd=cwd, capture_output=True, text=True, timeout=900)


def script(folder, source, *args, **options):
    """Run `source` from a file, as kernels need, and return the words that it printed."""
    path = Path(folder) / "script.py"
    path.write_text(textwrap.dedent(source))
    done = run(path, *args, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.split()


_WITHOUT_RERUNS = """
from tritoncompat._tools.cli import main as cli
from tritoncompat._tools.check import runner
runner._MOST_RERUNS = 0
raise SystemExit(cli.main())
"""


def command(*args, reruns=True, **options):
    """Without `reruns`, `check` saves the runs that find out whether the program catches each failure."""
    done = run(*(("-m", "tritoncompat") if reruns else ("-c", _WITHOUT_RERUNS)), *args, **options)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def is_alive(pid):
    try:
        return ") Z " not in Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return False


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)
