import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import triton

import tritoncompat as tc
from tests.support import generated
from tests.support.build import BUILD, since

X = torch.zeros(64, 512, dtype=torch.float16)


@pytest.mark.once
@pytest.mark.parametrize(
    ("tensor", "block", "rules"),
    [
        (X, [8, 8], []),
        (X[8:, 8:-1], [1, 512], []),
        (torch.zeros(64, 511, dtype=torch.float16), [8, 8], ["strides"]),
        (X[:, 1:], [8, 8], ["alignment"]),
        (X.T, [8, 8], ["strides"]),
        (X, [8, 4], ["inner_block"]),
        (X, [8, 24], ["block"]),
        (X, [8], ["rank"]),
        (X.view(2, 2, 2, 2, 4, 512), [1] * 5 + [8], ["rank"]),
        (X.bool(), [8, 16], ["dtype"]),
        (X.to(torch.complex64), [8, 8], ["dtype"]),
        (tc.TensorSpec((2, 64), "float16", strides=(2**39, 1)), [2, 8], ["strides"]),
        (X[:0], [8, 8], ["empty"]),
        (tc.TensorSpec([2**31], "int8"), [16], ["size"]),
        (tc.TensorSpec((4, 5), "float32", offset=1), [4, 2], ["alignment", "strides", "inner_block"]),
    ],
)
def test_each_broken_rule_is_named_with_a_cure(tensor, block, rules):
    problems = tc.descriptor_problems(tensor, block)
    assert [problem.rule for problem in problems] == rules
    if problems:
        with pytest.raises(tc.DescriptorError) as caught:
            tc.tensor_descriptor(tensor, block)
        assert all(problem.cure and problem.cure in str(caught.value) for problem in problems)


@pytest.mark.parametrize(
    ("view", "overruns"), [(X[:, :100], True), (X[0, :100], True), (X[:, :104], False), (X[0, :100].clone(), False)]
)
def test_a_narrow_view_is_refused_unless_the_caller_knows_better(view, overruns):
    block = [8] * view.dim()
    assert [problem.rule for problem in tc.descriptor_problems(view, block)] == ["overrun"] * overruns
    if overruns:
        with pytest.raises(tc.DescriptorError, match=r"overrun: .* Pass read_only=True"):
            tc.tensor_descriptor(view, block)
    for options in [{"read_only": True}, {"spare_padding": True}] if overruns else [{}]:
        assert not since(3, 4) or tc.tensor_descriptor(view, block, **options).base is view


def test_what_looks_like_padding_is_not_taken_for_spare():
    with pytest.raises(tc.DescriptorError, match="overrun"):
        tc.tensor_descriptor(X[:, :511], [8, 8])


@pytest.mark.skipif(not since(3, 4), reason="no descriptors on the host")
def test_a_block_of_ones_waits_for_its_hook():
    assert tc.tensor_descriptor(X, [1, 1]).block_shape == [1, 1]


@pytest.mark.skipif(not since(3, 3), reason="no TMA")
@pytest.mark.parametrize(
    ("width", "n", "has_exact_path"), [("N", 33, True), ("N", 48, False), ("33", 0, True), ("40", 0, False)]
)
def test_a_store_by_tma_has_an_exact_path_only_where_rows_may_be_ragged(width, n, has_exact_path):
    source = f"""
        @triton.jit
        def put(d):
            d.store([0, 0], tl.full([16, 64], 1, tl.float16))

        @triton.jit
        def kernel(X, N):
            put(make_tensor_descriptor(X, [16, {width}], [64, 1], [16, 64]))
    """
    code = tc.compile(generated.kernel(source), (X, n), target="sm_90").asm
    assert ("cp.async.bulk.tensor" in code["ptx"], "tt.store" in code["ttir"]) == (True, has_exact_path)


@pytest.mark.skipif(not since(3, 3), reason="no TMA")
def test_a_loop_that_ends_in_such_a_store_can_be_flattened():
    source = """
        @triton.jit
        def kernel(X, N):
            d = make_tensor_descriptor(X, [64, N], [512, 1], [16, 64])
            for row in tl.range(0, N, 16, flatten=True):
                total = tl.zeros([16, 64], tl.float16)
                for column in range(0, N, 64):
                    total += d.load([row, column])
                d.store([row, 0], total * 2)
    """
    assert "tt.store" in tc.compile(generated.kernel(source), (X, 100), target="sm_90").asm["ttir"]


def test_a_host_descriptor_is_tritons_or_names_the_feature():
    if since(3, 4):
        descriptor = tc.tensor_descriptor(X, (8, 16))
        assert type(descriptor).__module__ == "triton.tools.tensor_descriptor"
        assert (descriptor.base is X, list(descriptor.strides), descriptor.block_shape) == (True, [512, 1], [8, 16])
    else:
        with pytest.raises(tc.UnsupportedError, match=r"tma\.host.*make_tensor_descriptor"):
            tc.tensor_descriptor(X, (8, 16))


MADE = "make_tensor_descriptor({}, [N, 64], [64, 1], [8, 32])"


def choosing(first, second, loop="while tl.load(X) > 0"):
    """A kernel that makes its descriptor anew in nested branches and loops."""
    body = f"""\
        d = {first}
        for i in range(N):
            if i % 2 == 0:
                d = {second}
            tl.store(X + i, tl.sum(d.load([i * 8, 0])))
        if N > 3:
            {loop}:
                d = {second}
        tl.store(X, tl.sum(d.load([0, 0])))
    """
    source = f"@triton.jit\ndef helper(X, N):\n    return {MADE.format('X')}\n@triton.jit\ndef kernel(X, Y, N):\n"
    return generated.kernel(source + textwrap.indent(textwrap.dedent(body), "    "))


@pytest.mark.parametrize("target", ["sm_80", "sm_90"])
def test_a_descriptor_is_made_anew_in_nested_branches_and_loops(target):
    # On these two builds, Triton's own descriptor does not get through a `while` on Hopper.
    loop = {"loop": "for _ in range(N)"} if BUILD in ("3.4", "fb") and target == "sm_90" else {}
    code = tc.compile(choosing(MADE.format("X"), MADE.format("Y"), **loop), (X, X, 37), target=target).asm
    assert ("cp.async.bulk.tensor" in code["ptx"]) == (target == "sm_90" and since(3, 3))
    assert "scf.if" in code["ttir"] or "arith.select" in code["ttir"]


@pytest.mark.skipif(since(3, 4), reason="any descriptor can be chosen")
@pytest.mark.parametrize(
    ("first", "second"),
    [(MADE.format("X"), "helper(Y, N)"), ("helper(X, N)", MADE.format("Y"))],
    ids=["later", "first"],
)
def test_choosing_a_helpers_result_gives_the_rule(first, second):
    with pytest.raises(triton.CompilationError, match=r"cannot choose the descriptor d .* not from a helper's result"):
        tc.compile(choosing(first, second), (X, X, 37), target="sm_90")


@pytest.mark.once
def test_the_decorator_passes_arguments_and_results():
    assert tc.scratch_allocator()(lambda a, b: a - b)(3, b=1) == 2


@pytest.mark.skipif(not since(3, 3), reason="no allocator")
class TestAllocator:
    @staticmethod
    def current():
        held = triton.runtime._allocation._allocator
        return held.get() if since(3, 5) else held

    @pytest.fixture(autouse=True)
    def _none_at_first(self):
        before = self.current()
        triton.set_allocator(triton.runtime._allocation.NullAllocator())
        yield
        triton.set_allocator(before)

    def has_one(self):
        return type(self.current()).__name__ != "NullAllocator"

    def test_it_lasts_for_the_block_even_when_nested(self):
        with tc.scratch_allocator():
            with tc.scratch_allocator():
                pass
            assert self.has_one()
        assert not self.has_one()

    def test_the_users_own_stays_whenever_it_was_set(self):
        with tc.scratch_allocator():
            triton.set_allocator(print)
        with tc.scratch_allocator():
            assert self.current() is print
        assert self.current() is print

    def test_one_thread_leaving_does_not_take_it_from_another(self):
        entered, left = threading.Event(), threading.Event()

        @tc.scratch_allocator()
        def worker():
            entered.set()
            left.wait(60)
            return self.has_one()

        with ThreadPoolExecutor(1) as pool:
            with tc.scratch_allocator():
                result = pool.submit(worker)
                entered.wait(60)
            left.set()
        assert result.result()
        assert not self.has_one()
