"""A private name that has gone from Triton switches off its own feature, with the reason."""

import sys

import pytest
import triton

import tritoncompat as tc
from tritoncompat._triton import allocation, dtypes


@pytest.mark.skipif(not hasattr(triton, "set_allocator"), reason="Triton has an allocator from 3.3")
def test_a_block_still_runs_where_the_allocator_cannot_be_read(monkeypatch):
    monkeypatch.delattr(sys.modules["triton.runtime._allocation"], "_allocator")
    monkeypatch.setattr(allocation, "_can_be_replaced", allocation._can_be_replaced.__wrapped__)  # not remembered
    with pytest.warns(RuntimeWarning, match=r"no triton.runtime._allocation._allocator.*triton.set_allocator"):
        assert tc.scratch_allocator()(lambda: "ran")() == "ran"


def test_a_missing_table_of_types_is_named(monkeypatch):
    assert dtypes.codes()["float16"] == "fp16"
    for module in ("triton._utils", "triton.runtime.jit"):
        monkeypatch.delattr(sys.modules.get(module), "type_canonicalisation_dict", raising=False)
    with pytest.raises(tc.UnsupportedError, match="type_canonicalisation_dict"):
        dtypes.codes()
