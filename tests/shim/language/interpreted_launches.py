"""Run by test_language.py under TRITON_INTERPRET=1."""

import pytest
import torch

import tritoncompat as tc
from tests.support.dependent import add_one


@pytest.mark.parametrize("target", [None, torch.device("cpu")])
def test_a_dependent_launch_with_every_vendors_options(target):
    x, out = torch.arange(100.0), torch.zeros(100, dtype=torch.float16)
    options = tc.launch_options(target=target, launch_pdl=True, waves_per_eu=2, maxnreg=64, num_warps=2)
    assert options == {"num_warps": 2}
    add_one[(2,)](x, out, 100, tc.tl_dtype(out.dtype), **options)
    assert out.tolist() == list(range(1, 101))


def test_a_named_target_is_still_the_compilers():
    assert tc.launch_options(target="gfx942", waves_per_eu=2, maxnreg=64) == {"waves_per_eu": 2}


def test_the_fp8_type_is_the_standard_one():
    assert (tc.fp8_dtype(), tc.fp8_dtype("e5m2", torch.device("cpu"))) == (torch.float8_e4m3fn, torch.float8_e5m2)
