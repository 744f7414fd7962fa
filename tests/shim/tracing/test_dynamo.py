"""Dynamo on the CPU, with a stand-in driver. tox runs this on each torch with the Triton that it pins.

tests/gpu has the same under Inductor.
"""

import contextlib
import math
import warnings

import pytest
import torch
import triton
import triton.language as tl

import tritoncompat as tc
from tests.support import generated, stand_in
from tests.support.build import since
from tests.support.dependent import add_one
from tests.support.descriptor_cases import portable
from tests.support.workloads import gemm, tile

pytestmark = pytest.mark.once

X = torch.zeros(64, 64, dtype=torch.float16)
CONFIGS = [tile(32, 32, 32, stages, warps=2) for stages in (2, 5, 3)]
PORTABLE = tc.Config({"BM": 32, "BN": 32, "BK": 32}, 2, 1, waves_per_eu=2)
HOPPER = tc.Target.parse("sm_90")


@pytest.fixture(autouse=True)
def _dynamo_sees_triton(monkeypatch):
    import torch.utils._triton

    torch._dynamo.reset()
    monkeypatch.setattr(torch.utils._triton, "has_triton", lambda **_: True)  # it wants a GPU
    with stand_in.gpu("sm_80", 9000):
        yield


def questions(x):
    return x + torch.tensor(
        [
            tc.supports("fp8.e4m3", HOPPER),
            tc.supports("fp8.e4m3", tc.Target.parse("A100")),
            tc.probe("fp8.e5m2", "sm_80").status == "emulated",
            tc.limits("gfx942").shared_memory,
            len(tc.descriptor_problems(X[:, 1:], [8, 8])),
        ]
    )


def measurements(x):
    args = (X, X, tc.TensorSpec((64, 64), "float16"), 64, 64, 64, 64, 64, 64)
    config = tc.Config({"BM": 32, "BN": 32, "BK": 32}, num_warps=2, num_stages=5)
    need = tc.resources(gemm, args, CONFIGS[0].all_kwargs()).shared_memory
    return x + torch.tensor([need, len(tc.prune(gemm, CONFIGS, args).kept), tc.fit(gemm, config, args).num_stages])


@pytest.mark.parametrize(("function", "values"), [(questions, [1, 0, 1, 65536, 1]), (measurements, [4096, 2, 3])])
def test_calls_in_traced_code(function, values):
    assert torch.compile(function, fullgraph=True, backend="eager")(torch.zeros(())).tolist() == values


def types(x):
    version = tc.triton_version()
    is_half = tc.tl_dtype(x.dtype) == tl.float16
    return x.to(tc.fp8_dtype("e5m2")), x.to(tc.fp8_dtype(target="gfx942")), x + is_half + version.major


def test_types_and_the_version_in_traced_code():
    live, named, total = torch.compile(types, fullgraph=True, backend="eager")(X)
    assert (live.dtype, named.dtype, total[0, 0]) == (torch.float8_e5m2, torch.float8_e4m3fnuz, 4)


def test_launch_options_in_traced_code_may_be_symbolic_and_may_be_changed():
    def function(x):
        options = tc.launch_options(waves_per_eu=2, maxnreg=x.shape[0], num_warps=2, launch_pdl=True)
        options["num_warps"] += 1
        return x + sum(options.values()) + len(tc.launch_options(target="gfx942", waves_per_eu=2))

    graphs = []
    compiled = torch.compile(function, fullgraph=True, dynamic=True, backend=lambda g, _: graphs.append(g) or g)
    assert [compiled(torch.zeros(size))[0] for size in (32, 64, 32)] == [36, 68, 36]
    assert len(graphs) == 1


def test_a_traced_launch_takes_the_options_and_the_type():
    from torch._higher_order_ops.triton_kernel_wrap import kernel_side_table

    found = {}

    def backend(graph, inputs):
        (node,) = (node for node in graph.graph.nodes if "kernel_idx" in node.kwargs)
        found.update(kernel_side_table.get_constant_args(node.kwargs["constant_args_idx"]), **node.kwargs["kwargs"])
        return lambda *args: (None,)

    def launch(x, out):
        add_one[(1,)](x, out, 64, tc.tl_dtype(out.dtype), **tc.launch_options(launch_pdl=True, waves_per_eu=2))

    with stand_in.gpu("sm_90"):
        torch.compile(launch, fullgraph=True, backend=backend)(X, X.clone())
    assert (found["TYPE"], found.get("launch_pdl", False)) == (tl.float16, since(3, 5))
    assert "waves_per_eu" not in found


