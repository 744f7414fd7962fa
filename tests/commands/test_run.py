"""`run`, `install` and bundles, over a stand-in GPU."""

import json
import shutil
import signal
from pathlib import Path

import pytest

from tests.support import build, programs
from tests.support.processes import ROOT, command, free_port, run
from tests.support.programs import CUDA, HEAD, OVERFLOWS, STAND_IN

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


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("warm")
    path = programs.write(folder, HEAD, CUDA, TUNE)
    assert command("warm", "--target", "sm_86", "--output", folder / "bundle", "--", path).returncode == 0
    return folder / "bundle"


def edit(bundle, change):
    manifest = json.loads((bundle / "manifest.json").read_text())
    (bundle / "manifest.json").write_text(json.dumps(manifest | change(manifest)))


def corrupt(bundle):
    for binary in bundle.glob("*/*.cubin"):
        binary.write_bytes(b"damaged")


def link_nowhere(bundle):
    for binary in bundle.glob("*/*.cubin"):
        binary.unlink()
        binary.symlink_to(bundle.parent / "gone")


def climb_out(manifest):
    return {"entries": {name: {"files": {"../planted": ""}, "group": None} for name in manifest["entries"]}}


def in_process(bundle, target, monkeypatch, tmp_path):
    """How many kernels a tune compiles, with the variable and no `install`."""
    import torch
    import triton

    import tritoncompat as tc
    from tests.support import faults, stand_in, tuning

    compiles = faults.Log(tmp_path)
    faults.in_ptx_stage(monkeypatch, lambda options: compiles.add())
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("TRITONCOMPAT_BUNDLE", str(bundle))
    with stand_in.gpu(target) as gpu:
        tc.autotune(tuning.sized(8, 16), [])(tuning.fill)[(1,)](tuning.vector(torch.float16), 5)
    assert gpu.launched
    assert triton.runtime.cache.FileCacheManager.get_group.__module__.startswith("triton.")
    return len(compiles.pids)


def test_the_variable_serves_our_tuner_and_the_bundle_is_only_read(made, monkeypatch, tmp_path):
    before = {file: file.stat().st_mtime_ns for file in made.rglob("*")}
    assert in_process(made, "sm_86", monkeypatch, tmp_path) == 0
    assert {file: file.stat().st_mtime_ns for file in made.rglob("*")} == before


@pytest.mark.parametrize(
    ("damage", "target", "message"),
    [
        (lambda bundle: None, "sm_80", "built for sm_86, and this GPU is sm_80"),
        (lambda bundle: edit(bundle, lambda _: {"triton": "2.0 0", "entries": {}}), "sm_86", "built for Triton 2.0 0"),
        (corrupt, "sm_86", r"damaged: .*fill\.cubin has changed"),
        (link_nowhere, "sm_86", r"damaged: .*fill\.cubin is a link that leads to no file"),
        (lambda bundle: edit(bundle, climb_out), "sm_86", "'../planted' is no plain file name"),
        (lambda bundle: edit(bundle, lambda _: {"schema_version": 2}), "sm_86", "newer schema version 2"),
        (lambda bundle: (bundle / "manifest.json").write_text('{"schema'), "sm_86", "is truncated"),
    ],
)
def test_a_bundle_that_does_not_serve_costs_time_and_one_warning(made, monkeypatch, tmp_path, damage, target, message):
    damage(bundle := shutil.copytree(made, tmp_path / "bundle"))
    with pytest.warns(RuntimeWarning, match=message) as caught:
        assert in_process(bundle, target, monkeypatch, tmp_path) == 2
    assert len(caught) == 1


def test_a_manifest_of_version_1_opens_whole():
    from tritoncompat._model import bundles

    folder = ROOT / "tests/data/bundle-v1"
    assert json.loads(bundles.read(folder).text()) == json.loads((folder / "manifest.json").read_text())


def test_the_drivers_module_is_supplied_under_the_key_of_another_machine(tmp_path, monkeypatch):
    """Newer releases put the folders of the machine's libraries in that key."""
    from triton.runtime.cache import FileCacheManager

    import tritoncompat as tc

    path = programs.write(tmp_path, HEAD, CUDA, "fill[(1,)](a, 5, B=8)")
    assert command("warm", "--target", "sm_86", "--output", tmp_path / "bundle", "--", path).returncode == 0
    (module,) = (tmp_path / "bundle").glob("*/cuda_utils*")
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "cache"))
    with tc.install(bundle=tmp_path / "bundle"):
        assert Path(FileCacheManager("OTHER").get_file(module.name)).read_bytes() == module.read_bytes()


@pytest.mark.parametrize(
    "first", ["import tritoncompat.language", "import tritoncompat.kernels", "tc.NothingFitsError"]
)
def test_a_module_of_ours_may_be_the_first_to_import_triton(tmp_path, first):
    path = programs.write(tmp_path, f"import tritoncompat as tc\n{first}\n", HEAD, STAND_IN, OVERFLOWS)
    assert command("run", "--", path).returncode == 0
