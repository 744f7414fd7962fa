"""`run` and `install`, over a stand-in GPU."""

import json
import shutil
import signal
import sys
from pathlib import Path

import pytest

from tests.support import build, programs
from tests.support.processes import ROOT, command, free_port, run
from tests.support.programs import HEAD, OVERFLOWS, STAND_IN

pytestmark = [pytest.mark.once, pytest.mark.slow, pytest.mark.skipif(not build.BUILD, reason="needs Triton")]

TUNE = 'tuned = triton.autotune(sized(8, 16), ["N"])(fill)\ntuned[(1,)](a, 5)\n'


def test_the_program_is_its_own(tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text("import builtins; builtins.MINE = 'mine'")
    source = """
        import os, signal, sys
        print(__name__, sys.argv[1:], sys.path, MINE, "triton" in sys.modules)
        print(signal.getsignal(signal.SIGINT), flush=True)
        os.kill(os.getpid(), signal.SIGTERM) if sys.argv[2:] else sys.exit(7)
    """
    path = programs.write(tmp_path, source)
    for arguments, status in ((["--json"], 7), (["--", "kill"], -signal.SIGTERM)):
        ours = command("run", "--", path, *arguments, first_on_path=tmp_path / "site")
        plain = run(path, *arguments, first_on_path=tmp_path / "site")
        assert (ours.returncode, ours.stdout, ours.stderr) == (status, plain.stdout, "")


def test_it_reaches_the_workers_of_torchrun_and_multiprocessing(tmp_path):
    source = f"""
        def work():
            {OVERFLOWS}
            print(gpu.launched[-1].num_stages, end=" ", flush=True)

        if __name__ == "__main__":
            work()
            child = torch.multiprocessing.get_context("spawn").Process(target=work)
            child.start(), child.join()
    """
    path = programs.write(tmp_path, HEAD, STAND_IN, source)
    done = command("run", "--", "-m", "torch.distributed.run", "--master-port", free_port(), path)
    assert done.stdout.split() == ["4", "4"], done.stderr


def test_winners_are_saved_as_tunes_finish_and_used_by_the_next_run(tmp_path):
    ending = "import os; print(tuned.best_config.kwargs['B'], len(gpu.launched) == 1, flush=True); os._exit(0)"
    path = programs.write(tmp_path, HEAD, STAND_IN, TUNE, ending)
    flags = ("run", "--winners", tmp_path / "winners.json")
    assert command(*flags, "--verify", "--", path).stdout == "16 False\n"
    assert json.loads((tmp_path / "winners.json").read_text())["winners"][0]["verified"]
    assert command(*flags, "--frozen", "--", path).stdout == "16 True\n"
    assert command("run", "--budget", "0", "--", path).stdout == "8 True\n"


@pytest.mark.parametrize("first", ["tc.language", "tc.kernels", "tc.NothingFitsError"])
def test_a_module_of_ours_may_be_the_first_to_import_triton(tmp_path, first):
    path = programs.write(tmp_path, f"import tritoncompat as tc\n{first}\n", HEAD, STAND_IN, OVERFLOWS)
    assert command("run", "--", path).returncode == 0


def test_with_no_standard_output(tmp_path):
    path = programs.write(tmp_path, "import sys; sys.exit(7 if sys.stdout is None else 0)")
    done = run("-c", f"{sys.executable} -m tritoncompat run -- {path} >&-", python="sh")
    assert (done.returncode, done.stderr) == (7, "")


@pytest.mark.parametrize("flag", ["--winners", "--launches", "--bundle"])
def test_an_empty_path_is_a_usage_error(tmp_path, flag):
    done = command("run", flag, "", "--", programs.write(tmp_path, "print('ran')"))
    assert (done.returncode, done.stdout, flag in done.stderr) == (2, "", True)


def test_a_read_only_file_of_winners_is_refused_unless_frozen(tmp_path):
    winners = shutil.copy(ROOT / "tests/data/winners-v1.json", tmp_path)
    Path(winners).chmod(0o444)
    path = programs.write(tmp_path, "print('ran')")
    done = command("run", "--winners", winners, "--", path)
    assert (done.returncode, done.stdout, "is read-only" in done.stderr) == (2, "", True)
    assert command("run", "--winners", winners, "--frozen", "--", path).stdout == "ran\n"
