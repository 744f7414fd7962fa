import pytest

from tests.support import build, programs
from tests.support.processes import command, free_port
from tests.support.programs import CUDA, HEAD, OVERFLOWS

pytestmark = [pytest.mark.once, pytest.mark.slow, pytest.mark.skipif(not build.BUILD, reason="needs Triton")]

TRAINING = """
    import threading

    class Fill(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            assert x.is_cuda and x.device.type == "cuda" and x.dtype == torch.bfloat16
            fill[(1,)](x, 5, B=8)
            return x.clone()

        @staticmethod
        def backward(context, gradient):
            out = torch.empty(gradient.shape, device=gradient.device, dtype=gradient.dtype)
            assert out.is_cuda and not out.any()
            fill[(1,)](out, 5, B=16)
            return out

    @torch.library.custom_op("mine::fill", mutates_args=["x"], device_types="cuda")
    def operator(x: torch.Tensor) -> None:
        fill[(1,)](torch.empty_like(x, device="cuda"), 5, B=32)

    torch.manual_seed(0), torch.cuda.set_rng_state(torch.cuda.get_rng_state())
    host = torch.randn(4, 8, generator=torch.Generator("cuda")).pin_memory()
    assert not host.is_cuda and not (host + 1).is_cuda and not host.cuda().cpu().is_cuda
    model = torch.nn.Linear(8, 8).to("cuda")
    with torch.autocast("cuda", torch.bfloat16), torch.cuda.stream(torch.cuda.Stream()):
        Fill.apply(model(host.to(0, non_blocking=True))).sum().backward()
    torch.optim.AdamW(model.parameters()).step()
    with torch.device("cuda"):
        operator(torch.ones(4))
    thread = threading.Thread(target=lambda: fill[(1,)](torch.ones(4, device="cuda"), 5, B=64))
    thread.start(), thread.join(), torch.cuda.synchronize()

    assert torch._C._cuda_getCurrentRawStream(torch._C._cuda_getDevice()) == torch.cuda.current_stream().cuda_stream
    with torch.cuda.graph(torch.cuda.CUDAGraph(), pool=torch.cuda.graph_pool_handle()):
        assert torch.ones(2, device="cuda").type(torch.half).is_cuda
    card = torch.cuda.get_device_properties(0)
    seen = (card.name, card.multi_processor_count, torch.cuda.get_device_capability(), bool(torch.version.hip))
    assert seen in [("NVIDIA L40S", 142, (8, 9), False), ("AMD Instinct MI300X", 304, (9, 4), True)], seen
    if torch.version.hip:
        fill[(1,)](model.bias, 5, B=128)
"""


def test_a_training_step_sees_each_gpu_and_takes_its_branches(tmp_path):
    status, data = programs.check(programs.write(tmp_path, HEAD, TRAINING), targets=["L40S", "gfx942"])
    assert [len(programs.launches(data, target)["fill"]) for target in ("sm_89", "gfx942")] == [4, 5]
    assert status == 0
    assert {"gemm", "looped"} <= {kernel["name"] for kernel in data["never_launched"]}


