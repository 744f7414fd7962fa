"""After `check`, `warm` and `compare` the files are as they were, and each run has seen its own writes."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support import build, file_walk, programs
from tests.support.processes import ROOT, command, run
from tests.support.programs import CUDA, HEAD, LIGHT, snapshot
from tritoncompat._tools.program.files import landlock

pytestmark = [pytest.mark.once, pytest.mark.slow, pytest.mark.skipif(not build.BUILD, reason="needs Triton")]
needs_landlock = pytest.mark.skipif(bool(landlock.problem()), reason="needs Landlock")

FINE = "fill[(1,)](a, 5, B=8)\n"


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project").mkdir()
    return tmp_path / "project"


def make(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("real")


def check(project, *options, words=("check",), **more):
    """The JSON of program.py, which must have changed nothing in its folder."""
    before = snapshot(project)
    done = command(*words, "--json", "--target", "sm_86", *options, "--", "program.py", cwd=project, **more)
    assert done.stdout, done.stderr
    assert snapshot(project) == before
    return json.loads(done.stdout)


def test_random_calls_do_in_the_overlay_what_they_do_on_disk(tmp_path):
    seeds = int(os.environ.get("TEST_WALKS", 60))
    for name in ("real", "checked"):
        file_walk.prepare(tmp_path / name, seeds)
    expected = run(file_walk.__file__, tmp_path / "real", seeds).stdout.splitlines()
    (tmp_path / "log").mkdir()
    to_log = f"import runpy, sys\nsys.stdout = open({str(tmp_path / 'log/out')!r}, 'w')\n"
    path = programs.write(tmp_path, to_log, f"runpy.run_path({file_walk.__file__!r}, run_name='__main__')")
    # In every other folder, the calls also cross into and out of one that stays real.
    real = [tmp_path / "checked" / str(seed) / "kept" for seed in range(0, seeds, 2)]
    before = snapshot(tmp_path / "checked", but=real)
    writable = [word for folder in (tmp_path / "log", *real) for word in ("--writable", folder)]
    command("check", "--target", "sm_86", *writable, "--", path, tmp_path / "checked", seeds)
    found = (tmp_path / "log/out").read_text().splitlines()
    assert len(expected) == seeds * file_walk.STEPS
    for in_overlay, on_disk in zip(found, expected, strict=True):
        assert in_overlay == on_disk
    assert snapshot(tmp_path / "checked", but=real) == before


OWN_WRITES = """
    import importlib, multiprocessing, numpy, os, pathlib, posix, shutil, sqlite3, subprocess, tempfile
    import safetensors.torch, tritoncompat
    read = lambda path: pathlib.Path(path).read_text()

    torch.save(torch.ones(4), "model.pt"), os.mkdir("out"), torch.save(torch.ones(4), "out/new.pt")
    assert torch.load("model.pt", mmap=True).sum() == torch.load("out/new.pt", mmap=True).sum() == 4
    safetensors.torch.save_file({"x": torch.ones(2)}, "out/new.safetensors")
    assert safetensors.torch.load_file("out/new.safetensors")["x"].sum() == 2
    torch.from_file("mapped", shared=True, size=4, dtype=torch.uint8).fill_(ord("x"))
    numpy.memmap("mapped", mode="r+")[0] = ord("y")
    assert read("mapped") == "yxxx"
    for name, options in (("data.db", {}), ("file:data.db?mode=rw", {"uri": True}), ("file:out/new.db", {"uri": True})):
        with sqlite3.connect(name, **options) as data:
            data.execute("create table if not exists rows (x)"), data.execute("insert into rows values (1)")
    assert sqlite3.connect("file:data.db?mode=ro", uri=True).execute("select * from rows").fetchall() == [(1,), (1,)]
    with tempfile.NamedTemporaryFile(dir=".") as temporary:
        os.link(temporary.name, "out/second name")
    posix.remove("gone"), os.utime("touched", (1, 1))
    assert (os.path.exists("gone"), os.path.getmtime("touched")) == (False, 1)

    pathlib.Path("edited.py").write_text("VALUE = 'new'")
    pathlib.Path("out/made.py").write_text("import edited; open('out/answer', 'w').write(edited.VALUE)")
    subprocess.run([sys.executable, "out/made.py"], check=True, env={"PYTHONPATH": "."})
    assert subprocess.check_output(["cat", "answer"], cwd="out") == b"new"
    assert subprocess.check_output(["cat", "out/answer", "edited.py"]) == b"newVALUE = 'new'"
    assert subprocess.check_output("echo 0.5", shell=True, cwd="out") == b"0.5\\n"
    assert importlib.import_module("out.made").edited.VALUE == "new"
    with multiprocessing.get_context("fork").Manager() as manager:  # which listens on a socket in the temporary folder
        assert list(manager.list([1])) == [1]
    os.environ["TMPDIR"] = tempfile.tempdir = os.path.abspath("out")
    assert tritoncompat.supports("dot.fp16")

    tuned = pathlib.Path.home() / ".cache/mylib/tuned.json"
    tuned.parent.mkdir(parents=True), tuned.write_text("made up")
