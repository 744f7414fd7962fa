"""`check` and `warm` share their input between runs, and leave no process and no folder of their own behind."""

import os
import signal
import subprocess
import sys

import pytest

from tests.support import build, programs
from tests.support.processes import ROOT, is_alive, wait_until
from tests.support.programs import CUDA, HEAD, OVERFLOWS

pytestmark = [pytest.mark.once, pytest.mark.slow, pytest.mark.skipif(not build.BUILD, reason="needs Triton")]

FINE = "fill[(1,)](a, 5, B=8)\n"


def test_each_run_reads_all_of_the_piped_input(tmp_path):
    path = programs.write(tmp_path, HEAD, CUDA, "assert sys.stdin.read() == 'x' * 200_000\n", FINE)
    words = ["-m", "tritoncompat", "check", "--target", "sm_86", "--target", "gfx942", "--", path]
    done = subprocess.run(
        [sys.executable, *words], input="x" * 200_000, env=with_tests(), text=True, capture_output=True
    )
    assert done.returncode == 0, done.stdout


def with_tests(**more):
    return {**os.environ, "PYTHONPATH": str(ROOT), **more}


ENDLESS = """
    import os, pathlib, subprocess, time
    child = subprocess.Popen(["sleep", "600"], start_new_session=True)
    pathlib.Path(__file__).with_name("out").joinpath("pids").write_text(f"{os.getpid()} {child.pid}")
    while True:
        time.sleep(1)
"""


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL, "timeout"], ids=str)
def test_an_endless_program_gives_the_findings_so_far_and_leaves_nothing(tmp_path, ending):
    (temporary := tmp_path / "temporary").mkdir()
    path, pids = programs.write(tmp_path, HEAD, CUDA, OVERFLOWS, ENDLESS), tmp_path / "out/pids"
    timeout = ["--timeout", "20"] if ending == "timeout" else []
    words = [
        sys.executable,
        "-m",
        "tritoncompat",
        "check",
        "--target",
        "sm_86",
        *timeout,
        "--writable",
        pids.parent,
        "--",
        path,
    ]
    default = lambda: [signal.signal(number, signal.SIG_DFL) for number in (signal.SIGINT, signal.SIGHUP)]  # noqa: E731
    with subprocess.Popen(words, env=with_tests(TMPDIR=temporary), stdout=subprocess.PIPE, preexec_fn=default) as check:
        wait_until(lambda: pids.exists() and pids.read_text())
        if not timeout:
            check.send_signal(ending)
        text = check.communicate(timeout=60)[0].decode()

    def is_clear():
        left = [each for each in temporary.iterdir() if not each.name.startswith(f"tritoncompat-{os.getuid()}-")]
        return not left and not any(map(is_alive, pids.read_text().split()))

    if ending == signal.SIGKILL:
        wait_until(is_clear)
    else:
        assert (check.returncode, is_clear()) == (1 if timeout else 128 + ending, True)
        assert ("needs 131,072 bytes" in text, "The program stopped early" in text) == (True, True), text
