import pytest
import torch
import triton
import triton.language as tl

import tritoncompat as tc
from tests.support.build import can_target, since

TYPES = {
    **{name: name for name in "int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16".split()},  # noqa: SIM905
    "float32": "float32",
    "float64": "float64",
    "bool": "int1",
    "float8_e4m3fn": "float8e4nv",
    "float8_e5m2": "float8e5",
    "float8_e4m3fnuz": "float8e4b8",
    "float8_e5m2fnuz": "float8e5b16",
}


@pytest.mark.parametrize(("name", "tritons"), TYPES.items())
def test_each_of_torchs_types(name, tritons):
    wanted = getattr(tl, tritons)
    assert tc.tl_dtype(getattr(torch, name)) == tc.tl_dtype(name) == tc.tl_dtype(wanted) == wanted


@triton.jit
def is_of(X, TYPE: tl.constexpr):
    tl.static_assert(TYPE == X.dtype.element_ty)  # noqa: SIM300  # up to 3.3 a type equals no constexpr


@pytest.mark.parametrize("dtype", [torch.bool, torch.float8_e4m3fnuz])
def test_it_is_the_type_that_a_kernel_sees(dtype):
    tc.resources(is_of, (torch.empty(1, dtype=dtype), tc.tl_dtype(dtype)), target="gfx942")


# CDNA 3 computes in the fnuz types, and CDNA 4 and NVIDIA in the standard ones.
@pytest.mark.parametrize(
    ("target", "kind", "dtype"),
    [
        ("sm_90", "e4m3", torch.float8_e4m3fn),
        ("sm_80", "e5m2", torch.float8_e5m2),
        ("gfx942", "e4m3", torch.float8_e4m3fnuz),
        ("gfx942", "e5m2", torch.float8_e5m2fnuz),
        *[("gfx950", "e4m3", torch.float8_e4m3fn)] * since(3, 3),
        *[("gfx950", "e5m2", torch.float8_e5m2)] * can_target("gfx950"),
    ],
)
def test_the_fp8_flavour(target, kind, dtype):
    assert tc.fp8_dtype(kind, target) is dtype


def test_a_target_with_no_such_type_is_an_error():
    with pytest.raises(tc.UnsupportedError, match=r"No e4m3 type compiles for sm_80: fp8\.e4m3 is unsupported"):
        tc.fp8_dtype(target="A100")


@pytest.mark.once
def test_an_unknown_flavour_is_not_passed_over():
    forced = tc.override({"fp8.e4m3": "emulated", "fp8.e4m3fnuz": "unknown"})
    with forced, pytest.raises(tc.UnsupportedError, match=r"Cannot tell.*fnuz is unknown"):
        tc.fp8_dtype(target="gfx942")


@pytest.mark.once
def test_bad_input():
    with pytest.raises(ValueError, match="'e4m3' or 'e5m2', and is 'H100'"):
        tc.fp8_dtype("H100")
    with pytest.raises(ValueError, match=r"no type for torch\.complex64"):
        tc.tl_dtype(torch.complex64)
    with pytest.raises(TypeError, match=r"Pass its \.dtype"):
        tc.tl_dtype(torch.zeros(1))
