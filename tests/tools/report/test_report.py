import json
import os
import pty
import re
import subprocess
import sys

import pytest

import tritoncompat as tc
from tests.support import build
from tests.support.processes import ROOT, command

pytestmark = [pytest.mark.once, pytest.mark.slow, pytest.mark.skipif(not build.BUILD, reason="needs Triton")]


@pytest.mark.skipif(tc.current_target() is not None, reason="there is a GPU")
def test_the_bare_command_shows_five_targets_in_80_plain_columns():
    done = command()
    assert (done.returncode, done.stderr) == (0, "")
    rows = [line.split() for line in done.stdout.splitlines()]
    assert ["Features", "sm_80", "sm_90", "sm_100", "gfx942", "gfx950"] in rows
    assert ["fp8.e5m2", "emulated", "native"] in [row[:3] for row in rows]
    assert "232,448" in done.stdout
    assert "num_stages=3" in done.stdout
    assert "\x1b" not in done.stdout
    assert [line for line in done.stdout.splitlines() if len(line) > 80 and not line.startswith("Path")] == []


def test_many_targets_continue_below():
    targets = [word for arch in range(130, 142) for word in ("--target", f"xpu:a{arch}")]
    lines = command(*targets).stdout.splitlines()
    assert sum(line.startswith("Features") for line in lines) > 1
    assert max(len(line) for line in lines if not line.startswith("Path")) <= 80


def test_markdown():
    lines = command("report", "--markdown", "--target", "H100", "--target", "9.0").stdout.splitlines()
    assert lines[lines.index("| Features | sm_90 |") + 1] == "| --- | --- |"
    assert "| dot.bf16 | native |" in lines


def test_explain_shows_the_reason_and_the_evidence():
    output = command("report", "--explain", "dot.tf32", "--target", "sm_90").stdout
    assert re.search(r"sm_90 +native: the ptx has wgmma", output)


def test_json_has_the_settings_but_no_secret():
    variables = {"TRITON_F32_DEFAULT": "ieee", "TRITON_API_TOKEN": "hunter2"}
    report = json.loads(command("--json", "--target", "xpu:pvc", env=variables).stdout)
    assert report["schema_version"] == 1
    assert (report["environment"]["TRITON_F32_DEFAULT"], report["environment"]["TRITON_API_TOKEN"]) == (
        "ieee",
        "(hidden)",
    )
    assert report["knobs"].get("language.fp32_default") == ("ieee" if build.since(3, 4) else None)


def test_no_secret_is_printed():
    secrets = {
        "TRITON_APIKEY": "hunter2",
        "TRITON_REDIS_PASS": "hunter2",
        "TRITON_REMOTE": "redis://me:hunter2@x@host/0?token=hunter2",
        "TRITON_STORE": "host=a password=hunter2",
        "TRITON_HEADER": "Bearer hunter2",
    }
    report = json.loads(command("--json", "--target", "xpu:pvc", env=secrets).stdout)
    assert "hunter2" not in json.dumps(report)
    assert report["environment"]["TRITON_REMOTE"] == "redis://(hidden)@host/0?token=(hidden)"


@pytest.mark.parametrize("flag", [[], ["--markdown"]], ids=["text", "markdown"])
def test_escapes_line_breaks_and_html_stay_text(flag):
    text = command(*flag, "--target", "xpu:pvc", env={"TRITON_NOTE": "\x1b[2J\n#<img>\u202e"}).stdout
    assert ("\\x1b[2J\\n#&lt;img>\\u202e" if flag else "\\x1b[2J\\n#<img>\\u202e") in text


@pytest.mark.parametrize("redirection", [">/dev/full", ">&-"])
@pytest.mark.parametrize("words", ["--target xpu:pvc", "--json --target xpu:pvc", "--version"])
def test_output_that_cannot_be_written(words, redirection):
    line = f"{sys.executable} -m tritoncompat {words} {redirection}"
    done = subprocess.run(
        line, shell=True, capture_output=True, text=True, cwd=ROOT, env=os.environ | {"PYTHONUNBUFFERED": ""}
    )
    assert (done.returncode, "utput" in done.stderr, "Traceback" in done.stderr) == (2, True, False)


def test_progress_shows_on_a_terminal():
    reader, writer = pty.openpty()
    with subprocess.Popen(
        [sys.executable, "-m", "tritoncompat", "--json", "--target", "sm_90"],
        stdout=subprocess.PIPE,
        stderr=writer,
        cwd=ROOT,
        env={**os.environ, "TERM": "xterm"},
    ) as process:
        os.close(writer)
        shown = b""
        while b"Probing Triton" not in shown:
            shown += os.read(reader, 4096)  # raises if the command ends first
        assert "sm_90" in json.load(process.stdout)["targets"]
    os.close(reader)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--target", "sm90x"], "Did you mean sm_90"),
        (["--explain", "tma.devcie"], "Did you mean tma.device"),
        (["--json", "--markdown"], "not allowed with"),
        (["docter"], "invalid choice"),
    ],
)
def test_bad_usage_exits_2(words, message):
    done = command(*words)
    assert (done.returncode, done.stdout, message in done.stderr) == (2, "", True)