def handed_on(tuned, dynamic=False, in_place=False, **options):
    """The tuner that a backend of Dynamo finds."""
    from torch._higher_order_ops.triton_kernel_wrap import kernel_side_table

    found = []

    def backend(graph, inputs):
        (launch,) = (node for node in graph.graph.nodes if "kernel_idx" in node.kwargs)
        found.append(kernel_side_table.get_kernel(launch.kwargs["kernel_idx"]))
        assert len(launch.kwargs["grid"]) in (1, len(found[0].configs))
        return lambda *args: (None,)

    @tc.scratch_allocator()
    def launch(a, c):
        with tc.scratch_allocator():
            tuned[lambda meta: (64 // meta["BM"],)](
                c if in_place else a, a, c, a.shape[0], 64, 64, 64, 64, 64, **options
            )

    torch._dynamo.reset()
    torch.compile(launch, fullgraph=True, backend=backend, dynamic=dynamic)(X, X.clone())
    return found[0]


def stages_of(tuner):
    return [config.num_stages for config in tuner.configs]


def under_stock(build, **options):
    """What torch makes of Triton's own tuner. The test is skipped if it takes none such."""
    try:
        return handed_on(build(triton.autotune), **options)
    except Exception as error:
        pytest.skip(f"this torch does not trace it under triton.autotune: {type(error).__name__}")


BK = triton.heuristics({"BK": lambda named: 32})
WITHOUT_BK = [triton.Config({"BM": 32, "BN": 32}, 2, stages) for stages in (5, 3, 2)]
REVERSED = {"early_config_prune": lambda configs, named, **_: configs[::-1] if named["M"] > 8 else configs}

# How to build the tuner, the launch's options, and the stages of the configs that fit.
FORMS = {
    "plain": (lambda tuner, **more: tuner(CONFIGS, ["M"], **more)(gemm), {}, [2, 3]),
    "pruner": (lambda tuner, **more: tuner(CONFIGS, ["M"], REVERSED, **more)(gemm), {}, [3, 2]),
    "heuristics below": (lambda tuner, **more: tuner(WITHOUT_BK, [], **more)(BK(gemm)), {}, [3, 2]),
    "heuristics above": (lambda tuner, **more: BK(tuner(WITHOUT_BK, [], **more)(gemm)), {}, [3, 2]),
    "launch option": (lambda tuner, **more: tuner(CONFIGS, [], **more)(gemm), {"num_warps": 4}, [2, 3]),
}


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("form", FORMS)
def test_what_traces_under_stock_gets_the_configs_that_fit(form, dynamic):
    build, options, stages = FORMS[form]
    under_stock(build, dynamic=dynamic, **options)
    assert stages_of(handed_on(build(tc.autotune), dynamic, **options)) == stages


def restored(tuner):
    return list(getattr(tuner, "restore_value", None) or getattr(tuner, "restore_idx", ()))


@pytest.mark.parametrize("form", FORMS)
def test_a_tensor_to_restore_is_restored_or_nothing_is_timed(form):
    build, options, stages = FORMS[form]
    torch_keeps_it = restored(under_stock(lambda tuner: build(tuner, restore_value=["C"]), **options))
    with (
        contextlib.nullcontext() if torch_keeps_it else pytest.warns(RuntimeWarning, match="without its restore_value")
    ):
        ours = handed_on(build(tc.autotune, restore_value=["C"]), **options)
    assert (stages_of(ours), restored(ours)) == (stages if torch_keeps_it else stages[:1], torch_keeps_it)


@pytest.mark.parametrize("form", FORMS)
def test_a_tensor_that_is_updated_is_restored_unasked_or_nothing_is_timed(form):
    build, options, stages = FORMS[form]
    under_stock(build, **options)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", RuntimeWarning)
        ours = handed_on(build(tc.autotune), in_place=True, **options)
    is_timed = not any("gets one config" in str(each.message) for each in caught)
    assert (stages_of(ours), bool(restored(ours))) == ((stages, True) if is_timed else (stages[:1], False))


def test_options_of_other_backends_are_left_out_and_the_tuner_stays_as_it_was():
    tuned = tc.autotune([*CONFIGS, PORTABLE], ["M"])(gemm)
    assert [list(config.kwargs) for config in handed_on(tuned).configs] == [["BM", "BN", "BK"]] * 3
    assert (tuned.configs[3] is PORTABLE, tuned.early_config_prune, len(tuned.configs)) == (True, None, 4)


@pytest.mark.parametrize("configs", [CONFIGS[1:2], [CONFIGS[1], tile(32, 32, 32, 6, warps=2)]], ids=["one", "two"])
def test_a_lone_config_is_one_that_fits(configs):
    with pytest.warns(RuntimeWarning, match="runs with fewer stages"):
        assert stages_of(handed_on(tc.autotune(configs, [])(gemm))) == [3]


def test_eager_launches_are_pruned_and_timed_after_a_trace():
    tuned = tc.autotune(CONFIGS, [], do_bench=lambda call, quantiles: [1] * 3)(gemm)
    handed_on(tuned)
    tuned[(1,)](X, X, X.clone(), *[64] * 6)
    assert {config.num_stages: time[0] for config, time in tuned.configs_timings.items()} == {2: 1, 5: math.inf, 3: 1}


def test_under_install_torch_sees_tritons_tuner_as_it_is():
    with tc.install():
        assert stages_of(handed_on(triton.autotune(CONFIGS, [])(gemm))) == [2, 5, 3]


def as_inductor_writes_it(kernel):
    from torch._inductor.codegen import wrapper

    write = getattr(wrapper, "user_defined_triton_kernel_transitive_closure_source_code", None)
    if write is None:
        pytest.skip("this Inductor writes it only while it compiles for a GPU")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        source = f"@triton.jit\n{write(kernel)}\nkernel = {kernel.__name__}\n"
        return generated.kernel(source, head="import triton\nimport triton.language as tl\n")


def test_the_source_that_inductor_writes_has_our_functions_under_the_kernels_names():
    assert "scf.for" in tc.compile(as_inductor_writes_it(portable), (X, X, 4096), target="sm_80").asm["ttir"]


def test_the_source_that_inductor_writes_waits():
    ptx = tc.compile(as_inductor_writes_it(add_one), (X, X, 64, tl.float16), target="sm_90").asm["ptx"]
    assert ("griddepcontrol.wait" in ptx) == since(3, 4)
