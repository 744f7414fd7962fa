"""The probe of what torch.compile does with an autotuner."""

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
