"""Memory after a tune is memory after one launch of the winner. What is copied follows from each release's IR."""

import contextlib

import pytest
import torch
import triton
import triton.language as tl

import tritoncompat as tc
from tests.support import generated, memory_programs, stand_in
from tests.support.build import seeds, since
from tritoncompat._triton.compile import accesses


@pytest.mark.filterwarnings("ignore:Unknown Triton type")  # Meta's fork says so of a tuple
@pytest.mark.parametrize("seed", seeds(12 if since(3, 9) else 3))
def test_memory_ends_as_after_one_launch_of_the_winner(seed):
    program = memory_programs.draw(seed)
    memory, expected = program.memory("cpu"), program.memory("cpu")
    is_installed = seed % 3 == 0
    with stand_in.gpu("sm_80") as gpu, tc.install(verify=False) if is_installed else contextlib.nullcontext():
        gpu.cost = lambda launch: launch.B + launch.num_warps
        gpu.effect = lambda launch, tensors: program.launch_in_torch(memory, launch.B)
        if is_installed:
            tuned = triton.autotune(program.configs, [])(program.kernel)
        else:
            tuned = tc.autotune(program.configs, [], verify=None if seed % 3 == 1 else False)(program.kernel)
        tuned[(1,)](*program.arguments(memory))
    assert len(gpu.launched) > 3
    program.launch_in_torch(expected, min(config.kwargs["B"] for config in program.configs))
    assert torch.equal(torch.stack(memory), torch.stack(expected))


@triton.jit(noinline=True)
def store_in_call(pointer):
    tl.store(pointer, 1.0)


@triton.jit
def everything(Read, Stored, Added, Lock, Index, Called, ByAssembly, Unused, N):
    if N == 7:
        return
    first, second = Read, Stored
    for i in range(N):
        tl.store(second + tl.load(Index + i), tl.sum(tl.load(first + tl.arange(0, 8))))
        first += 8
        second += 1
    for _ in range(N):  # whose values have the names of the first loop's
        tl.atomic_add(Added, tl.load(first))
    while tl.atomic_cas(Lock, 0, 1) == 1:
        pass
    store_in_call(Called)
    tl.inline_asm_elementwise("{ prefetch.global.L2 [$1]; }", "=r,l", [ByAssembly], tl.int32, is_pure=False, pack=1)


def by_name(kernel, arguments, target):
    found = accesses.of_ir(tc.compile(kernel, arguments, target=target).asm["ttir"])
    kinds = (found.read, found.written, found.atomic, found.steering)
    return [" ".join(sorted(kernel.arg_names[place.pointer] for place in places)) for places in kinds]


def test_each_argument_is_counted_for_what_is_done_to_it():
    floats, integers = tc.TensorSpec([64], "float32"), tc.TensorSpec([64], "int32")
    assert by_name(everything, (floats, floats, floats, integers, integers, floats, floats, floats, 5), "sm_80") == [
        "Added ByAssembly Index Lock Read",
        "Added ByAssembly Called Lock Stored",
        "Added Lock",
        "Index Lock",
    ]


@pytest.mark.skipif(not since(3, 4), reason="no descriptors on the host")
@pytest.mark.parametrize("target", ["sm_80", "sm_90"])
def test_descriptors_from_the_host_are_followed_with_and_without_tma(target):
    source = """
        @triton.jit
        def kernel(x, N, y, Z):
            y.store([0, 0], x.load([0, 0]))
            tl.store(Z, tl.load(Z) + N)
    """
    x, y, z = torch.ones(16, 16), torch.zeros(16, 16), torch.zeros(1)

    def effect(launch, tensors):
        y[: launch.num_warps] = 1
        z.add_(5)

    with stand_in.gpu(target) as gpu:
        gpu.effect, gpu.cost = effect, lambda launch: launch.num_warps
        x_and_y = [tc.tensor_descriptor(each, [16, 16]) for each in (x, y)]
        configs = [triton.Config({}, num_warps=warps, pre_hook=lambda named: None) for warps in (1, 2)]
        tc.autotune(configs, [], verify=False)(generated.kernel(source))[(1,)](x_and_y[0], 5, x_and_y[1], z)
    assert (y.sum().item(), z.item()) == (16, 5)


def test_a_build_with_optimisation_off_runs_where_no_other_is_right(gpu, tmp_path):
    @triton.heuristics({"B": lambda named: 8})
    @triton.jit
    def double(X, Out, B: tl.constexpr):
        tl.store(Out + tl.arange(0, B), 2 * tl.load(X + tl.arange(0, B)))

    gpu.effect = lambda launch, tensors: tensors[1].copy_(tensors[0] * (2 if stand_in.is_unoptimized(launch) else 3))
    tuned = tc.autotune([triton.Config({}, num_stages=1)], [], verify=True)(double)
    x, out = torch.ones(8), torch.zeros(8)
    with pytest.warns(RuntimeWarning, match=r"from that of num_warps=4 num_stages=1 \(optimisation off\)"):
        tuned[(1,)](x, out)
    unoptimized = tuned[(1,)](x, out.zero_())
    assert out.unique().tolist() == [2]
    optimized = double[(1,)](x, out, num_stages=1)
    assert unoptimized.asm["ptx"] == optimized.asm["ptx"]
    assert len(unoptimized.asm["cubin"]) > len(optimized.asm["cubin"])
