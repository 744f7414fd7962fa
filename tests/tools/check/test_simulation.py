"""What a program sees of the simulated GPU. Each program asserts that itself."""

import importlib.util

import pytest

from tests.support import build, programs
from tests.support.processes import command
from tests.support.programs import CUDA, HEAD

pytestmark = [pytest.mark.once, pytest.mark.slow, pytest.mark.skipif(not build.BUILD, reason="needs Triton")]


def not_seen(folder, source, target="H100", **options):
    path = programs.write(folder, HEAD, CUDA, source, "fill[(1,)](a, 5, B=8)")
    status, data = programs.check(path, targets=[target], **options)
    (column,) = data["targets"].values()
    assert status == 0, column["output"]
    return {each["what"] for each in column["not_seen"]}


def test_operators_without_a_cpu_kernel_give_zeros_and_are_listed(tmp_path):
    source = """
        from torch.nn.attention.varlen import varlen_attn
        ones = a + 1
        product = torch.addmm(ones.float(), ones, ones, out_dtype=torch.float32)
        assert (product.dtype, product.is_cuda, product.any().item()) == (torch.float32, True, False)
        q = torch.ones(64, 2, 64, device="cuda", dtype=torch.half, requires_grad=True)
        ends = torch.tensor([0, 32, 64], device="cuda", dtype=torch.int32)
        varlen_attn(q, q, q, ends, ends, 32, 32).sum().backward()
        assert q.grad.shape == q.shape
        assert torch.nn.functional.avg_pool3d(ones.view(1, 4, 32, 32), 2).shape == (1, 2, 16, 16)

        @torch.library.custom_op("mine::native", mutates_args=[], device_types="cuda")
        def native(x: torch.Tensor) -> torch.Tensor:
            return __import__("ctypes").CDLL("libcudart.so.99")

        native.register_fake(lambda x: x.new_empty(3))
        assert native(a).tolist() == [0, 0, 0]
        try:
            torch.mm(ones.cpu(), ones.cpu(), out_dtype=torch.float32)
            sys.exit("the host has no such kernel")
        except NotImplementedError:
            pass
    """
    listed = {"aten::addmm.dtype", "aten::_flash_attention_backward", "aten::avg_pool3d", "mine::native"}
    assert listed <= not_seen(tmp_path, source)


def test_streams_events_generators_devices_and_autocast(tmp_path):
    source = """
        stream, event = torch.Stream(), torch.Event(enable_timing=True)
        with stream, torch.cuda.device(0) as scope:
            event.record(stream), stream.wait_event(event), a.record_stream(stream)
        assert event.query() and isinstance(torch.cuda.current_stream(), torch.Stream) and torch.cuda.device(0).idx == 0
        generator = torch.Generator("cuda").manual_seed(1)
        generator.set_offset(generator.get_offset() + 4)
        assert (generator.get_offset(), generator.device.type, torch.Generator().device.type) == (4, "cuda", "cpu")
        assert torch.cuda.default_generators[0].get_offset() == 0
        torch.randn(2, device="cuda", generator=generator)
        assert generator.get_state().view(torch.int64).tolist() == [1, 4]
        torch.cuda.default_generators[0].set_state(generator.get_state())
        assert torch.cuda.default_generators[0].get_offset() == 4
        assert torch._C._dynamo.guards._empty_strided_cuda((2, 3), (1, 2), torch.half).is_cuda
        assert "TRITON_INTERPRET" not in __import__("os").environ
        a.to("cuda:0"), a.cuda(1), torch.ones(2, device="cuda:2"), torch.cuda.set_device(3)

        @torch.library.custom_op("mine::same", mutates_args=[])
        def same(x: torch.Tensor) -> torch.Tensor:
            return x.clone()

        torch.library.register_autocast(same, "cuda", torch.half)
        torch.library.register_autocast(same, "cpu", torch.bfloat16)
        with torch.autocast("cuda", torch.bfloat16):
            assert (same(a.float()).dtype, same(a.float().cpu()).dtype) == (torch.half, torch.float32)

        half, full = a.bfloat16(), a.float()
        with torch.autocast("cuda", torch.bfloat16):
            results = [half.softmax(1), half.sum(), half.exp(), half.addcmul(half, full), full.cpu() @ full.cpu()]
            assert {each.dtype for each in results} == {torch.float32}
            with torch.autocast("cpu", enabled=False):
                assert {each.dtype for each in (full @ full, half.kthvalue(1)[0], half.mean())} == {torch.bfloat16}
            with torch.autocast("cuda", enabled=False):
                assert half.softmax(1).dtype == torch.bfloat16

        from tests.support import training
        for precision in ("bf16", "fp16"):
            for kind in ("checkpoint", "reentrant"):
                training.train({precision, kind, "accumulate", "lora"})
    """
    unseen = not_seen(tmp_path, source, env={"TRITON_INTERPRET": 1})
    assert unseen == {"cuda:1", "cuda:2", "cuda:3"}


@pytest.mark.parametrize(
    ("target", "facts"),
    [
        ("T4", (40, 1024, 4, "Tesla T4", True, False)),
        ("RTX A4000", (48, 1536, 4, "NVIDIA RTX A4000", True, True)),
        ("RX 7900 XTX", (48, 2048, 6, "gfx1100", True, True)),
    ],
)
def test_the_cards_figures(tmp_path, target, facts):
    source = f"""
        card, has_bf16 = torch.cuda.get_device_properties(0), torch.cuda.is_bf16_supported
        seen = card.multi_processor_count, card.max_threads_per_multi_processor, card.L2_cache_size >> 20
        assert (*seen, card.gcnArchName, has_bf16(), has_bf16(including_emulation=False)) == {facts}
        if torch.version.hip:  # whose tools count two compute units for each of those 48
            assert "Compute Unit: 96" in __import__("subprocess").check_output(["rocminfo"], text=True)
    """
    assert not_seen(tmp_path, source, target) == set()


