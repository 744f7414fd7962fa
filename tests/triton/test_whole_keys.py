"""Under `install`, and so in a bundle, a kernel's key has all that the kernel reads."""

import hashlib
import json
import shutil
import sys
import types
from pathlib import Path

import pytest
import triton
import triton.language as tl

import tritoncompat as tc
from tests.support import faults
from tests.support.build import since
from tests.support.tuning import fill, vector
from tritoncompat._triton import backends
from tritoncompat._triton.compile import bundles

cfg = types.ModuleType("cfg")
cfg.SCALE = tl.constexpr(1111)
SCALE = tl.constexpr(1111)


def by_attribute(X):
    tl.store(X, cfg.SCALE)


def by_global(X):
    tl.store(X, SCALE)


def set_scale(monkeypatch, value):
    monkeypatch.setattr(cfg, "SCALE", tl.constexpr(value))
    monkeypatch.setattr(sys.modules[__name__], "SCALE", tl.constexpr(value))


def launch(function):
    return tc.autotune([triton.Config({})], [])(triton.jit(function))[(1,)](vector())


def as_bundle(cache, folder):
    """Pack the kernels of a cache, under the keys that they have there."""
    manifest = bundles.Manifest(backends.build_name(), targets={"sm_80": backends.toolchain(tc.Target.parse("sm_80"))})
    for group in cache.glob("*/__grp__*"):
        shutil.copytree(group.parent, folder / group.parent.name)
        files = [Path(path) for path in json.loads(group.read_text())["child_paths"].values()]
        digests = {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in files}
        manifest.entries[group.parent.name] = bundles.Entry(digests, group.name.removeprefix("__grp__"))
    (folder / "manifest.json").write_text(manifest.text())
    shutil.rmtree(cache)


@pytest.mark.parametrize("function", [by_attribute, by_global])
def test_an_edited_value_is_not_served_from_the_cache(gpu, monkeypatch, function):
    with tc.install():
        launch(function)
        set_scale(monkeypatch, 2222)
        assert "2.222" in launch(function).asm["ttir"]


def test_a_kernel_whose_key_is_whole_keeps_it(warm_gpu):
    def keys():
        return [triton.jit(fill.fn)[(1,)](vector(), 5, 8).hash, triton.jit(by_global)[(1,)](vector()).hash]

    stock = keys()
    with tc.install():
        assert [ours == theirs for ours, theirs in zip(keys(), stock, strict=True)] == [True, since(3, 5)]


@pytest.mark.once
@pytest.mark.parametrize("has_tritons_keys", [False, True], ids=["new", "of 0.4"])
def test_a_bundle_serves_only_what_is_up_to_date(gpu, monkeypatch, tmp_path, has_tritons_keys):
    with tc.install() if not has_tritons_keys else pytest.MonkeyPatch.context():
        launch(by_attribute)
        launch(by_global)
    as_bundle(tmp_path / "kernels", tmp_path / "bundle")
    monkeypatch.setenv("TRITONCOMPAT_BUNDLE", str(tmp_path / "bundle"))
    monkeypatch.setattr("atexit.register", lambda function: None)
    compiles = faults.Log(tmp_path)
    faults.in_ptx_stage(monkeypatch, lambda options: compiles.add())
    launch(by_attribute)
    launch(by_global)
    assert len(compiles.pids) == (2 - since(3, 5) if has_tritons_keys else 0)
    shutil.rmtree(tmp_path / "kernels")
    set_scale(monkeypatch, 2222)
    assert "2.222" in launch(by_attribute).asm["ttir"]
