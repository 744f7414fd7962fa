"""Run by test_language.py under TRITON_INTERPRET=1."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import tritoncompat as tc
from tests.support import descriptor_cases as cases
from tests.support import tiles
from tests.support.build import BUILD, seeds, since
from tritoncompat.kernels import attention, matmul

not_on_fb = pytest.mark.skipif(BUILD == "fb", reason="its interpreter fails on its own tl.dot and descriptor stores")
layouts = st.sampled_from(cases.LAYOUTS)


@not_on_fb
@pytest.mark.parametrize("seed", seeds(12))
def test_descriptors(seed):
    walk = tiles.descriptor_walk(seed)
    if walk.dtype not in ("bfloat16", "float8_e5m2"):  # the interpreter does not convert them rightly
        tiles.check(walk, "cpu")


@pytest.mark.parametrize("seed", seeds(8))
def test_block_pointers(seed):
    walk = tiles.pointer_walk(seed)
    if walk.dtype != "bfloat16":
        tiles.check(walk, "cpu")


@pytest.mark.parametrize(("statement", "rule"), cases.BROKEN_RULES)
def test_a_broken_rule_is_named(statement, rule):
    with pytest.raises(Exception, match=rule):
        cases.doing(statement)[(1,)](torch.zeros(64, 64, dtype=torch.float16), 64)


@pytest.mark.parametrize(
    ("size", "offset", "inside"), [(-5, 0, 0), (2**40, 2**40 - 3, 3), (9, -(2**35), 0), (2**33, -6, 10)]
)
def test_block_pointers_with_sizes_and_offsets_of_any_width(size, offset, inside):
    pointer = f"make_block_ptr(X, [{size}], [0], [{offset}], [16], [0])"
    x = torch.ones(1)
    cases.doing(f"tl.store(X, tl.sum(load({pointer}, boundary_check=[0], padding_option='zero')))")[(1,)](x, 0)
    assert x.item() == inside


def test_range():
    out = torch.zeros(1, dtype=torch.int32)
    cases.count_down[(1,)](out, 7)
    assert out.item() == 7 + 5 + 3 + 1 + 4 * (0 + 1 + 2)


def test_one_helper_serves_two_paddings():
    cases.check_both_paddings("cpu")


def test_gather():
    cases.check_reverse("cpu", use_gather=since(3, 3))


@not_on_fb
@settings(max_examples=3)
@given(st.tuples(*[st.integers(0, 300)] * 3), st.tuples(layouts, layouts))
def test_matmul(sizes, layouts):
    cases.check_matmul(sizes, layouts, torch.float16, "cpu")


@not_on_fb
@settings(max_examples=2)
@given(st.integers(1, 270), st.integers(1, 270), st.sampled_from([64, 128, 256]), st.booleans(), layouts)
def test_attention(queries, keys, size, causal, layout):
    cases.check_attention(queries, keys, size, causal, layout, torch.float16, "cpu")


def test_bad_inputs():
    half = torch.zeros(1, 1, 4, 32, dtype=torch.float16)
    with pytest.raises(ValueError, match="all float16 or all bfloat16"):
        matmul(half[0, 0].float(), half[0, 0].float().T)
    with pytest.raises(ValueError, match=r"\(M, K\) and \(K, N\)"):
        matmul(half[0, 0], half[0, 0])
    with pytest.raises(ValueError, match="64, 128 or 256"):
        attention(half, half, half)


def test_an_interpreted_kernel_cannot_be_measured():
    with pytest.raises(tc.UnsupportedError, match="TRITON_INTERPRET"):
        tc.resources(cases.reverse, (), target="sm_90")
