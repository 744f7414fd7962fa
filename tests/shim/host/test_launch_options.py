import pytest
import torch
import triton.language as tl

import tritoncompat as tc
from tests.support import expected, stand_in
from tests.support.build import since
from tests.support.dependent import add_one

X = torch.zeros(64)
OFFERED = {"num_warps": 2, "maxnreg": 64, "waves_per_eu": 2, "matrix_instr_nonkdim": 16, "num_consumer_groups": 0}


@pytest.mark.parametrize(
    ("target", "names"),
    [("sm_80", ["num_warps", "maxnreg"]), ("gfx942", ["num_warps", "waves_per_eu", "matrix_instr_nonkdim"])],
)
def test_a_launch_takes_what_is_kept_and_refuses_the_rest(target, names):
    names = names + ["num_consumer_groups"] * expected.yes("..YY.......")
    with stand_in.gpu(target) as driver:
        kept = tc.launch_options(**OFFERED)
        assert kept == {name: OFFERED[name] for name in names} == tc.launch_options(target=target, **OFFERED)
        stand_in.compile_as_a_launch(add_one, (X, X, 64, tl.float32), kept, target)
        for name in OFFERED.keys() - kept.keys():
            with pytest.raises(KeyError, match=name):
                add_one[(1,)](X, X, 64, tl.float32, **{name: OFFERED[name]})
    assert not driver.launched


def test_no_stages_on_amd_mean_the_default():
    assert tc.launch_options(target="gfx942", num_stages=0) == {"num_stages": 2 if since(3, 2) else 0}
    assert tc.launch_options(target="gfx942", num_stages=1) == {"num_stages": 1}
    assert tc.launch_options(target="sm_80", num_stages=0) == {"num_stages": 0}


@pytest.mark.once
def test_none_is_left_out_and_each_call_has_its_own_dict():
    tc.launch_options(target=[8, 0], maxnreg=1)
    tc.launch_options(target="sm_80", maxnreg=32, num_warps=None, num_stages=None).clear()
    assert tc.launch_options(target="sm_80", maxnreg=64, num_warps=None, num_stages=None) == {"maxnreg": 64}


@pytest.mark.once
@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"waves_per_ue": 2}, tc.ConfigError, "Did you mean waves_per_eu"),
        ({"launch_dpl": None}, tc.ConfigError, "Did you mean launch_pdl"),
        ({"BLOCK": 64}, tc.ConfigError, "arguments go to the launch itself"),
        ({"num_warps": 3}, tc.ConfigError, "power of 2"),
        ({"num_stages": -1}, tc.ConfigError, "must be a count"),
        ({"target": "H1000"}, tc.TargetError, "Unknown target"),
    ],
)
def test_bad_input_is_an_error_at_every_call(options, error, words):
    for _ in range(2):
        with pytest.raises(error, match=words):
            tc.launch_options(**{"target": "sm_80", **options})


@pytest.mark.once
def test_the_answer_follows_the_driver_the_device_and_the_interpreter(monkeypatch):
    def names():
        return list(tc.launch_options(maxnreg=64, kpack=1))

    with stand_in.gpu("gfx942"):
        assert names() == ["kpack"]
    with stand_in.gpu("sm_80") as driver:
        assert names() == ["maxnreg"]
        driver.device, driver.target = driver.device + 1000, stand_in.gpu_target("gfx942")
        assert names() == ["kpack"]
        monkeypatch.setenv("TRITON_INTERPRET", "1")
        assert names() == []


@pytest.mark.once
def test_a_backend_that_cannot_be_asked_keeps_every_option_but_launch_pdl():
    with pytest.warns(RuntimeWarning, match="launch_pdl is left out"):
        assert tc.launch_options(target="xpu:pvc", grf_mode="large", launch_pdl=True) == {"grf_mode": "large"}
