"""One filter hides secrets in all that a command prints or writes for others to read."""

import json
import sys
from dataclasses import replace

import pytest

from tests.support import build, programs
from tests.support.processes import command
from tritoncompat._base import messages, secrets

pytestmark = pytest.mark.once
needs_triton = pytest.mark.skipif(not build.BUILD, reason="needs Triton")


@pytest.mark.parametrize(
    "text",
    [
        "OSError: cannot reach postgres://me:hunter2@db/main",
        "GET /file?id=1&X-Amz-Signature=hunter2&page=2",
        "worker.py --api-key=hunter2 --fast",
        "worker.py --hf_token hunter2 --fast",
        "Command '['serve', '--password', 'hunter2']' returned 1",
        "login(password='correct horse hunter2')",
        '{"client_secret": "hunter2"}',
        "{'Authorization': 'Basic hunter2'}",
        "Authorization: Token hunter2",
        "x-api-key: hunter2",
        "the token hf_hunter2" + "a" * 27 + " has expired",
    ],
)
def test_a_secret_is_found_by_what_stands_around_it(text):
    hidden = secrets.hide(text, known=())
    assert ("hunter2" in hidden, hidden[:4], secrets.hide(hidden, known=())) == (False, text[:4], hidden)


@pytest.mark.parametrize(
    "text",
    [
        "generate(max_new_tokens=128, return_tokens=True)",
        "triton.autotune(configs, key=['M', 'N'])",
        "KeyError: 'BLOCK'",
        "assert key==other",
        "train.py --no-auth --steps 3",
        "https://example.org/a/b?page=2",
    ],
)
def test_ordinary_text_is_left(text):
    assert secrets.hide(text, known=()) == text


def test_values_are_hidden_wherever_they_stand_but_common_words_and_paths_are_not(monkeypatch, tmp_path):
    harmless = {"PWD": "/no/such/project", "SSH_AUTH_SOCK": str(tmp_path), "TOKENIZERS_PARALLELISM": "disabled"}
    harmless |= {"GIT_AUTHOR_NAME": "attention", "MAX_TOKENS": "131072"}
    hidden = {"HF_TOKEN": "first-value", "PROXY": "http://me:second-value@host", "TLS_KEY": "third-value\nfourth-value"}
    for name, value in (harmless | hidden).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(sys, "argv", ["tritoncompat", "check", "--", "train.py", "--wandb-key", "fifth-value"])
    data = {"output": ["first-value second-value", "fourth-value fifth-value"], "error": " ".join(harmless.values())}
    data["arguments"] = "KEY=*float16 n_tokens=int%16"
    assert secrets.hide_in(data) == data | {"output": ["(hidden) (hidden)"] * 2}


LEAKING = """
    import os, subprocess, sys
    os.environ["WANDB_API_KEY"] = "hunter2-" + "from-a-file"
    subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)", "--api-key=hunter2-of-a-child"])
    print(os.environ["HF_TOKEN"], os.environ["WANDB_API_KEY"], flush=True)
    raise OSError("cannot reach https://me:" + "hunter" + "2@host/data")
"""


@needs_triton
@pytest.mark.slow
def test_check_shows_no_secret_of_the_program_or_of_its_children(tmp_path):
    _, data = programs.check(programs.write(tmp_path, LEAKING), env={"HF_TOKEN": "hunter2-of-the-user"})
    column = data["targets"]["sm_86"]
    assert "hunter2" not in json.dumps(data)
    assert column["stopped"][0]["error"] == "OSError: cannot reach https://(hidden)@host/data"
    assert column["output"].startswith("(hidden) (hidden)\n")
    assert column["not_seen"][0]["what"].endswith("--api-key=(hidden)")


def test_an_error_of_the_command_shows_none():
    done = command("compare", "--triton", "https://me:hunter2@host/x.whl", "--", "-m", "train")
    assert (done.returncode, "https://(hidden)@host/x.whl" in done.stderr) == (2, True)


@needs_triton
def test_a_script_has_only_the_variables_that_triton_reads(tmp_path):
    from tritoncompat._tools.cases import cases
    from tritoncompat._tools.compare import releases
    from tritoncompat._tools.compare.findings import Finding
    from tritoncompat._tools.compare.scripts import Scripts

    installed = releases.provide([releases.parse(f"{build.DISTRIBUTION}=={build.VERSION}")], str(tmp_path))[:1]
    case = cases.Case("kernel", "", 0, "", calls=[cases.Call("", [1], [], {})])
    case = replace(case, variables={"TRITON_F32_DEFAULT": "ieee", "TRITON_BUCKET": "private-name"})
    finding = Finding("fails", "kernel", "it faults", installed[0].label, True, detail="at s3://me:hunter2@host")
    (tmp_path / "case.safetensors").touch()
    Scripts(str(tmp_path), installed, "a GPU").of_failure(finding, str(tmp_path / "case"), case, 0, 1.0)
    text = (tmp_path / finding.script).read_text()
    assert [word in text for word in ("TRITON_F32_DEFAULT", "private-name", "hunter2")] == [True, False, False]


def test_a_warning_hides_them_too(monkeypatch):
    monkeypatch.setenv("STORE_TOKEN", "swordfish")
    with pytest.warns(RuntimeWarning) as caught:
        messages.warn("redis://me:hunter2@cache refused swordfish for BLOCK_KEYS=64")
    assert str(caught[0].message) == "redis://(hidden)@cache refused (hidden) for BLOCK_KEYS=64"
