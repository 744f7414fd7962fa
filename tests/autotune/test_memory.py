"""A tune launches a kernel many times. All memory must end as after one launch, with no more copied than that takes."""

import contextlib
import gc
import weakref

import pytest
import torch
import triton
import triton.language as tl
from triton.runtime.autotuner import Autotuner

import tritoncompat as tc
from tests.support.tuning import by_cost, sized
from tritoncompat._autotune.memory import allocations, backup

pytestmark = pytest.mark.once

ONLY = [triton.Config({"B": 8}, num_stages=3)]
BY_WARPS = [triton.Config({"B": 8}, num_warps=warps) for warps in (2, 1)]
# A tune by default, and the full check of a single config.
WAYS = pytest.mark.parametrize(("configs", "verify"), [(sized(8, 16), None), (ONLY, True)], ids=["tune", "verify"])


@triton.jit
def increment(X, B: tl.constexpr):
    tl.store(X + tl.arange(0, B), tl.load(X + tl.arange(0, B)) + 1)


@triton.jit
def copy(X, Out, B: tl.constexpr):
    tl.store(Out + tl.arange(0, B), tl.load(X + tl.arange(0, B)))


@triton.jit
def through_table(Table, B: tl.constexpr):
    pointer = tl.load(Table).to(tl.pointer_type(tl.float32)) + tl.arange(0, B)
    tl.store(pointer, tl.load(pointer) + 1)


@triton.jit
def through_tables(Tables, B: tl.constexpr):
    through_table(tl.load(Tables).to(tl.pointer_type(tl.int64)), B)


@triton.jit
def append(Count, Slots, B: tl.constexpr):
    tl.store(Slots + tl.atomic_add(Count, 1), 1.0)


def adding_to(gpu, tensor):
    gpu.effect = lambda launch, tensors: tensor.data.add_(1)
    return tensor


@pytest.fixture
def copies(monkeypatch):
    """The sizes in bytes of what is copied on the device."""
    sizes = []
    real = torch.Tensor.clone
    monkeypatch.setattr(torch.Tensor, "clone", lambda tensor: sizes.append(tensor.nbytes) or real(tensor))
    return sizes


@pytest.fixture
def full_device(monkeypatch):
    """A device with room for copies of 256 KiB."""
    monkeypatch.setattr(backup, "_ALWAYS_TRIED_BYTES", 0)
    monkeypatch.setattr(allocations, "room", lambda device: 2**20)


@WAYS
def test_an_update_in_place(warm_gpu, configs, verify):
    x = adding_to(warm_gpu, torch.zeros(16, requires_grad=True))
    tc.autotune(configs, [], verify=verify)(increment)[(1,)](x)
    assert (len(warm_gpu.launched) > 3, x.unique().tolist(), x._version) == (True, [1], 0)


def test_a_loser_leaves_no_partial_results(warm_gpu):
    out = torch.zeros(16)
    warm_gpu.cost = lambda launch: launch.B
    warm_gpu.effect = lambda launch, tensors: out[: launch.B].fill_(16 / launch.B)
    tc.autotune(sized(8, 16), [])(copy)[(1,)](torch.ones(16), out)
    assert out.tolist() == [2] * 8 + [0] * 8


def test_a_counter_that_picks_addresses_starts_anew_for_each_launch(warm_gpu):
    count, slots = torch.zeros(1, dtype=torch.int32), torch.zeros(2)

    def effect(launch, tensors):
        slots[int(count)] = 1
        count.add_(1)

    warm_gpu.effect = effect
    tc.autotune(BY_WARPS, [])(append)[(1,)](count, slots)
    assert (count.item(), slots.tolist()) == (1, [1, 0])


@WAYS
def test_memory_behind_a_table_is_found(warm_gpu, configs, verify):
    behind = adding_to(warm_gpu, torch.zeros(64))
    tc.autotune(configs, [], verify=verify)(through_table)[(1,)](torch.tensor([behind[16:].data_ptr(), 0, 4096]))
    assert (len(warm_gpu.launched) > 3, behind.unique().tolist()) == (True, [1])


