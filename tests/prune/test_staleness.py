"""A cached figure is served when nothing has changed, and never otherwise."""

import importlib.util
import sys
import types
from dataclasses import astuple

import pytest
import triton

import tritoncompat as tc
from tests.support import stand_in
from tests.support.build import since
from tests.support.processes import script
from tests.support.workloads import gemm, gemm_args, tile

ARGS = (tc.TensorSpec([4096], "float32"),)
MODULE = """
import triton
import triton.language as tl
import sizes

WIDTH = tl.constexpr({width})

@triton.jit
def helper(X):
    return tl.load(X + tl.arange(0, WIDTH * {factor} * sizes.SCALE)[:, None] * 16 + tl.arange(0, 16)[None, :])

@triton.jit
def kernel(X):
    tl.store(X + tl.arange(0, 16), tl.sum(helper(X), 0))
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    def load(width=32, factor=1, scale=1):
        import triton.language as tl

        monkeypatch.setitem(sys.modules, "sizes", types.ModuleType("sizes"))
        sys.modules["sizes"].SCALE = tl.constexpr(scale)
        path = tmp_path / f"{width}-{factor}-{scale}.py"
        path.write_text(MODULE.format(width=width, factor=factor))
        # 3.0 and 3.1 hash no helper from a module of such a name.
        spec = importlib.util.spec_from_file_location("triton_kernels_of_mine", path)
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        return module.kernel

    return load


@pytest.mark.parametrize(
    "change", [{"width": 64}, {"factor": 2}, {"scale": 2}], ids=["global", "helper", "module flag"]
)
def test_a_change_is_seen(load, change):
    assert "tensor<32x16xf32>" in tc.compile(load(), ARGS, target="gfx942").asm["ttir"]
    assert "tensor<64x16xf32>" in tc.compile(load(**change), ARGS, target="gfx942").asm["ttir"]


def test_a_changed_variable_is_seen(load, monkeypatch):
    kernel = load()
    assert ".loc" in tc.compile(kernel, ARGS, target="gfx942").asm["amdgcn"]
    monkeypatch.setenv("TRITON_DISABLE_LINE_INFO", "1")
    assert "\t.loc\t" not in tc.compile(kernel, ARGS, target="gfx942").asm["amdgcn"]


@pytest.mark.once
@pytest.mark.skipif(not importlib.util.find_spec("IPython"), reason="needs IPython")
def test_a_notebook_cell_that_is_run_again_is_seen(tmp_path):
    source = """
        from IPython.core.interactiveshell import InteractiveShell

        CELL = '''
        @triton.jit
        def kernel(X):
            tl.store(X, tl.sum(tl.load(X + tl.arange(0, 1024)).to(tl.%s)))
        '''
        MEASURE = "print(tc.resources(kernel, (tc.TensorSpec([1024], 'fp32'),), target='sm_80').shared_memory)"
        cells = ["import triton, triton.language as tl, tritoncompat as tc"]
        for cell in [*cells, CELL % "float32", MEASURE, CELL % "float64", MEASURE]:
            InteractiveShell.instance().run_cell(cell).raise_error()
    """
    assert script(tmp_path, source, env={"IPYTHONDIR": tmp_path}) == ["16", "32"]  # one sum for each of four warps


def staged(count):
    return tile(32, 32, 32, count, warps=2).all_kwargs()


@pytest.mark.skipif(not since(3, 4), reason="no ir_override")
def test_a_file_that_overrides_a_stage_is_seen(tmp_path):
    four = stand_in.compile_as_a_launch(gemm, gemm_args(), staged(4), "sm_80")
    (file := tmp_path / "mine.ttgir").write_text(four.asm["ttgir"])
    plain, overridden = (
        astuple(tc.resources(gemm, gemm_args(), staged(2) | more, target="sm_80"))
        for more in ({}, {"ir_override": str(file)})
    )
    assert plain != overridden == stand_in.figures(four)


@pytest.mark.skipif(not since(3, 6), reason="no such hook")
def test_a_hook_that_changes_a_stage_is_seen(monkeypatch):
    def hook(backend=None, stages=None, *_):
        def padded(module, metadata):
            code = lower(module, metadata)
            metadata["shared"] += 100
            return code

        if stages is not None:
            lower, stages["llir"] = stages["llir"], padded
        return "padded", "padded"  # from 3.7 it is also asked for a cache key

    before = tc.resources(gemm, gemm_args(), staged(2), target="sm_80").shared_memory
    monkeypatch.setattr(triton.knobs.runtime, "add_stages_inspection_hook", hook)
    assert tc.resources(gemm, gemm_args(), staged(2), target="sm_80").shared_memory == before + 100


def test_a_second_process_measures_nothing(tmp_path):
    source = """
        import sys, triton, triton.language as tl, tritoncompat as tc
        from triton._C.libtriton import ir
        from tritoncompat.language import make_tensor_descriptor

        @triton.jit
        def kernel(X):
            tl.store(X, tl.sum(make_tensor_descriptor(X, [999], [1], [512]).load([0])))

        if sys.argv[1] == "again":
            del ir.context
        print(tc.resources(kernel, (tc.TensorSpec([999], "fp32"),), target="sm_80").shared_memory)
    """
    assert script(tmp_path, source, "first") == script(tmp_path, source, "again") == ["16"]
