"""Block pointers and `range` compile on every release. `interpreted.py` and the GPU tests check their values."""

import re

import pytest
import triton.language as tl
from triton.compiler.errors import CompilationError

import tritoncompat as tc
from tests.support import descriptor_cases as cases
from tests.support import generated, tiles
from tests.support.build import since
from tritoncompat import language

X = tc.TensorSpec((4096, 4096), "float16")
MATMUL = """
    @triton.jit
    def kernel(A, B, C, M, N, K):
        a = make_block_ptr(A, (M, K), (K, 1), (tl.program_id(0) * 64, 0), (64, 32), (1, 0))
        b = make_block_ptr(B, (K, N), (1, K), (0, tl.program_id(1) * 64), (32, 64), (0, 1))
        total = tl.zeros((64, 64), tl.float32)
        for _ in range(0, K, 32):
            total = tl.dot(load(a, boundary_check=(0, 1)), load(b, boundary_check=(0, 1)), total)
            a, b = advance(a, (0, 32)), b.advance((32, 0))
        c = make_block_ptr(C, (M, N), (N, 1), (tl.program_id(0) * 64, tl.program_id(1) * 64), (64, 64), (1, 0))
        store(c, total.to(c.dtype.element_ty), boundary_check=(0, 1))
"""


def matmul(source, target):
    asm = tc.compile(generated.kernel(source), (X, X, X, 4096, 4096, 4096), target=target).asm
    return asm.get("ptx") or asm["amdgcn"]


@pytest.mark.parametrize("seed", range(6))
def test_any_block_pointer_compiles(seed):
    assert tiles.compile_for(tiles.pointer_walk(seed), ("sm_90", "gfx942")[seed // 2 % 2]).asm["ttgir"]


@pytest.mark.skipif(since(3, 9), reason="no block pointers")
@pytest.mark.filterwarnings("ignore:tl.make_block_ptr is deprecated")
@pytest.mark.parametrize("target", ["sm_80", "gfx942"])
def test_the_machine_code_is_tritons_own(monkeypatch, target):
    monkeypatch.setenv("TRITON_DISABLE_LINE_INFO", "1")
    assert matmul(MATMUL, target) == matmul(
        re.sub(r"(?<!\.)\b(make_block_ptr|load|store|advance)\(", r"tl.\1(", MATMUL), target
    )


@pytest.mark.parametrize("size", ["K", "K.to(tl.int64)"])
def test_loads_are_wide_and_pipelined(size):
    source = MATMUL.replace("(M, K)", f"(M, {size})").replace("(K, N)", f"({size}, N)")
    widths = re.findall(r"cp\.async\.c[ag]\.shared\.global .*?\], (0x\w+)", matmul(source, "sm_80"))
    assert set(widths) == {"0x10"}


POINTER = "make_block_ptr(X, (64,), (1,), (0,), (16,), (0,))"


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        (f"load({POINTER}, mask=N > 0)", "mask"),
        ("load(X, boundary_check=(0,))", "boundary_check"),
        ("make_block_ptr(X, (64, 64), (64, 1), (0, 0), (16, 16), (0, 0))", "order"),
    ],
)
def test_misuse_is_refused_as_triton_does(statement, message):
    with pytest.raises(CompilationError) as caught:
        tc.resources(cases.doing(f"result = {statement}"), (X, 64), target="sm_80")
    assert message in str(caught.value.__cause__ or caught.value.error_message)


def test_plain_pointers_keep_their_hints():
    kernel = cases.doing('store(X, load(X + 1, N > 0, 0, cache_modifier=".cg"), N > 1, cache_modifier=".wt")')
    ptx = tc.compile(kernel, (X, 64), target="sm_80").asm["ptx"]
    assert ("ld.global.cg" in ptx, "st.global.wt" in ptx) == (True, True)


def test_range_hands_on_the_hints_that_this_release_has():
    ttir = tc.compile(cases.count_down, (tc.TensorSpec([1], "int32"), 7), target="sm_80").asm["ttir"]
    assert "tt.num_stages = 2" in ttir
    assert ("licm" in ttir) == since(3, 5)


def test_range_works_out_each_argument_once_and_is_pythons_on_the_host():
    source = "from tritoncompat.language import range\n@triton.jit\ndef kernel(X):\n"
    source += "    for i in range(tl.atomic_add(X, 1), flatten=True):\n        tl.store(X + i, i)\n"
    ttir = tc.compile(generated.kernel(source), (tc.TensorSpec([1], "int32"),), target="sm_80").asm["ttir"]
    assert (ttir.count("tt.atomic_rmw"), ttir.count("scf.for")) == (1, 1)
    assert (language.range(5, 1, -2), tl.range is language.range) == (range(5, 1, -2), False)