PLACES = """
    import io, numpy
    from torch.nn import Linear
    from torch.nn.attention import SDPBackend, sdpa_kernel
    from torch.utils.checkpoint import checkpoint

    x = torch.ones(1, 1, 8, 8, device="cuda", requires_grad=True)
    torch.save(torch.ones(2), saved := io.BytesIO())
    on_gpu = [
        Linear(2, 2).to(device="cuda", dtype=torch.half).weight,
        Linear(2, 2).to(0).weight,
        Linear(2, 2).to(device=0).weight,
        Linear(2, 2).to(x).weight,
        torch.ones(2, device=torch.device(0)),
        torch.ones(2).type_as(x),
        torch.ones(2).type(x.type()),
        torch.ones(2).type(torch.cuda.HalfTensor),
        torch.as_tensor(torch.ones(2), device="cuda"),
        torch.load(io.BytesIO(saved.getvalue()), map_location="cuda"),
    ]
    on_host = [Linear(2, 2).weight, torch.from_numpy(numpy.ones(2)), x.type_as(torch.ones(2))]
    with torch.device("cuda"), sdpa_kernel(SDPBackend.EFFICIENT_ATTENTION):
        on_gpu += [Linear(2, 2).weight, torch.nn.functional.scaled_dot_product_attention(x, x, x)]
    torch.set_default_device("cuda")
    on_gpu.append(torch.arange(2))
    with torch.device("meta"):
        assert torch.ones(2).is_meta
    torch.set_default_device(None)
    assert [each.is_cuda for each in on_gpu + on_host] == [True] * len(on_gpu) + [False] * len(on_host)

    for reentrant in (True, False):
        checkpoint(torch.sin, x, use_reentrant=reentrant).sum().backward()
    assert torch.get_device_module() is torch.cuda
    fill[(1,)](x.grad, 5, B=8)
"""


def test_tensors_are_where_they_would_be_with_a_gpu(tmp_path):
    status, data = programs.check(programs.write(tmp_path, HEAD, PLACES))
    assert (status, data["targets"]["sm_86"]["stopped"]) == (0, [])


TUNERS = """
    import os, tritoncompat as tc

    @triton.jit
    def helper(X):
        tl.store(X, 1.0)

    @triton.jit
    def crashes(X):
        helper(X)

    @triton.jit
    def foreign(X, B: tl.constexpr):
        tl.store(X + tl.arange(0, B), 1.0)

    def crash(source, *rest, real=triton.compiler.ASTSource.make_ir):
        return os.abort() if source.name == "crashes" else real(source, *rest)

    triton.compiler.ASTSource.make_ir = crash
    crashes[(1,)](a)
    triton.autotune(sized(8, 3), [])(fill)[(1,)](a, 5)
    tc.autotune(sized(8, 3), [])(foreign)[(1,)](a)
    tuned = triton.autotune([tile(32, 32, 256, 5, 4), tile(32, 32, 32, 2, 4)], [])(gemm)
    kernel = tuned[(1,)](*args)
    assert (tuned.best_config.kwargs["BK"], kernel.metadata.shared) == (32, 4096)
    try:
        gemm[(1,)](*args, 32, 32, 256, num_stages=6)
    except triton.OutOfResources:
        gemm[(1,)](*args, 32, 32, 64, num_stages=2)
"""


def test_it_goes_on_after_failures_and_judges_each_tuner_by_its_own_rules(tmp_path):
    status, data = programs.check(programs.write(tmp_path, HEAD, CUDA, TUNERS))
    found = programs.launches(data)
    outcomes = {name: sorted((each["status"], each["caught"]) for each in found[name]) for name in found}
    assert outcomes == {
        "crashes": [("error", False)],
        "fill": [("error", False)],  # Triton's tuner dies of one config that does not compile
        "foreign": [("ok", False)],
        "gemm": [("ok", False), ("ok", False), ("too big", True)],
    }
    assert (status, data["failures"], "crashed" in found["crashes"][0]["error"]) == (1, 2, True)
    assert "helper" not in {kernel["name"] for kernel in data["never_launched"]}


def test_the_page_in_text_and_markdown(tmp_path):
    namesakes = "@triton.jit\ndef twin(X):\n    tl.store(X, 1.0)\ntwin[(1,)](a)\n" * 2
    programs.write(tmp_path, HEAD, CUDA, OVERFLOWS, namesakes, "print('from the program')")
    arguments = ("--target", "sm_86", "--target", "H100", "--", "program.py")
    text = command("check", *arguments, cwd=tmp_path).stdout
    markdown = command("check", "--markdown", "--verbose", *arguments, cwd=tmp_path, reruns=False).stdout
    assert ["gemm", "131,072", ">", "101,376", "fits"] in [line.split() for line in text.splitlines()]
    assert "program.py:6: gemm on sm_86 needs 131,072 bytes of shared memory" in text
    assert "| twin (program.py:8) | fits | fits |\n| twin (program.py:12) | fits | fits |" in markdown
    assert text.endswith("1 launch would fail.\n")
    assert ("twin" in text, "Registers" in text, "Registers" in markdown) == (False, False, True)
    assert ("| gemm | 131,072 > 101,376 | fits |" in markdown, "from the program" in text) == (True, False)


