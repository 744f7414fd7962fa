"""What the samples of the kernel language's polyfills cannot show: whole dialects, and the errors that must stay."""

import textwrap

import pytest
import triton.language as tl
from triton.compiler import ASTSource, CompilationError

import tritoncompat as tc
from tests.support.build import BUILD
from tritoncompat._install.polyfills import catalogue, probes, usage
from tritoncompat._install.polyfills.entry import Sample

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")

PRELUDE = """
@triton.jit
def kernel(x_ptr, out_ptr):
    x = tl.load(x_ptr + tl.arange(0, 16))
    half, brain, byte, word = x.to(tl.float16), x.to(tl.bfloat16), x.to(tl.uint8), x.to(tl.int32)
    flag = tl.load(x_ptr.to(tl.pointer_type(tl.int1)))
    square = x[:, None] + x[None, :]
    is_first = tl.program_id(0) == 0
"""

# For each release, statements that compile by its rules and by no other dialect's.
SIGNS = {
    "3.1": ["tl.exp(half * 0.5)"],
    "3.2": ["tl.log(tl.sum(brain, 0))", "if is_first: half = half * 0.5"],
    "3.6": ["tl.arange(0, min(4, 8))", "tl.exp(tl.maximum(half, 0.0))", "if is_first: brain += tl.sum(brain, 0)"],
    "3.9": ["if is_first: half = tl.maximum(half, 0.0)"],
}

# What those releases give. On each of them, the test below checks its own column against stock Triton.
TYPES = {
    "half * 0.5": ("float32", "float16", "float16", "float16"),
    "2 * brain": ("float32", "bfloat16", "bfloat16", "bfloat16"),
    "half / 2": ("float32", "float32", "float32", "float32"),
    "(byte & 15) - 8": ("int32", "uint8", "uint8", "uint8"),
    "1 << byte": ("int32", "uint8", "uint8", "uint8"),
    "x * 1e-50": ("float64", "float32", "float32", "float32"),
    "tl.cdiv(x.to(tl.int8), 4)": ("int32", "int8", "int8", "int8"),
    "tl.where(is_first, half, 0.0)": ("float32", "float16", "float16", "float16"),
    "flag": ("int8", "int1", "int1", "int1"),
    "tl.sum(brain, 0)": ("float32", "float32", "bfloat16", "bfloat16"),
    "tl.cumsum(brain, 0)": ("float32", "float32", "float32", "bfloat16"),
    "tl.maximum(brain, brain)": ("float32", "float32", "float32", "bfloat16"),
    "tl.clamp(half, 0.0, 1.0)": ("float32", "float32", "float32", "float16"),
    "max(byte, 1)": ("int32", "int32", "int32", "uint8"),
    "tl.fma(half, 0.5, half)": ("float32", "float32", "float32", "float16"),
    "tl.fdiv(half, half)": ("float16", "float16", "float16", "float32"),
}


def source_with(*statements):
    return probes.source_of(Sample(PRELUDE + textwrap.indent("\n".join(statements), "    "), given=(), expected=()))


def front_end(*statements):
    """Return the IR of a kernel under `install`, and the names of the entries that it used."""
    with tc.install(), usage.apart() as uses:
        options = {"enable_fp_fusion": True}
        ir = probes.front_end(source_with(*statements), tc.Target.parse("sm_80"), options, ASTSource.make_ir)
    return ir, {use.polyfill for use in uses}


def is_needed(name):
    return next(polyfill for polyfill in catalogue.entries() if polyfill.name == name).is_needed()


@pytest.mark.parametrize("release", SIGNS)
def test_a_kernel_gets_all_rules_of_the_release_that_takes_it(release):
    if (BUILD, release) == ("fb", "3.2"):
        pytest.skip("Meta's fork still widens a sum of bf16, so it takes this kernel as it is")
    column = list(SIGNS).index(release)
    checks = [f"tl.static_assert(({form}).dtype == tl.{types[column]}, {form!r})" for form, types in TYPES.items()]
    ir, used = front_end(*SIGNS[release], *checks, "tl.store(out_ptr + tl.arange(0, 16), x % 3.0)")
    assert used == ({f"rules-of-{release}"} if is_needed(f"rules-of-{release}") else set())
    assert ("math.floor" in ir, "arith.remf" in ir) == ((True, False) if column < 2 else (False, True))


