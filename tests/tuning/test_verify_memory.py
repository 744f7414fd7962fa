"""Verifying launches a kernel several times. All memory must end as after one launch."""

import pytest
import torch
import triton
import triton.language as tl

import tritoncompat as tc

pytestmark = pytest.mark.once

ONLY = [triton.Config({"B": 8}, num_stages=3)]


@triton.jit
def through_table(Table, B: tl.constexpr):
    pointer = tl.load(Table).to(tl.pointer_type(tl.float32)) + tl.arange(0, B)
    tl.store(pointer, tl.load(pointer) + 1)


@triton.jit
def through_address(address, B: tl.constexpr):
    tl.store(address.to(tl.int64).to(tl.pointer_type(tl.float32)) + tl.arange(0, B), 1.0)


@triton.jit
def copy(X, Out, B: tl.constexpr):
    tl.store(Out + tl.arange(0, B), tl.load(X + tl.arange(0, B)))


@pytest.mark.parametrize("kernel", [through_table, through_address])
def test_a_kernel_that_makes_pointers_from_integers_is_launched_once(warm_gpu, kernel):
    behind = torch.zeros(8)
    warm_gpu.effect = lambda launch, tensors: behind.add_(1)
    argument = torch.tensor([behind.data_ptr()]) if kernel is through_table else behind.data_ptr()
    with pytest.warns(RuntimeWarning, match="not verified: it reaches memory that is not among its arguments"):
        tc.autotune(ONLY, [], verify=True)(kernel)[(1,)](argument)
    assert behind.unique().tolist() == [1]


@pytest.mark.parametrize("part", [slice(None), slice(16, None), slice(32)])
def test_arguments_that_alias_through_dlpack(warm_gpu, part):
    memory = torch.ones(64)
    alias = torch.from_dlpack(memory[part])
    warm_gpu.effect = lambda launch, tensors: memory.add_(1)
    tc.autotune(ONLY, [], verify=True)(copy)[(1,)](memory, alias)
    assert (len(warm_gpu.launched) > 1, memory.unique().tolist()) == (True, [2])


@pytest.mark.parametrize("during_launch", [1, 2, 3])
def test_what_another_stream_writes_elsewhere_in_the_storage_stays(warm_gpu, during_launch):
    memory = torch.zeros(64)

    def effect(launch, tensors):
        memory[:8] += 1
        if len(warm_gpu.launched) == during_launch:
            memory[32:] = 9

    warm_gpu.effect = effect
    tc.autotune(ONLY, [], verify=True)(copy)[(1,)](torch.ones(8), memory[:8])
    assert len(warm_gpu.launched) > 3
    assert memory.tolist() == [1] * 8 + [0] * 24 + [9] * 32


@pytest.mark.parametrize("name", ["float4_e2m1fn_x2", "complex128", "complex64", "float8_e8m0fnu", "uint16", "bool"])
def test_a_tensor_of_any_type_is_verified(warm_gpu, name):
    memory = torch.zeros(64, dtype=torch.uint8)
    odd = triton.reinterpret(memory.view(getattr(torch, name)), tl.uint8)
    warm_gpu.effect = lambda launch, tensors: memory.fill_(1 if launch.num_stages == 1 else 64 * (name != "bool"))
    with pytest.warns(RuntimeWarning, match="left out B=8 num_warps=4 num_stages=3"):
        tc.autotune(ONLY, [], verify=True)(copy)[(1,)](odd, odd)
    assert memory.unique().tolist() == [1]