@pytest.mark.parametrize(
    ("ending", "error", "line"),
    [("raise KeyError('mine')", "KeyError: 'mine'", ":7"), ("import os; os._exit(3)", "exit status 3", "")],
)
def test_a_program_that_stops_early_is_never_clean(tmp_path, ending, error, line):
    path = programs.write(tmp_path, HEAD, CUDA, "fill[(1,)](a, 5, B=8)\n", ending)
    status, data = programs.check(path)
    (stop,) = data["targets"]["sm_86"]["stopped"]
    assert (status, data["failures"], error in stop["error"], stop["at"]) == (1, 0, True, line and f"{path}{line}")


def test_with_no_target_it_takes_the_defaults_and_nothing_launched_is_status_2(tmp_path):
    status, data = programs.check(programs.write(tmp_path, "pass"), targets=[], env={"CUDA_VISIBLE_DEVICES": ""})
    assert (status, list(data["targets"])) == (2, ["sm_80", "sm_90", "sm_100", "gfx942", "gfx950"])


SUITE = """
    def test_values():
        fill[(1,)](a, 5, B=8)
        torch.testing.assert_close(a, a + 1)
        fill[(1,)](a, 5, B=16)
        assert a.sum() == 5

    def test_more(tmp_path):
        (tmp_path / "saved").touch()
        fill[(1,)](a, 5, B=32)
"""


def test_a_suites_value_checks_are_no_findings(tmp_path):
    programs.write(tmp_path, HEAD, CUDA, SUITE, name="test_mine.py")
    status, data = programs.check(None, "-m", "pytest", "-x", cwd=tmp_path)
    assert (status, len(programs.launches(data)["fill"]), data["protected"], data["discarded"]) == (0, 3, [], [])


def test_it_reaches_the_ranks_of_torchrun(tmp_path):
    source = """
        torch.distributed.init_process_group("nccl")
        torch.distributed.all_reduce(a, group=torch.distributed.new_group([0, 1], backend="nccl"))
        assert torch.distributed.get_backend() == "nccl"
        from torch.distributed.fsdp import FullyShardedDataParallel
        FullyShardedDataParallel(torch.nn.Linear(64, 8).cuda())(a.float()).sum().backward()
        fill[(1,)](a, 5, B=8, num_stages=1 + torch.distributed.get_rank())
        torch.distributed.destroy_process_group()
    """
    ranks = ("--nproc-per-node", 2, "--master-addr", "127.0.0.1", "--master-port", free_port())
    status, data = programs.check(
        None, "-m", "torch.distributed.run", *ranks, programs.write(tmp_path, HEAD, CUDA, source)
    )
    assert (status, len(programs.launches(data)["fill"])) == (0, 2)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("check --target sm_86", "Name a program after"),
        ("check -- missing.py", "no script 'missing.py'"),
        ("run -- python train.py", "Leave out 'python'"),
        ("run -- torchrun train.py", "-m torch.distributed.run"),
        ("run -- -I -m train", "With -I"),
        ("run --frozen -- -m train", "--frozen needs --winners"),
        ("run --budget soon -- -m train", "budget is 'soon'"),
        ("run --bundle missing -- -m train", "no folder missing"),
        ("run --winners mine.txt -- -m train", "mine.txt is not JSON"),
        ("check --target sm_130 -- -m train", "limits of sm_130 are unknown"),
        ("warm --target sm_86 --output . -- -m train", "exists and is no bundle"),
    ],
)
def test_bad_usage(tmp_path, words, message):
    (tmp_path / "mine.txt").write_text("mine")
    done = command(*words.split(), cwd=tmp_path)
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr
