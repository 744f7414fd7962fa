import pytest
import torch
import triton

import tritoncompat as tc
from tests.support import stand_in
from tests.support.build import since
from tests.support.expected import yes
from tests.support.processes import script


def test_default_stages():
    assert tc.default_num_stages("sm_90") == 3
    assert tc.default_num_stages("gfx942") == (2 if since(3, 2) else 0)


def test_options_have_effective_defaults_and_belong_to_their_backend():
    nvidia, amd = tc.backend_options("sm_90"), tc.backend_options("gfx942")
    assert nvidia["max_num_imprecise_acc_default"] == 2**30  # None in the class
    assert nvidia["enable_fp_fusion"] is True  # False in 3.9's class
    assert nvidia["allowed_dot_input_precisions"][:3] == ("tf32", "tf32x3", "ieee")
    assert "maxnreg" in nvidia.keys() - amd.keys()
    assert {"waves_per_eu", "kpack", "matrix_instr_nonkdim"} <= amd.keys() - nvidia.keys()
    assert ("num_consumer_groups" in nvidia) == yes("..YY.......")


@pytest.mark.parametrize(
    ("target", "value", "builds"),
    [
        ("gfx950", None, "........YYY"),
        ("gfx950", "0", "..........."),
        ("gfx950", "1", "....YYYYYYY"),
        ("gfx942", None, "..........."),
        ("sm_90", None, "YYYYYYYYYYY"),
    ],
)
def test_async_copy_follows_the_default_and_the_variable(monkeypatch, target, value, builds):
    if value is not None:
        monkeypatch.setenv("TRITON_HIP_USE_ASYNC_COPY", value)
    assert tc.async_copy_enabled(target) is yes(builds)


@pytest.mark.parametrize(("value", "builds"), [(None, "......YYYYY"), ("1", "..YYYYYYYYY"), ("0", "...........")])
def test_buffer_ops_follow_the_default_and_the_variable(monkeypatch, value, builds):
    if value is not None:
        monkeypatch.setenv("AMDGCN_USE_BUFFER_OPS", value)
    assert tc.buffer_ops_enabled("gfx942") is yes(builds)


@pytest.mark.skipif(not since(3, 4), reason="no knobs")
def test_a_knob_set_in_code_beats_the_variable_but_not_the_probe(monkeypatch):
    monkeypatch.setenv("TRITON_HIP_USE_ASYNC_COPY", "1")
    monkeypatch.setattr(triton.knobs, "propagate_env", False)
    with triton.knobs.amd.scope():
        triton.knobs.amd.use_async_copy = False
        assert tc.async_copy_enabled("gfx950") is False
        assert tc.supports("async_copy", "gfx950") is True
    assert tc.async_copy_enabled("gfx950") is True


def test_pointer_range_by_default():
    assert tc.pointer_range(torch.empty(4), "gfx942") == (32 if yes("..Y...YYYYY") else None)
    assert tc.pointer_range(torch.empty(4), "sm_90") is None
    with pytest.raises(TypeError, match="Expected a tensor"):
        tc.pointer_range([1.0], "gfx942")


def test_pointer_range_goes_by_the_storage_and_needs_no_torch(tmp_path):
    source = """
        import sys, tritoncompat as tc
        class Hide:
            def find_spec(name, *_):
                if name == "torch":
                    raise ModuleNotFoundError(name)
        sys.meta_path.insert(0, Hide)
        print(*(tc.pointer_range(tc.TensorSpec([size], "int8"), "gfx942") for size in (2**31 - 2, 2**31)))
        sys.meta_path.remove(Hide)
    """
    small = "32" if since(3, 2) else "None"
    assert script(tmp_path, source, env={"AMDGCN_USE_BUFFER_OPS": "1"}) == [small, "None"]
    assert tc.pointer_range(torch.empty(2**31, dtype=torch.int8, device="meta")[:4], "gfx942") is None


def test_a_live_device_gives_its_own_target_and_limit():
    with stand_in.gpu("sm_90", shared_memory=100_000) as driver:
        assert tc.current_target() == tc.Target.parse("cuda") == tc.Target.parse("sm_90")
        assert tc.limits().shared_memory == tc.limits(tc.current_target(driver.device)).shared_memory == 100_000
        assert tc.limits("sm_90").shared_memory == 232_448
        with pytest.raises(tc.TargetError, match="no device 999"):
            tc.current_target(999)


def test_each_device_of_a_mixed_machine_has_its_own_answers(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "get_device_name", str)
    with stand_in.gpu("sm_80") as driver:
        driver.device = 0
        driver.get_device_capability = lambda index: [(8, 0), (9, 0)][index]
        driver.utils.get_device_properties = lambda index: {"max_shared_mem": [166_912, 232_448][index]}
        assert [tc.limits(spec).shared_memory for spec in ("cuda:0", torch.device("cuda", 1))] == [166_912, 232_448]
        assert not tc.supports("fp8.e4m3")
        driver.device = 1
        assert tc.supports("fp8.e4m3")


def test_nothing_of_triton_or_the_environment_is_touched(tmp_path):
    source = """
        import os, sys, triton, triton.language as tl, tritoncompat as tc

        @triton.jit
        def kernel(X):
            tl.store(X, tl.sum(tl.load(X + tl.arange(0, 256))))

        def state():
            modules = [module for name, module in sys.modules.items() if name.split(".")[0] == "triton"]
            holders = [*modules, *(v for m in modules for v in vars(m).values() if isinstance(v, type))]
            held = {(id(h), name): id(v) for h in holders for name, v in vars(h).items() if callable(v)}
            groups = vars(triton.knobs).values() if hasattr(triton, "knobs") else []
            knobs = [dict(vars(group)) for group in groups if hasattr(type(group), "scope")]
            return held, dict(os.environ), knobs, dict(vars(triton.runtime.driver)), set(vars(kernel))

        before = state()
        tc.supports("buffer_ops", "gfx942"), tc.async_copy_enabled("gfx942"), tc.current_target()
        tc.prune(kernel, [tc.Config({}), tc.Config({}, 8)], (tc.TensorSpec([256], "fp32"),), target="gfx942")
        after = state()
        print(before[0].items() <= after[0].items(), *(a == b for a, b in zip(before[1:], after[1:])))
    """
    assert script(tmp_path, source) == ["True"] * 5
