"""`compile` and `prune` meet the errors that a launch meets."""

import enum
import sys
import types

import pytest
import torch
import triton
import triton.language as tl
from triton.compiler import make_backend
from triton.language import core

import tritoncompat as tc
from tests.support import stand_in
from tests.support.build import BUILD, since
from tests.support.processes import script
from tests.support.tuning import staged
from tests.support.workloads import gemm, gemm_args, matrix

X = tc.TensorSpec([256], "float32")


def outcome(call):
    try:
        call()
    except Exception as error:
        return type(error), str(error)
    return None


def dead_branch(X):
    if False:
        tl.no_such_function(X)


def plain_python_helper(X):
    tl.store(X, tl.load(X).to(core.get_int_dtype(32, True)))


@pytest.mark.parametrize("function", [dead_branch, plain_python_helper])
def test_errors_of_hashing(function):
    # Each gets a kernel of its own, since Triton hashes one only once.
    launch = outcome(lambda: stand_in.compile_as_a_launch(triton.jit(function), (X,), {}, "sm_80"))
    kernel = triton.jit(function)
    assert outcome(lambda: tc.compile(kernel, (X,), target="sm_80")) == launch
    assert outcome(lambda: tc.prune(kernel, [tc.Config({})], (X,), target="sm_80")) == launch
    if (BUILD, function) in (("3.3", dead_branch), ("3.6", plain_python_helper)):
        assert launch is not None


@triton.jit
def with_ptx(X, CONSTRAINTS: tl.constexpr):
    x = tl.load(X + tl.arange(0, 64))
    power = tl.inline_asm_elementwise("ex2.approx.f32 $0, $1;", CONSTRAINTS, [x], tl.float32, True, 1)
    tl.store(X + tl.arange(0, 64), power)


@pytest.mark.parametrize(("constraints", "named"), [("=r,r", r"ex2\.approx"), ("=f,f", "constraint 'f'")])
def test_inline_ptx_for_amd_is_named(constraints, named):
    with pytest.raises(RuntimeError, match=rf"(?s){named}.*inline assembly"):
        tc.compile(with_ptx, (X, constraints), target="gfx942")


@pytest.mark.skipif(not since(3, 4), reason="no Gluon")
def test_gluon_needs_no_driver():
    from tritoncompat._shim.probes import kernels

    assert tc.resources(kernels.load("gluon_copy"), (X, X, X), target="sm_90").threads == 128


@triton.jit
def either(P, Q, Out, n):
    source = P if n > 3 else Q
    offsets = tl.arange(0, 256)
    tl.store(Out + offsets, tl.load(source + offsets))


@pytest.mark.skipif(BUILD not in ("3.6", "3.7"), reason="only these fail")
def test_a_failed_pass_says_that_buffer_operations_are_the_cause():
    huge = tc.TensorSpec([2**30], "float32")
    with pytest.raises(RuntimeError, match=r"(?s)PassManager::run failed.*buffer operations off.*USE_BUFFER_OPS=0"):
        tc.compile(either, (X, huge, X, 5), target="gfx942")


class Width(enum.Enum):
    NARROW = 1

    @property
    def lanes(self):
        return 32


@triton.jit
def by_enum(X, WIDTH: tl.constexpr):
    tl.store(X + tl.arange(0, WIDTH.lanes), 1.0)


@pytest.mark.skipif(not since(3, 5), reason="no attributes of a constexpr")
def test_an_edited_property_of_an_enum_is_seen(monkeypatch):
    assert "tensor<32x" in tc.compile(by_enum, (X, Width.NARROW), target="sm_80").asm["ttir"]
    monkeypatch.setattr(Width, "lanes", property(lambda self: 64))
    assert "tensor<64x" in tc.compile(by_enum, (X, Width.NARROW), target="sm_80").asm["ttir"]


def imported_width():
    import my_sizes

    return my_sizes.WIDTH


@pytest.mark.skipif(not since(3, 5), reason="no constexpr_function")
def test_a_module_that_a_constexpr_function_imports_is_seen(monkeypatch):
    def kernel(X):
        tl.store(X + tl.arange(0, width()), 1.0)

    width = triton.constexpr_function(imported_width)
    for lanes in (32, 64):
        monkeypatch.setitem(sys.modules, "my_sizes", types.SimpleNamespace(WIDTH=lanes))
        assert f"tensor<{lanes}x" in tc.compile(triton.jit(kernel), (X,), target="sm_80").asm["ttir"]