def test_the_vendors_tools_answer_for_the_target(tmp_path):
    pytest.importorskip("pynvml")
    source = """
        import os, pynvml, subprocess
        assert "CUDA_VISIBLE_DEVICES" not in os.environ
        if torch.version.hip:
            import amdsmi, pytest
            (handle,) = amdsmi.amdsmi_get_processor_handles()
            assert amdsmi.amdsmi_get_gpu_asic_info(handle)["target_graphics_version"] == "gfx942"
            assert "gfx942" in subprocess.check_output(["rocminfo"], text=True)
            pytest.raises(pynvml.NVMLError_LibraryNotFound, pynvml.nvmlInit)
        else:
            pynvml.nvmlInit()
            handle = pynvml.nvmlDeviceGetHandleByIndex(pynvml.nvmlDeviceGetCount() - 1)
            assert pynvml.nvmlDeviceGetCudaComputeCapability(handle) == (8, 9)
            assert pynvml.nvmlDeviceGetName(handle) == "NVIDIA L4"
            assert pynvml.nvmlDeviceGetMemoryInfo(handle).total == 24 * 2**30
            query = ["nvidia-smi", "--query-gpu=name,compute_cap,memory.total", "--format=csv,noheader,nounits"]
            assert subprocess.check_output(query, text=True) == "NVIDIA L4, 8.9, 24576\\n"
            assert triton.testing.nvsmi(["clocks.max.sm"])[0] > 0
    """
    assert [not_seen(tmp_path, source, target) for target in ("L4", "MI300X")] == [{"clocks.max.sm"}, set()]


STEP = """
    import resource
    width, lengths = int(sys.argv[1]), torch.tensor([3, 5]).cuda().cumsum(0)
    model = torch.nn.Sequential(torch.nn.Embedding(width, width), torch.nn.Linear(width, width)).cuda()
    with torch.autocast("cuda", torch.bfloat16):
        out = model(torch.arange(width, device="cuda"))
    out.float().square().mean().backward()
    torch.optim.AdamW(model.parameters()).step()
    with torch.inference_mode():
        fill[(1,)](model(torch.arange(width, device="cuda")).t().contiguous().half(), 5, B=int(lengths[-1]))
    fill[(1,)](out, 5, B=8), fill[(1,)](model[1].weight.grad[:, 1:], 5, B=8)
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss < 2**20  # KiB
"""


def test_shapes_only_gives_the_same_launches_without_the_memory(tmp_path):
    path = programs.write(tmp_path, HEAD, STEP)
    pages = [
        command("check", "--json", "--target", "sm_86", *flags, "--launches", tmp_path / width, "--", path, width)
        for flags, width in (([], "64"), (["--shapes-only"], "16384"))  # a weight of 1 GiB
    ]
    assert [each.returncode for each in pages] == [0, 0], pages[1].stdout
    small, large = ((tmp_path / width).read_text() for width in ("64", "16384"))
    assert small.count('"kernel"') == 3
    assert large.replace("16384", "64").replace("16383", "63") == small


def without_names(folder, *statements):
    """Variables under which torch loses some private names as soon as it is imported, before the dry run sees it."""
    shadow = folder / "shadow"
    (shadow / "torch").mkdir(parents=True)
    (shadow / "torch/__init__.py").write_text(
        "import os\n"
        f"__file__ = {importlib.util.find_spec('torch').origin!r}\n"
        "__path__[:] = [os.path.dirname(__file__)]\n"
        "__spec__.origin = __file__\n"
        "exec(compile(open(__file__).read(), __file__, 'exec'))\n"
        "import torch.utils._device, torch.utils.checkpoint\n" + "\n".join(statements)
    )
    return {"first_on_path": shadow}


def test_a_missing_name_of_torchs_switches_off_its_feature_alone(tmp_path):
    lacking = without_names(
        tmp_path,
        "del torch.utils._device._device_constructors",
        "del torch.utils.checkpoint._allowed_determinism_checks_to_fns",
        "del torch._C._dispatch_get_registrations_for_dispatch_key",
    )
    source = "assert a.is_cuda and not a.cpu().is_cuda\nfill[(1,)](a, 5, B=8)"
    status, data = programs.check(programs.write(tmp_path, HEAD, CUDA, source), **lacking)
    assert (status, programs.launches(data)["fill"][0]["status"]) == (0, "ok")
    reasons = sorted(each["what"] for each in data["targets"]["sm_86"]["not_seen"] if each["kind"] == "feature")
    assert [reason.partition(" is off")[0] for reason in reasons] == [
        "Simulating CUDA's autocast",
        "Simulating activation checkpointing",
        "Simulating the default device",
    ]
    assert "this torch has no torch.utils._device._device_constructors" in reasons[2]


def test_without_simulated_tensors_other_launches_are_checked_and_the_check_is_not_complete(tmp_path):
    lacking = without_names(tmp_path, "del torch._C._has_storage")
    source = "assert not torch.cuda.is_available()\nfill[(1,)](torch.zeros(8), 5, B=8)"
    status, data = programs.check(programs.write(tmp_path, HEAD, source), **lacking)
    assert (status, data["failures"], programs.launches(data)["fill"][0]["status"]) == (1, 0, "ok")
    (unseen,) = data["targets"]["sm_86"]["not_seen"]
    assert (unseen["kind"], "torch._C._has_storage" in unseen["what"]) == ("torch", True)
