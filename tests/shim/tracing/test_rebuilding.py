"""The probe of what torch.compile does with an autotuner."""

import contextlib
import warnings

import pytest
import torch
import torch._dynamo  # before the stand-in takes the place of torch.cuda's events
import torch.utils._triton
import triton

import tritoncompat as tc
from tests.support.tuning import fill, sized, vector
from tritoncompat._autotune import rebuilding
from tritoncompat._autotune.rebuilding import TorchSupport
from tritoncompat._base.messages import Warnings

pytestmark = pytest.mark.once  # tox runs it on each torch

TORCH = tuple(int(part) for part in torch.__version__.split(".")[:2])
needs_a_tracer = pytest.mark.skipif(TORCH < (2, 5), reason="this torch has no tracer to probe")


@pytest.fixture
def probe(monkeypatch, warm_gpu):
    monkeypatch.setattr(rebuilding, "_warnings", Warnings())
    return rebuilding.torch_support.__wrapped__


def test_it_finds_what_each_release_is_known_to_do(probe):
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        found = probe()
    assert (found.takes_pruners, found.takes_restores) == (TORCH >= (2, 7), TORCH >= (2, 6))
    if not (2, 13) < TORCH < (2, 16):  # those have not been read
        assert found.keeps_restores == (TORCH >= (2, 16))


@needs_a_tracer
def test_a_tracer_that_has_changed_gives_the_safe_answers_and_a_warning(probe, monkeypatch):
    monkeypatch.delattr("torch._higher_order_ops.triton_kernel_wrap.TraceableTritonKernelWrapper")
    with pytest.warns(RuntimeWarning, match="cannot tell how this torch traces.*TraceableTritonKernelWrapper"):
        assert probe() == TorchSupport(takes_pruners=False, takes_restores=False, keeps_restores=False)


@needs_a_tracer
def test_a_launch_that_cannot_be_found_in_torchs_frames_gives_a_warning(probe, monkeypatch):
    monkeypatch.setattr(rebuilding, "_TRACING_FUNCTIONS", ("renamed",))
    with pytest.warns(RuntimeWarning, match="cannot see the launches that this torch traces"):
        probe()


@pytest.mark.parametrize("is_inlined", [True, False], ids=["inlined", "as a frame of its own"])
def test_a_launcher_that_was_made_outside_is_traced_as_tritons_is(warm_gpu, monkeypatch, is_inlined):
    monkeypatch.setattr(torch.utils._triton, "has_triton", lambda **_: True)  # it wants a GPU

    def launches_in_graph(autotune):
        launcher = autotune(sized(8, 16), [])(fill)[(1,)]
        targets = []

        def backend(graph, inputs):
            targets.extend(str(node.target) for node in graph.graph.nodes)
            return graph.forward

        # After a graph break, as in an exported program, Dynamo meets the launcher's frame by itself.
        launch = launcher if is_inlined else torch.compiler.disable(lambda *args: launcher(*args), recursive=False)

        def function(x):
            launch(x, 5)
            return x + 1

        torch._dynamo.reset()
        torch.compile(function, backend=backend)(vector())
        return sum("triton_kernel_wrapper" in target for target in targets)

    assert launches_in_graph(tc.autotune) == launches_in_graph(triton.autotune) == 1


@pytest.mark.filterwarnings("ignore::UserWarning")  # Dynamo warns of the builtins that Triton calls
@pytest.mark.parametrize("how", ["autotune", "install"])
@pytest.mark.parametrize("sizes", [(8,), (8, 16)])
def test_a_tune_works_after_a_graph_break_at_its_launch(warm_gpu, monkeypatch, tmp_path, how, sizes):
    """torch refuses a tuner's hook. It then launches eagerly, and still tries to trace each frame on the way."""
    monkeypatch.setattr(torch.utils._triton, "has_triton", lambda **_: True)  # it wants a GPU
    torch._dynamo.reset()
    warm_gpu.cost = lambda launch: 100 / launch.B

    def function(x):
        tuned[(1,)](x + 1, 5)
        return x * 2

    with tc.install(launches=tmp_path / "launches.json") if how == "install" else contextlib.nullcontext():
        autotune = triton.autotune if how == "install" else tc.autotune
        tuned = autotune(sized(*sizes), ["N"], pre_hook=lambda *args, **kwargs: None)(fill)
        compiled = torch.compile(function, backend="eager")
        for _ in range(2):
            assert compiled(vector()).eq(2).all()
    assert max(sizes) == warm_gpu.launched[-1].B