def test_wrapped_stages_can_still_be_measured(monkeypatch):
    def wrapped(function):
        return lambda *args, **kwargs: function(*args, **kwargs)

    kind = type(make_backend(stand_in.gpu_target("sm_86")))
    lower = wrapped(kind.make_llir)
    is_static = isinstance(vars(kind)["make_llir"], staticmethod)
    monkeypatch.setattr(kind, "make_llir", staticmethod(lower) if is_static else lower)
    monkeypatch.setattr(triton.compiler.ASTSource, "make_ir", wrapped(triton.compiler.ASTSource.make_ir))
    assert tc.prune(gemm, staged(4), gemm_args(), target="sm_86").verdicts[0].need == 3 * 4096


@pytest.mark.skipif(not since(3, 4), reason="no host descriptors")
def test_a_hook_harms_nothing_that_it_can_reach():
    shared = torch.ones(64, 64, dtype=torch.float16).share_memory_()
    workspaces = []

    def hook(named):
        named["desc"].base.zero_()
        named["pair"][0].zero_()
        workspaces.append(torch.empty(1, device=named["pair"][1].device))

    @triton.jit
    def kernel(desc, pair):
        tl.store(pair[0], tl.sum(desc.load([0, 0])))

    args = (tc.tensor_descriptor(shared, [8, 8]), (shared, matrix(size=8, device="cpu")))
    assert tc.prune(kernel, [tc.Config({}, pre_hook=hook)], args, target="sm_80").verdicts[0].fits
    assert (bool(shared.all()), workspaces) == (True, [])


def test_supports_follows_the_live_driver_and_its_device():
    def answers():
        return {tc.supports("fp8.e4m3") for _ in range(2)}

    with stand_in.gpu("sm_90"):
        assert answers() == {True}
        with stand_in.gpu("sm_80") as gpu:
            assert answers() == {False}
            gpu.device, gpu.target = -1, stand_in.gpu_target("sm_90")
            assert answers() == {True}


DRIFTING = """
    import sys, warnings, tritoncompat as tc
    from tests.support import stand_in
    from tests.support.tuning import LIMIT, staged
    from tests.support.workloads import gemm, gemm_args
    from tritoncompat._prune.tasks import Figures
    from tritoncompat._shim.targets import resolve
    from tritoncompat._triton.compile import shortcut

    stages, excess, noticed = sys.argv[1:]

    def too_high(*args, real=shortcut.figures):
        found = real(*args)
        shared = found["shared"] + int(excess)
        if noticed == "elsewhere":  # this is a worker, so the tuner learns of it only through the cache
            if shared <= LIMIT:
                return found
            Figures(resolve("sm_80")).refute_shortcut()
        return found | {"shared": shared}

    shortcut.figures = too_high
    with stand_in.gpu("sm_80", LIMIT) as gpu, warnings.catch_warnings(record=True) as caught:
        gpu.cost = lambda launch: 1 / launch.num_stages
        # With one worker, the results arrive in the order of the configs.
        tc.autotune(staged(*map(int, stages.split(","))), [], workers=1)(gemm)[(1,)](*gemm_args())
        need = tc.resources(gemm, gemm_args(), staged(4)[0].all_kwargs()).shared_memory
    print(gpu.launched[-1].num_stages, need, sum("shortcut gave" in str(each.message) for each in caught))
"""


@pytest.mark.once
@pytest.mark.parametrize(
    ("stages", "excess", "noticed", "warnings"),
    [
        pytest.param("2,3", 2000, "here", "1", id="after a compiled one"),
        pytest.param("3,2", 2000, "here", "1", id="before a compiled one"),
        pytest.param("3", 9000, "here", "1", id="alone"),
        pytest.param("2,3", 2000, "elsewhere", "0", id="noticed by another process"),
    ],
)
def test_a_shortcut_that_drifts_is_noticed_and_drops_nothing(tmp_path, cold, stages, excess, noticed, warnings):
    assert script(tmp_path, DRIFTING, stages, excess, noticed, env=cold) == ["3", "12288", warnings]