"""


@pytest.mark.parametrize("words", ["check", "warm --output ../bundle"])
def test_a_program_sees_its_own_writes_and_the_page_names_them(project, words):
    make(project, "model.pt", "mapped", "gone", "touched", "edited.py", "home/file")
    (project / "data.db").touch()
    programs.write(project, HEAD, CUDA, OWN_WRITES, FINE)
    data = check(project, words=words.split(), env={"HOME": project / "home", "XDG_CACHE_HOME": None, "HF_HOME": None})
    assert (list(programs.launches(data)), data["status"], data["unconfined"]) == (["fill"], 0, landlock.problem())
    changed = {os.path.relpath(path, project) for path in data["protected"]}
    assert changed == {"model.pt", "mapped", "gone", "touched", "edited.py", "data.db"}
    assert data["discarded"] == [str(project / "out")]


def test_no_target_and_no_rerun_resumes_from_another(project):
    resuming = "if not os.path.exists('ckpt.pt'):\n    idle[(1,)](2, num_warps=64)\n    Path('ckpt.pt').touch()\n"
    programs.write(project, LIGHT, resuming)
    data = check(project, "--target", "sm_89", env={"TRITONCOMPAT_WORKERS": 1})
    assert (data["status"], data["failures"]) == (1, 2)


NATIVE = """
    os.system("rm removed; mv moved elsewhere; echo x > cut; mkdir new")
    subprocess.run([sys.executable, "-I", "-c", "open('isolated', 'w')"], capture_output=True)
    __import__("ctypes").CDLL(None).truncate(b"cut", 0)
    subprocess.run("echo allowed > scratch/file && echo x > $TMPDIR/x && rm $TMPDIR/x", shell=True, check=True)
"""


@needs_landlock
def test_the_kernel_refuses_other_programs_and_the_page_says_so(project):
    make(project, "removed", "moved", "cut", "isolated", "scratch.txt")
    programs.write(project, LIGHT, NATIVE, "Path('scratch.txt').write_text('x')")
    before = snapshot(project)
    done = command("check", "--target", "sm_86", "--writable", "scratch", "--", "program.py", cwd=project)
    page = " ".join(done.stdout.split())
    assert (project / "scratch/file").read_text() == "allowed\n"
    assert snapshot(project, but=[project / "scratch"]) == before
    assert (done.returncode, "5 writes failed" in page, "--writable PATH allows" in page) == (0, True, True), page
    assert done.stderr == "sm_86: 1 launch checked\n"


def test_with_no_landlock_python_is_still_redirected_and_the_page_says_so(project):
    without = "import sys\nfrom tritoncompat._tools.cli import main as cli\n"
    without += "from tritoncompat._tools.program.files import landlock\n"
    without += "landlock._CREATE_RULESET = 9999\nsys.exit(cli.main())"  # no kernel has this system call
    programs.write(project, LIGHT, "Path('by_python').touch(), os.system('touch by_shell')")
    done = run("-c", without, "check", "--target", "sm_86", "--", "program.py", cwd=project)
    assert "were real, because this kernel has no Landlock." in " ".join(done.stdout.split()), done.stderr
    assert {each.name for each in project.iterdir()} == {"program.py", "by_shell"}


SAVING_TUNER = (
    'triton.autotune([triton.Config({}, 1), triton.Config({}, 2)], ["n"], cache_results=True)(idle)[(1,)](2)\n'
)


def test_allow_writes_lifts_all_that_and_still_no_made_up_winner_is_saved(project, cold):
    make(project, "log", "gone")
    programs.write(project, LIGHT, SAVING_TUNER, "open('log', 'a').write(' more'), os.system('rm gone; touch new')")
    done = command("check", "--allow-writes", "--target", "sm_86", "--", "program.py", cwd=project, env=cold)
    assert (done.returncode, (project / "log").read_text()) == (0, "real more")
    assert {each.name for each in project.iterdir()} == {"program.py", "log", "new"}
    assert list(cold["TRITON_CACHE_DIR"].rglob("*.autotune.json")) == []


CACHES = """
    from triton.runtime.cache import get_cache_manager
    home = Path.home() / ".cache"
    for path in ("scratch/model.pt", "llama.pt", "scratch/new.pt", home / "huggingface/hub2/x", home / "torch/x"):
        Path(path).parent.mkdir(parents=True, exist_ok=True), Path(path).write_text("made up")
    os.system("echo x > scratch/model.pt")
    get_cache_manager("0" * 64).put("made up", "times.json", binary=False)
    assert idle.warmup(3, grid=(1,)).asm["ptx"]
    for path in (home / "huggingface/hub/models--a--b/blobs/c", home / "torch/hub/checkpoints/a.pth"):
        path.parent.mkdir(parents=True), os.system(f"echo downloaded > {path}")