@pytest.mark.parametrize("kind", ["foreign", "table of tables"])
def test_memory_that_cannot_be_found_gets_one_launch(warm_gpu, tmp_path, kind):
    foreign = torch.zeros(16).numpy().copy()
    table = torch.tensor([foreign.ctypes.data])
    kernel, argument = (
        (through_table, table) if kind == "foreign" else (through_tables, torch.tensor([table.data_ptr()]))
    )
    with pytest.warns(RuntimeWarning, match="launched once, untimed.* it writes the memory at"):
        tc.autotune(sized(8, 16), [])(kernel)[(1,)](argument)
    assert [launch.B for launch in warm_gpu.launched] == [8]
    tc.save_winners(tmp_path / "winners.json")
    assert kernel.__name__ not in (tmp_path / "winners.json").read_text()


@WAYS
@pytest.mark.parametrize("part", [slice(None), slice(16, None), slice(32)])
def test_arguments_that_alias_through_dlpack(warm_gpu, configs, verify, part):
    memory = torch.ones(64)
    alias = torch.from_dlpack(adding_to(warm_gpu, memory)[part])
    tc.autotune(configs, [], verify=verify)(copy)[(1,)](memory, alias)
    assert (len(warm_gpu.launched) > 1, memory.unique().tolist()) == (True, [2])


@WAYS
@pytest.mark.parametrize("during_launch", [1, 2, 3])
def test_what_another_thread_writes_elsewhere_in_the_storage_stays(warm_gpu, configs, verify, during_launch):
    memory = torch.zeros(64)

    def effect(launch, tensors):
        memory[:12] += 1  # which is past the view
        if len(warm_gpu.launched) == during_launch:
            memory[32:] = 9

    warm_gpu.effect = effect
    tc.autotune(configs, [], verify=verify)(increment)[(1,)](memory[:8])
    assert len(warm_gpu.launched) > 3
    assert memory.tolist() == [1] * 12 + [0] * 20 + [9] * 32


def test_an_interrupted_tune_leaves_the_memory_as_it_was(warm_gpu):
    def do_bench(call, quantiles):
        call()
        raise KeyboardInterrupt

    x = adding_to(warm_gpu, torch.zeros(16))
    with pytest.raises(KeyboardInterrupt):
        tc.autotune(sized(8, 16), [], do_bench=do_bench)(increment)[(1,)](x)
    assert not x.any()


def test_inputs_are_not_copied_and_outputs_only_if_configs_can_write_other_elements(warm_gpu, copies):
    for configs, expected in [(BY_WARPS, []), (sized(8, 16), [64])]:
        tc.autotune(configs, [], verify=False)(copy)[(1,)](torch.ones(1024), torch.zeros(16))
        assert copies == expected


@pytest.mark.parametrize("kernel", [copy, increment])
def test_a_cache_that_fills_the_device_is_tuned_restored_and_compared(warm_gpu, full_device, copies, kernel):
    cache = torch.ones(2**20)
    rows = cache[2**19 :]
    warm_gpu.cost = lambda launch: launch.B / launch.num_stages
    warm_gpu.effect = lambda launch, tensors: rows[: launch.B].add_(2 if launch.num_stages == 3 else 1)
    configs = [triton.Config({"B": size}, num_stages=stages) for size, stages in [(8, 1), (8, 3), (16, 1)]]
    tuned = tc.autotune(configs, [], do_bench=by_cost(warm_gpu))(kernel)
    with pytest.warns(RuntimeWarning, match="left out B=8 num_warps=4 num_stages=3"):
        tuned[(1,)](*([torch.ones(16)] if kernel is copy else []), cache)
    assert (tuned.best_config is configs[0], cache.sum(), max(copies)) == (True, 2**20 + 8, 2**16)


def test_with_no_room_on_the_host_either_only_what_needs_no_copy_is_tuned(warm_gpu, full_device, monkeypatch):
    monkeypatch.setattr(allocations, "host_room", lambda: 0)
    tc.autotune(BY_WARPS, [])(copy)[(1,)](torch.ones(16), torch.ones(2**20))
    tc.autotune(sized(8, 16), [])(increment)[(1,)](torch.zeros(2**20))  # zeros take no room
    assert len(warm_gpu.launched) > 8
    warm_gpu.launched.clear()
    with pytest.warns(
        RuntimeWarning, match=r"launched once, untimed.* no room for a copy of X, which it changes \(4 MiB"
    ):
        tc.autotune(sized(8, 16), [])(increment)[(1,)](torch.ones(2**20))
    assert len(warm_gpu.launched) == 1


