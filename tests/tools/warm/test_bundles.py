"""`warm`, and the bundles that it makes, over a stand-in GPU."""

import errno
import hashlib
import json
import os
import shutil
from pathlib import Path
from unittest import mock

import pytest

from tests.support import build, programs
from tests.support.processes import ROOT, command
from tests.support.programs import CUDA, HEAD, STAND_IN

pytestmark = [pytest.mark.once, pytest.mark.slow, pytest.mark.skipif(not build.BUILD, reason="needs Triton")]

TUNE = 'tuned = triton.autotune(sized(8, 16), ["N"])(fill)\ntuned[(1,)](a, 5)\n'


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
    from tritoncompat._triton.compile import bundles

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


def test_a_bundle_made_of_links_serves(made, monkeypatch, tmp_path):
    links = shutil.copytree(made, tmp_path / "links", copy_function=lambda source, link: Path(link).symlink_to(source))
    assert in_process(links, "sm_86", monkeypatch, tmp_path) == 0


def test_one_line_at_exit_names_what_missed(made, tmp_path, cold):
    path = programs.write(tmp_path, HEAD, STAND_IN, TUNE, "tuned[(1,)](a, 64)\nfill[(1,)](a, 5, B=32)\n")
    line = command("run", "--bundle", made, "--", path, env=cold).stderr.splitlines()[-1]
    assert f"3 kernel(s) were compiled because the bundle {made} lacks them: fill (3)" in line


@pytest.mark.parametrize("existing", [False, True], ids=["first", "adding"])
def test_a_write_that_fails_leaves_the_bundle_whole_and_the_retry_works(made, monkeypatch, tmp_path, existing):
    from tritoncompat._tools.cli import main as cli

    def no_room(source, destination):
        Path(destination).write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    bundle = shutil.copytree(made, tmp_path / "bundle") if existing else tmp_path / "bundle"
    path = programs.write(tmp_path, HEAD, CUDA, TUNE, "fill[(1,)](a, 5, B=32)")
    warm = ["warm", "--target", "sm_86", "--output", str(bundle), "--", str(path)]
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    with mock.patch("shutil.copyfile", no_room):
        assert cli.main(warm) == 2
    if not existing:
        assert cli.main(warm) == 0
    assert in_process(bundle, "sm_86", monkeypatch, tmp_path) == 0


ELSEWHERE = {
    "its own folder": "import os; os.environ['TRITON_CACHE_DIR'] = __file__ + '.cache'\n",
    "a remote cache": """
        import os
        class Server:
            files = {}
            def __init__(self, key): self.key = key
            def put(self, name, data): self.files[self.key, name] = data
            def get(self, names): return {n: self.files[self.key, n] for n in names if (self.key, n) in self.files}
        os.environ["TRITON_CACHE_MANAGER"] = "triton.runtime.cache:RemoteCacheManager"
        import triton
        triton.knobs.cache.remote_manager_class = Server
    """,
}


@pytest.mark.skipif(not build.since(3, 4), reason="needs Triton's knobs")
@pytest.mark.parametrize("cache", ELSEWHERE)
def test_a_program_that_keeps_its_cache_elsewhere_is_served(tmp_path, cold, cache):
    path = programs.write(tmp_path, ELSEWHERE[cache], HEAD, CUDA, TUNE)
    assert command("warm", "--target", "sm_86", "--output", tmp_path / "bundle", "--", path).returncode == 0
    shutil.rmtree(f"{path}.cache", ignore_errors=True)
    programs.write(tmp_path, ELSEWHERE[cache], HEAD, STAND_IN, "del triton.compiler.ASTSource.make_ir\n", TUNE)
    done = command("run", "--bundle", tmp_path / "bundle", "--", path, env=cold)
    assert programs.is_clean(done), done.stderr


def test_for_amd_it_says_that_tritons_folder_differs(monkeypatch, tmp_path):
    path = programs.write(tmp_path, HEAD, CUDA, TUNE)
    assert command("warm", "--target", "gfx942", "--output", tmp_path / "bundle", "--", path).returncode == 0
    edit(tmp_path / "bundle", lambda _: {"triton_path": "/opt/triton", "entries": {}})
    with pytest.warns(RuntimeWarning, match="built with Triton in /opt/triton"):
        in_process(tmp_path / "bundle", "gfx942", monkeypatch, tmp_path)


def test_a_c_module_for_a_newer_glibc_stays_out_of_the_cache(made, tmp_path, monkeypatch):
    from triton.runtime.cache import FileCacheManager

    import tritoncompat as tc

    bundle = shutil.copytree(made, tmp_path / "bundle")
    (module,) = bundle.glob("*/cuda_utils*")
    old = hashlib.sha256(module.read_bytes()).hexdigest()
    module.write_bytes(module.read_bytes().replace(b"\0GLIBC_2.", b"\0GLIBC_9."))
    manifest = (bundle / "manifest.json").read_text()
    (bundle / "manifest.json").write_text(manifest.replace(old, hashlib.sha256(module.read_bytes()).hexdigest()))
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "cache"))
    with tc.install(bundle=bundle):
        assert FileCacheManager(module.parent.name).get_file(module.name) is None
