"""`check` and `warm` leave the user's files as they were, and nothing of their own behind."""

import json
import os
import signal
import subprocess
import sys

import pytest

from tests.support import build, programs
from tests.support.processes import ROOT, command, is_alive, wait_until
from tests.support.programs import CUDA, HEAD, OVERFLOWS

pytestmark = [pytest.mark.once, pytest.mark.slow, pytest.mark.skipif(not build.BUILD, reason="needs Triton")]

FINE = "fill[(1,)](a, 5, B=8)\n"
NAMES = [
    "model.pt",
    "log",
    "moved",
    "gone",
    "replaced",
    "cut",
    "mapped",
    "fd",
    "old/a",
    "old/deep/b",
    "tree/c",
    "linked",
]
CHANGES = """
    import os, pathlib, shutil, sqlite3, numpy, posix, pytest, tempfile
    read = lambda path: pathlib.Path(path).read_text()
    torch.save(a + 1, "model.pt")
    assert torch.load("model.pt").is_cuda
    with open("log", "a") as log:
        log.write(" more")
    assert read("log") == "real more"
    os.rename("moved", "new name")
    pathlib.Path("gone").unlink()
    assert (read("new name"), {"moved", "gone"} & set(os.listdir()), os.path.exists("gone")) == ("real", set(), False)
    with tempfile.NamedTemporaryFile("w", dir=".", delete=False) as temporary:
        temporary.write("other")
    os.replace(temporary.name, "replaced")
    os.truncate("cut", 1), os.chmod("mapped", 0), os.utime("mapped", (0, 0))
    assert (read("replaced"), read("cut")) == ("other", "r")
    numpy.memmap("mapped", mode="r+")[:] = 0
    os.write(os.open("fd", os.O_WRONLY), b"xx")
    shutil.rmtree("old"), os.makedirs("old/deep"), pathlib.Path("old/a").write_text("new")
    assert sorted(os.listdir("old")) == ["a", "deep"]
    shutil.move("tree", "tree2"), shutil.copy("log", "link")
    with sqlite3.connect("data.db") as data:
        data.execute("create table more (x)")
    pytest.raises(PermissionError, posix.remove, "log") if sys.argv[1:] else None
    pathlib.Path("fresh").write_text("first"), pathlib.Path("fresh").write_text("second")
"""


@pytest.fixture
def folder(tmp_path):
    for name in NAMES:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("real")
    (tmp_path / "link").symlink_to("linked")
    (tmp_path / "data.db").touch()
    programs.write(tmp_path, HEAD, CUDA, CHANGES, FINE)
    return tmp_path


def state(folder):
    files = [folder / name for name in (*NAMES, "data.db") if (folder / name).exists()]
    return {file: (file.read_bytes(), file.stat().st_mode, file.stat().st_mtime_ns) for file in files}


@pytest.mark.parametrize("words", ["check", "warm --output bundle"])
def test_files_that_existed_are_unchanged_and_named_and_the_program_goes_on(folder, words):
    before = state(folder)
    done = command(*words.split(), "--json", "--target", "sm_86", "--", "program.py", "protected", cwd=folder)
    data = json.loads(done.stdout)
    assert (list(programs.launches(data)), done.returncode, state(folder)) == (["fill"], 0, before)
    named = {os.path.relpath(path, folder) for path in data["protected"]}
    assert named == {*NAMES, "data.db", "old", "old/deep", "tree"} - {"tree/c"}
    assert (folder / "fresh").read_text() == "second"


def test_allow_writes_lifts_that(folder):
    assert command("check", "--allow-writes", "--target", "sm_86", "--", "program.py", cwd=folder).returncode == 0
    assert ((folder / "log").read_text(), (folder / "gone").exists()) == ("real more", False)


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
    pathlib.Path(__file__).with_name("pids").write_text(f"{os.getpid()} {child.pid}")
    while True:
        time.sleep(1)
"""


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL, "timeout"], ids=str)
def test_an_endless_program_gives_the_findings_so_far_and_leaves_nothing(tmp_path, ending):
    (temporary := tmp_path / "temporary").mkdir()
    path, pids = programs.write(tmp_path, HEAD, CUDA, OVERFLOWS, ENDLESS), tmp_path / "pids"
    timeout = ["--timeout", "20"] if ending == "timeout" else []
    words = [sys.executable, "-m", "tritoncompat", "check", "--target", "sm_86", *timeout, "--", path]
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