def test_a_new_form_brings_the_new_rules():
    ir, _ = front_end("if is_first and is_first and is_first: tl.store(out_ptr + tl.arange(0, 16), half * 0.25)")
    products = [line for line in ir.splitlines() if "arith.mulf" in line]
    assert len(products) == 1
    assert "xf16>" in products[0]


def test_an_old_form_brings_the_old_rules():
    ir, _ = front_end("tl.dot(square, square, False)", "tl.store(out_ptr + tl.arange(0, 16), half * 0.25)")
    products = [line for line in ir.splitlines() if "arith.mulf" in line]
    assert len(products) == 1
    assert "xf32>" in products[0]


@pytest.mark.parametrize(
    "statements",
    [
        pytest.param(["tl.exp(half)"], id="exp of fp16"),
        pytest.param(["tl.exp(half * 0.5)", "if is_first: half = half * 0.5"], id="the rules of two releases"),
        pytest.param(["tl.dot(square, tl.zeros([8, 16], tl.float32))"], id="inner sizes that differ"),
        pytest.param(["tl.dot(tl.zeros([2, 16], tl.float32), square, square)"], id="an accumulator that is too big"),
        pytest.param(["tl.dot(tl.zeros([16, 8], tl.float16), tl.zeros([8, 16], tl.float16))"], id="K of 8 for fp16"),
        pytest.param(["tl.dot(half[:, None] + half, half[:, None] + half, out_dtype=tl.bfloat16)"], id="fp16 to bf16"),
        pytest.param(["tl.gather(square, word, 0)"], id="gather with another rank"),
        pytest.param(["tl.gather(x, x, 0)"], id="gather by floats"),
        pytest.param(["tl.squeeze(square, 0)"], id="squeeze of a long axis"),
        pytest.param(["tl.softmax(square, dim=2)"], id="softmax along no axis"),
        pytest.param(["tl.flip(square, 2)"], id="flip along no axis"),
        pytest.param(["bool(x)"], id="bool of a tensor"),
        pytest.param(["for index in tl.range(4, no_such_hint=True): pass"], id="a hint of no release"),
    ],
)
def test_what_no_release_takes_is_still_refused(statements):
    with pytest.raises(CompilationError):
        front_end(*statements)


@pytest.mark.parametrize(
    ("call", "is_wrong_natively"),
    [
        ("tl.softmax(square, 1)", True),
        ("tl.softmax(square, dim=-1)", True),
        ("square.softmax(1)", True),
        ("tl.softmax(square)", False),
        ("tl.softmax(square, 0)", False),
        ("tl.softmax(square, 1, keep_dims=True)", False),
    ],
)
def test_only_a_wrong_softmax_leaves_stocks_key(call, is_wrong_natively):
    source = source_with(call)
    stock_key = source.hash()
    with tc.install():
        assert (source.hash() != stock_key) == (is_wrong_natively and is_needed("softmax-axis"))


def test_the_literals_of_a_compare_and_swap_become_int64():
    swap = "if is_first: old = tl.atomic_cas(out_ptr.to(tl.pointer_type(tl.int64)), 0, 1)"
    ir, _ = front_end("old = tl.full([], 0, tl.int64)", swap)
    assert "(!tt.ptr<i64>, i64, i64) -> i64" in ir


def test_a_gather_that_is_too_big_to_emulate_says_so():
    if hasattr(tl, "gather"):
        pytest.skip("this Triton has its own")
    with pytest.raises(CompilationError, match="2,048 indices into 2,048 positions"):
        front_end("places = tl.arange(0, 2048)", "tl.gather(places, places, 0)")


def test_a_function_that_cannot_be_filled_in_gets_a_note():
    if hasattr(tl, "clmul"):
        pytest.skip("this Triton has it")
    with pytest.raises(CompilationError, match=r"lacks tl\.clmul.*shifts"):
        front_end("tl.clmul(word, word)")