def test_copies_make_way_for_the_timer(warm_gpu, copies):
    def do_bench(call, quantiles):
        call()
        if len(warm_gpu.launched) == 1:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return [1 / warm_gpu.launched[-1].B] * 3

    x = adding_to(warm_gpu, torch.ones(16))
    tuned = tc.autotune(sized(8, 16), [], do_bench=do_bench, verify=False)(increment)
    tuned[(1,)](x)
    assert (tuned.best_config.kwargs, x.unique().tolist(), copies) == ({"B": 16}, [2], [64])


def test_a_triton_that_keeps_only_binaries_changes_nothing(gpu, monkeypatch, copies):
    monkeypatch.setenv("TRITON_STORE_BINARY_ONLY", "1")
    out = adding_to(gpu, torch.zeros(16))
    tc.autotune(sized(2, 4), [], verify=False)(copy)[(1,)](torch.ones(1024), out)
    assert (out.unique().tolist(), copies) == ([1], [64])


def test_under_a_second_tuner_every_tensor_is_restored(warm_gpu):
    x = adding_to(warm_gpu, torch.zeros(16))
    inner = tc.autotune(sized(8, 16), [])(increment)
    outer = [triton.Config({}, num_warps=None, num_stages=None, num_ctas=None, maxnreg=count) for count in (64, 128)]
    tc.autotune(outer, [])(inner)[(1,)](x)
    assert x.unique().tolist() == [1]


class WithItsOwnRun(Autotuner):
    def run(self, *args, **kwargs):
        self.nargs = dict(zip(self.arg_names, args, strict=False))
        best = min(self.configs, key=lambda config: self._bench(*args, config=config, **kwargs))
        return self.fn.run(*args, **kwargs, **best.all_kwargs())


class WithItsOwnBench(Autotuner):
    def _bench(self, *args, config, **kwargs):
        return triton.testing.do_bench(lambda: self.fn.run(*args, **kwargs, **config.all_kwargs()), quantiles=[0.5])


@pytest.mark.parametrize("kind", [WithItsOwnRun, WithItsOwnBench])
def test_a_librarys_own_tuning_is_undone_too(warm_gpu, kind):
    x = adding_to(warm_gpu, torch.zeros(16))
    with tc.install():
        kind(increment, increment.arg_names, sized(8, 16), [], None, None)[(1,)](x)
    assert (len(warm_gpu.launched) > 3, x.unique().tolist()) == (True, [1])


def test_the_programs_dispatch_modes_see_no_copy(warm_gpu):
    from torch.utils._python_dispatch import TorchDispatchMode

    class Refusing(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            raise AssertionError(operator)

    x = torch.zeros(16)
    with Refusing():
        tc.autotune(sized(8, 16), [])(increment)[(1,)](x)
    assert len(warm_gpu.launched) > 3


@pytest.mark.parametrize("name", ["float4_e2m1fn_x2", "complex128", "complex64", "float8_e8m0fnu", "uint16", "bool"])
def test_a_tensor_of_any_type_is_verified(warm_gpu, name):
    memory = torch.zeros(64, dtype=torch.uint8)
    odd = triton.reinterpret(memory.view(getattr(torch, name)), tl.uint8)
    warm_gpu.effect = lambda launch, tensors: memory.fill_(1 if launch.num_stages == 1 else 64 * (name != "bool"))
    with pytest.warns(RuntimeWarning, match="left out B=8 num_warps=4 num_stages=3"):
        tc.autotune(ONLY, [], verify=True)(copy)[(1,)](odd, odd)
    assert memory.unique().tolist() == [1]


@triton.jit
def picky(X, B: tl.constexpr):
    tl.static_assert(B != 16)
    tl.store(X, 1.0)


@pytest.mark.parametrize("case", ["plain", "static_assert", "rescue"])
def test_tensors_are_freed_without_a_collection(warm_gpu, case):
    from tests.support.workloads import gemm

    def launch(x):
        if case == "rescue":
            with pytest.warns(RuntimeWarning, match="in place of 5"):
                gemm[(1,)](x, x, x, *[64] * 6, 32, 32, 32, num_warps=2, num_stages=5)
        else:
            triton.autotune(sized(8, 16 if case == "static_assert" else 32), [])(picky)[(1,)](x)

    with tc.install(), contextlib.ExitStack() as stack:
        gc.disable()
        stack.callback(gc.enable)
        x = torch.zeros(64, 64, dtype=torch.float16)
        launch(x)
        reference = weakref.ref(x)
        del x
        assert reference() is None
