"""What differs on Windows and in Triton's fork for Ascend, neither of which can be installed here."""

import json
import subprocess

import pytest

from tests.support import build
from tests.support.processes import command, script
from tritoncompat._base.messages import summary

pytestmark = [pytest.mark.once, pytest.mark.skipif(not build.BUILD, reason="needs Triton")]

# What Python's documentation marks as only for Unix. Python's own modules are loaded first, since they go by os.name.
WITHOUT_UNIX = """
import asyncio, multiprocessing.connection, os, shutil, signal, subprocess, sys, tempfile, uuid
subprocess.Popen.kill = subprocess.Popen.terminate  # as on Windows
sys.modules.update(dict.fromkeys(["fcntl", "resource", "pwd", "grp", "termios"]))
for name in '''fork register_at_fork killpg setpgid setsid getuid geteuid chown statvfs ST_NOEXEC waitid pread
    sched_getaffinity mkfifo O_NONBLOCK'''.split():
    delattr(os, name)
for name in "SIGKILL SIGHUP SIGQUIT SIGCHLD SIGTRAP SIGALRM SIGUSR1".split():
    delattr(signal, name)
"""


@pytest.mark.slow
def test_probes_scan_and_doctor_need_nothing_of_unix(tmp_path, cold):
    (site := tmp_path / "site").mkdir()
    (site / "sitecustomize.py").write_text(WITHOUT_UNIX)
    options = {"first_on_path": site, "env": cold | {"TORCHINDUCTOR_CACHE_DIR": tmp_path}}
    probe = "import tritoncompat as tc\nprint(tc.supports('dot.fp16', 'sm_80'))"
    assert script(tmp_path, probe, **options) == ["True"]
    (code := tmp_path / "code.py").write_text("import triton.language as tl\ntl.math.tanh")
    assert json.loads(command("scan", "--fix", "--json", code, **options).stdout)["fixed"] == 1
    # torch's build for Linux needs Unix.
    (site / "sitecustomize.py").write_text(WITHOUT_UNIX + "sys.modules['torch'] = None")
    checks = json.loads(command("doctor", "--json", "--target", "sm_80", **options).stdout)["checks"]
    assert [check for check in checks if check["level"] == "fault"] == []
    assert "A kernel compiles for sm_80." in [check["message"] for check in checks]
    refused = command("check", "--", code, **options)
    assert (refused.returncode, "needs Linux" in refused.stderr) == (2, True)


def test_ascends_error_is_a_compile_error_with_its_cause_in_the_summary():
    from triton.compiler.errors import CompilationError
    from triton.errors import TritonError
    from triton.runtime.errors import InterpreterError

    from tritoncompat._triton.tuner.stock import is_config_fault

    kind = type("MLIRCompilationError", (TritonError,), {"__module__": "triton.compiler.errors"})
    rule = "///------------------[ERROR][Triton][{}]------------------\n"
    text = "[ConvertLinalgRToBinary] encounters error:\nerror: strides must not be zero\nStack dump:\n"
    error = kind(f"\n{rule.format('BEG')}{text}{rule.format('END')}")
    error.__cause__ = subprocess.CalledProcessError(1, "bishengir-compile")
    assert summary(error) == "MLIRCompilationError: error: strides must not be zero"
    errors = (error, CompilationError(None, None), InterpreterError("x"), ValueError())
    assert list(map(is_config_fault, errors)) == [True, True, False, False]
