import math
import re
import shutil

import pytest
import torch
import triton
import triton.language as tl
from triton.compiler.errors import CompilationError

import tritoncompat as tc
from tests.support import descriptor_cases as cases
from tests.support import tiles
from tests.support.build import TARGETS, seeds, since
from tests.support.processes import ROOT, run, script
from tritoncompat.kernels._attention import attention_kernel
from tritoncompat.kernels._matmul import matmul_kernel
from tritoncompat.language import libdevice, make_tensor_descriptor
from tritoncompat.language.libdevice import tanh as imported_tanh

X = tc.TensorSpec((4096, 4096), "float16")
MATMUL_ARGS = (X, X, X, *[4096] * 6)
ATTENTION_ARGS = (X, X, X, X, *[4096] * 12)


def assembly(kernel, args, kwargs, target):
    asm = tc.compile(kernel, args, kwargs, target=target).asm
    return asm.get("ptx") or asm["amdgcn"]


def has_tma(target):
    return since(3, 3) and target in ("sm_90", "sm_100", "sm_120")


@pytest.mark.parametrize("target", TARGETS)
def test_the_reference_kernels_compile_with_tma_exactly_where_promised(target):
    matmul = assembly(matmul_kernel, MATMUL_ARGS, {"BM": 64, "BN": 32, "BK": 32, "PERSISTENT": has_tma(target)}, target)
    constants = {"BM": 64, "BN": 16, "D": 64, "SCALE": 0.1, "CAUSAL": True, "num_stages": 1}
    for text in (matmul, assembly(attention_kernel, ATTENTION_ARGS, constants, target)):
        assert bool(re.search(r"cp\.async\.bulk\.tensor\.2d\.shared", text)) == has_tma(target)
        assert bool(re.search(r"cp\.async\.bulk\.tensor\.2d\.global", text)) == has_tma(target)


@pytest.mark.parametrize(
    ("target", "async_copy"), [(t, on) for t in TARGETS for on in ((0, 1) if t.startswith("gfx") else (None,))]
)
def test_the_reference_kernels_have_a_config_that_fits(monkeypatch, target, async_copy):
    if async_copy is not None:
        monkeypatch.setenv("TRITON_HIP_USE_ASYNC_COPY", str(async_copy))
    largest_head = {"D": 256, "SCALE": 0.1, "CAUSAL": True}
    persistent = {"PERSISTENT": has_tma(target)}
    for kernel, args, kwargs in (
        (matmul_kernel, MATMUL_ARGS, persistent),
        (attention_kernel, ATTENTION_ARGS, largest_head),
    ):
        assert tc.prune(kernel, kernel.configs[-1:], args, kwargs, target=target).verdicts[0].fits is True


# The releases whose own descriptors differ most get the most draws.
@pytest.mark.parametrize("seed", seeds(5 if since(3, 5) and not since(3, 9) else 12))
def test_any_descriptor_compiles(seed):
    walk = tiles.descriptor_walk(seed)
    ptx = tiles.compile_for(walk, "sm_90").asm["ptx"]
    if since(3, 5):
        is_small = math.prod(walk.block) * getattr(torch, walk.dtype).itemsize < 128
        assert ("cp.async.bulk.tensor" in ptx) != is_small


@pytest.mark.parametrize(
    ("block", "dtype"), [((8, 32), "int64"), ((1, 64, 1, 64), "float16"), ((2, 2, 16), "float16"), ((8,), "float16")]
)
def test_blocks_that_tma_gets_wrong_use_masked_loads(block, dtype):
    walk = tiles.Walk("descriptor", dtype, block, block, (0,) * len(block), "zero", "direct")
    assert ("cp.async.bulk.tensor" in tiles.compile_for(walk, "sm_90").asm["ptx"]) == (since(3, 4) and block != (8,))


def test_offsets_may_have_64_bits_and_loads_may_start_before_the_tensor():
    kernel = cases.doing(f"d = {cases.SQUARE}; d.store([N.to(tl.int64), 0], d.load([-8, -16]))")
    assert tc.resources(kernel, (X, 64), target="sm_90").threads == 128


@pytest.mark.skipif(since(3, 4), reason="it concerns our own descriptors alone")
def test_a_choice_that_would_abort_is_an_error():
    kernel = cases.doing(f"d = {cases.SQUARE} if N > 3 else {cases.SQUARE}; d.store([0, 0], d.load([8, 0]))")
    with pytest.raises(CompilationError, match=r"not from a helper.*`a if test else b`"):
        tc.compile(kernel, (X, 64), target="sm_80")