"""


@needs_landlock
def test_only_compiled_kernels_downloads_and_the_list_stay(project):
    make(project, "scratch/model.pt", "llama.pt", "home/file")
    programs.write(project, LIGHT, SAVING_TUNER, CACHES)
    variables = {"TRITON_CACHE_DIR": "scratch", "TRITONCOMPAT_CACHE_DIR": "scratch", "HOME": project / "home"}
    variables |= dict.fromkeys(("XDG_CACHE_HOME", "HF_HOME", "HF_HUB_CACHE", "TORCH_HOME"))
    done = command("check", "--target", "sm_86", "--launches", "llama", "--", "program.py", cwd=project, env=variables)
    assert done.returncode == 0, done.stdout
    contents = {path: path.read_bytes() for path in project.rglob("*") if path.is_file() and path.name != "program.py"}
    assert [(project / name).read_text() for name in ("scratch/model.pt", "llama.pt")] == ["real", "real"]
    assert [path for path, content in contents.items() if content == b"made up" or "autotune" in path.name] == []
    assert list(contents.values()).count(b"downloaded\n") == 2
    assert (
        len(list(project.glob("scratch/*/idle.cubin"))),
        len(json.loads(contents[project / "llama"])["launches"]),
    ) == (1, 2)
    assert any(b"ttir" in contents[path] for path in project.glob("scratch/??/*.json"))
    assert {path.name for path in (project / "home/.cache").glob("*")} == {"huggingface", "torch"}


def test_past_its_limit_the_overlay_gives_a_clear_error(project):
    programs.write(project, "open('big.pt', 'wb').write(bytes(2**21))")
    done = command("check", "--target", "sm_86", "--max-disk", 0.001, "--", "program.py", cwd=project)
    assert (done.returncode, f"to {project}/big.pt. Raise --max-disk" in done.stderr) == (2, True), done.stderr


@pytest.mark.skipif(subprocess.run("unshare -Urm true", shell=True).returncode != 0, reason="needs a small file system")
@pytest.mark.parametrize(("size", "source"), [("8k", ""), ("2m", "tempfile.TemporaryFile().write(bytes(2**22))")])
def test_a_full_temporary_folder_gives_a_clear_error(project, size, source):
    programs.write(project, "import tempfile\n", source)
    small = f'mount -t tmpfs -o size={size} none "$TMPDIR" && exec "$@"'
    words = ["-Urm", "sh", "-c", small, "sh", sys.executable, "-m", "tritoncompat", "check", "--target", "sm_86"]
    (project.parent / "small").mkdir()
    done = run(*words, "--", "program.py", python="unshare", cwd=project, env={"TMPDIR": project.parent / "small"})
    assert (done.returncode, "Traceback" in done.stderr, "set TMPDIR" in done.stderr) == (2, False, True), done.stderr


AS_A_USER = """
    import pytest
    assert os.geteuid() == 65534
    Path("mine").write_text("made up"), os.system("rm mine; touch new")
    assert Path("mine").read_text() == "made up"
    for change in (lambda: Path("roots/file").write_text(""), lambda: os.remove("roots/file"), Path("roots/new").touch):
        pytest.raises(PermissionError, change)
    os.mkdir("locked"), Path("locked/file").touch(), os.chmod("locked", 0)
"""


@needs_landlock
@pytest.mark.skipif(os.geteuid() != 0 or not shutil.which("setpriv"), reason="all tests run as an ordinary user here")
def test_it_needs_no_privilege():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        make(folder, "project/mine", "project/roots/file", "home/file", "temporary/file")
        programs.write(folder / "project", LIGHT, AS_A_USER)
        for path in (folder, folder / "project", folder / "project/mine", folder / "home", folder / "temporary"):
            os.chown(path, 65534, 65534)
        # Python and the project may lie in root's home. The right to read any file allows no write.
        reading = [f"--{kind}-caps=+dac_read_search" for kind in ("inh", "ambient")]
        user = ["--reuid=65534", "--regid=65534", "--clear-groups", *reading, "--no-new-privs", sys.executable]
        variables = {"HOME": folder / "home", "TMPDIR": folder / "temporary", "PYTHONPATH": ROOT}
        variables |= dict.fromkeys(("TRITON_CACHE_DIR", "TRITONCOMPAT_CACHE_DIR", "XDG_CACHE_HOME"))
        before = snapshot(folder / "project")
        words = ["-m", "tritoncompat", "check", "--target", "sm_86", "--", "program.py"]
        done = run(*user, *words, python="setpriv", cwd=folder / "project", env=variables)
        assert (done.returncode, "2 writes failed" in done.stdout) == (0, True), done.stdout + done.stderr
        assert (snapshot(folder / "project"), list(folder.glob("temporary/tritoncompat-run-*"))) == (before, [])
