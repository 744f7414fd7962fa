"""flex_attention on a GPU: `check` agrees with stock, and a rescue gives the right numbers."""

import pytest
import torch

from benchmarks import flex

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(torch.__version__ < (2, 9), reason="needs torch 2.9")]

OWN_TILES = flex.Form("tf32", 256, options={"BLOCK_M": 128, "BLOCK_N": 128, "num_stages": 1})


@pytest.mark.parametrize(("form", "fails"), [(flex.Form("bfloat16", 32), False), (OWN_TILES, True)])
def test_a_form_on_stock_under_check_and_under_install(form, fails):
    number = flex.FORMS.index(form)
    real, checked = flex.run(number, "gpu"), flex.run(number, "check")
    assert [bool(real[name]) for name in ("stock", "rescues", "stock_again")] == [fails] * 3
    assert checked["status"] == fails
    assert real["ours"] < 3e-3  # bf16 rounds to 8 bits, and Triton cuts TF32 to 11