def test_one_helper_serves_two_paddings():
    ttir = tc.compile(cases.both_paddings, (X, X), target="gfx942").asm["ttir"]
    assert "dense<0.000000e+00>" in ttir
    assert re.search("dense<0x7[EF]..>", ttir)


@triton.jit
def spelt(X, M, OURS: tl.constexpr):
    if OURS:  # noqa: SIM108
        x = make_tensor_descriptor(X, [M, M], [M, 1], [32, 32])
    else:
        x = UPSTREAM(X, [M, M], [M, 1], [32, 32])
    x.store([32, 0], x.load([0, 32]) * x.load([32, 32]))


UPSTREAM = getattr(tl, "make_tensor_descriptor", None) or getattr(tl, "_experimental_make_tensor_descriptor", None)


@pytest.mark.parametrize("target", [t for t in ("sm_80", "sm_90", "gfx942") if since(3, 4) or has_tma(t)])
def test_the_machine_code_is_upstreams(monkeypatch, target):
    monkeypatch.setenv("TRITON_DISABLE_LINE_INFO", "1")
    assert assembly(spelt, (X, 4096, True), {}, target) == assembly(spelt, (X, 4096, False), {}, target)


@triton.jit
def tanh(X):
    tl.store(X, libdevice.tanh(tl.load(X)))


@triton.jit
def tanh_by_name(X):
    tl.store(X, imported_tanh(tl.load(X)))


@pytest.mark.parametrize("kernel", [tanh, tanh_by_name], ids=["attribute", "imported"])
@pytest.mark.parametrize(("target", "symbol"), [("sm_90", "__nv_tanhf"), ("gfx942", "__ocml_tanh_f32")])
def test_libdevice_is_the_vendors(kernel, target, symbol):
    assert symbol in tc.compile(kernel, (tc.TensorSpec([1], "float32"),), target=target).asm["ttir"]


def all_messages(error):
    return f"{error} {all_messages(error.__cause__)}" if error else ""


def test_gather_compiles_or_names_the_feature_and_a_dead_branch_costs_nothing():
    assert "tt.gather" not in tc.compile(cases.reverse, (X, X, False), target="sm_90").asm["ttir"]
    if since(3, 3):
        assert "tt.gather" in tc.compile(cases.reverse, (X, X, True), target="sm_90").asm["ttir"]
    else:
        with pytest.raises(CompilationError) as caught:
            tc.compile(cases.reverse, (X, X, True), target="sm_90")
        assert "lacks the feature gather" in all_messages(caught.value)


@pytest.mark.parametrize(("statement", "rule"), cases.BROKEN_RULES)
def test_a_broken_rule_is_named(statement, rule):
    with pytest.raises(CompilationError) as caught:
        tc.resources(cases.doing(statement), (X, 64), target="sm_90")
    assert re.search(rule, str(caught.value.__cause__ or caught.value.error_message))


@pytest.mark.parametrize(
    ("file", "counts"),
    [
        ("language/__init__.py", True),
        pytest.param("_shim/language/early_descriptors.py", True, marks=pytest.mark.once),
        pytest.param("_triton/tuner/stock.py", False, marks=pytest.mark.once),
    ],
)
def test_an_upgrade_changes_a_kernels_key_only_if_the_language_changed(tmp_path, file, counts):
    shutil.copytree(ROOT / "tritoncompat", tmp_path / "tritoncompat")
    source = """
        import triton
        from tritoncompat.language import make_tensor_descriptor

        @triton.jit
        def kernel(X):
            make_tensor_descriptor(X, [64], [1], [64])

        print(kernel.cache_key)
    """
    before = script(tmp_path, source)
    assert script(tmp_path, source) == before
    edited = tmp_path / "tritoncompat" / file
    edited.write_text(edited.read_text() + "# the next release\n")
    assert (script(tmp_path, source) != before) == counts


def test_values_in_the_interpreter():
    # The switch must be set before Triton is imported, and up to 3.5 one interpreted launch breaks later compiles.
    done = run(
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        "tests/shim/language/interpreted.py",
        "tests/shim/language/interpreted_launches.py",
        env={"TRITON_INTERPRET": 1},
        cwd=ROOT,
    )
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr
    assert " passed" in done.stdout
