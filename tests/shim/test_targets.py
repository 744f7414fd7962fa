from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tritoncompat as tc
from tests.support import fake_libcuda
from tests.support.processes import script

pytestmark = pytest.mark.once

SPELLINGS = {
    ("cuda", 90, 32): [
        *("sm_90", "sm90", "sm_90a", "90", "9.0", "(9, 0)", "cuda:90", "compute_90", "H100", "NVIDIA H100 80GB HBM3"),
        *(90, 9.0, (9, 0), "hopper", "GH200 480GB", 'GPUTarget("cuda", 90, 32)'),
        SimpleNamespace(backend="cuda", arch=90, warp_size=32),
    ],
    ("cuda", 120, 32): ["sm_120", "12.0", "RTX 5090", "NVIDIA GeForce RTX 5090", "NVIDIA RTX PRO 6000 Blackwell"],
    ("cuda", 80, 32): ["NVIDIA A100-SXM4-80GB", "A100-SXM4-40GB", "a100 80g", "GRID A100-4C", "8x A100 PCIe"],
    ("cuda", 86, 32): ["NVIDIA A10G", "RTX A6000", "RTX 3090 Ti", "RTX A1000", "A2", "nvidia-a2"],
    ("hip", "gfx1030", 32): ["RX 6900 XT", "AMD Radeon PRO W6800"],
    ("hip", "gfx1151", 32): ["Radeon 8060S", "AMD Radeon 8060S Graphics"],
    ("hip", "gfx1201", 32): ["Radeon AI PRO R9700", "AMD Radeon RX 9070 XT"],
    ("hip", "gfx1250-strict", 32): [
        "gfx1250-strict",
        SimpleNamespace(backend="hip", arch="gfx1250-strict", warp_size=32),
    ],
    ("cuda", 89, 32): ["NVIDIA L40S", "NVIDIA RTX 6000 Ada Generation"],
    ("hip", "gfx942", 64): ["gfx942", "hip:gfx942", "gfx942:sramecc+:xnack-", "MI300X", "AMD Instinct MI300X"],
    ("hip", "gfx90a", 64): ["gfx90a", "AMD Instinct MI250X/MI250"],
    ("hip", "gfx1100", 32): ["gfx1100", "Radeon RX 7900 XTX"],
}
CASES = [(spelling, fields) for fields, spellings in SPELLINGS.items() for spelling in spellings]
no_gpu = pytest.mark.skipif(tc.current_target() is not None, reason="there is a GPU")


@pytest.mark.parametrize(("spelling", "fields"), CASES, ids=str)
def test_spellings(spelling, fields):
    target = tc.Target.parse(spelling)
    assert (target.backend, target.arch, target.warp_size) == fields


@given(st.sampled_from([case for case in CASES if isinstance(case[0], str)]), st.randoms(use_true_random=False))
def test_case_and_stray_spaces_do_not_matter(case, random):
    def space():
        return random.choice([" ", "  ", "\t", " \n"])

    text = "".join(space() if c == " " else random.choice([c.upper(), c.lower()]) for c in f" {case[0]} ")
    assert tc.Target.parse(text) == tc.Target(*case[1])


@given(st.integers(5, 99), st.integers(0, 9))
def test_every_form_of_a_capability_agrees(major, minor):
    forms = [(major, minor), f"sm_{major}.{minor}", f"sm_{major}{minor}", f"cuda:{major}{minor}", major * 10 + minor]
    assert {tc.Target.parse(form) for form in forms} == {tc.Target("cuda", major * 10 + minor, 32)}


@given(
    st.text()
    | st.from_regex(r"(sm|gfx|cuda:|hip:|xpu:|rtx )?[_0-9a-f.]{0,6}", fullmatch=True)
    | st.floats()
    | st.integers()
)
def test_anything_gives_a_target_that_round_trips_or_a_target_error(spec):
    try:
        target = tc.Target.parse(spec)
    except tc.TargetError:
        return
    assert tc.Target.parse(str(target)) == target


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("blackwell", "spans several targets.*sm_100.*sm_120"),
        ("sm90x", "Did you mean sm_90"),
        ("gfx94", "Did you mean .*gfx94"),
        ("Intel Arc Pro A40", "Unknown target"),
        ("AMD A10", "Unknown target"),
        ("a2-highgpu-1g", "Unknown target"),
        ("12.8", "may be a version of CUDA.*sm_128"),
        ("cuda:11.8", "may be a version of CUDA"),
        ("", "Name an architecture"),
        (0, "Unknown target"),
        (object(), "Cannot read a target"),
    ],
)
def test_errors_name_the_choices(spec, message):
    with pytest.raises(tc.TargetError, match=message):
        tc.Target.parse(spec)


@pytest.mark.parametrize(
    ("targets", "shared", "tensor"),
    [
        ("sm_70", 98_304, 0),
        ("sm_75 gfx90a gfx942 gfx1100 gfx1151 gfx1201", 65_536, 0),
        ("sm_80 sm_87", 166_912, 0),
        ("sm_86 sm_89 sm_120 sm_121", 101_376, 0),
        ("sm_90", 232_448, 0),
        ("sm_100 sm_103 sm_110", 232_448, 512),
        ("gfx950", 163_840, 0),
        ("sm_107", 334_848, 576),
        ("gfx1250 gfx1250-strict", 327_680, 0),
        ("sm_130 gfx1300 xpu:pvc", None, None),
    ],
)
def test_limits(targets, shared, tensor):
    assert {(found.shared_memory, found.tensor_memory) for found in map(tc.limits, targets.split())} == {
        (shared, tensor)
    }


@no_gpu
@pytest.mark.parametrize("spec", [None, "cuda", "cuda:0"])
def test_with_no_gpu_the_error_says_to_name_a_target(spec):
    assert tc.current_target(spec) is None
    for ask in (tc.limits, tc.default_num_stages, lambda target: tc.supports("gather", target)):
        with pytest.raises(tc.TargetError, match=r"no GPU was found\. Name a target"):
            ask(spec)


@no_gpu
def test_supports_takes_a_default_for_no_gpu_alone():
    assert [tc.supports("gather", target, default=False) for target in (None, "cuda", "cuda:1")] == [False] * 3
    assert tc.supports("gather", default=True) is True
    with tc.override({"gather": True}):
        assert tc.supports("gather", default=False) is True
    with pytest.raises(tc.TargetError):
        tc.supports("gather", "sm90x", default=False)
    with pytest.raises(tc.UnknownFeatureError):
        tc.supports("gahter", default=False)


@pytest.mark.parametrize(
    ("spec", "multiprocessors"),
    [
        ("H100", 132),
        ("h100 pcie", 114),
        ("A100", 108),
        ("RTX 4090", 128),
        ("rtx3090ti", 84),
        ("MI300X", 304),
        ("sm_90", None),
        ("hopper", None),
        ("RTX 4070 Ti", None),
        ("RTX 4090 Laptop GPU", None),
    ],
)
def test_a_product_has_its_multiprocessors_and_none_is_guessed(spec, multiprocessors):
    found = tc.gpu(spec)
    assert (found.multiprocessors, found.name is None) == (multiprocessors, multiprocessors is None)


def test_a_live_sm_107_has_the_limits_that_triton_reads(tmp_path):
    source = "import tritoncompat as tc; it = tc.limits()\n"
    source += "print(it.shared_memory, it.tensor_memory, *vars(tc.gpu()).values())"
    assert script(tmp_path, source, env=fake_libcuda.variables(tmp_path, capability=107)) == [
        "300150",
        "576",
        "Fake",
        "77",
    ]


def test_a_cpu_is_no_device():
    with pytest.raises(tc.TargetError, match="not a GPU device"):
        tc.current_target("cpu")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"dtype": "flaot16"}, "Did you mean float16"),
        ({"shape": 4}, "tuple of integers"),
        ({"strides": (1,)}, "2 strides"),
    ],
)
def test_a_bad_tensor_spec(arguments, message):
    with pytest.raises(ValueError, match=message):
        tc.TensorSpec(**{"shape": (4, 4), "dtype": "fp16"} | arguments)


@pytest.mark.parametrize(("target", "warps"), [("H100", 32), ("sm_120", 32), ("MI300X", 16), ("gfx1100", 32)])
def test_the_most_warps_fill_a_block_of_1024_threads(target, warps):
    assert tc.max_num_warps(target) == warps


def test_the_most_warps_of_another_vendor_are_not_guessed():
    with pytest.raises(tc.UnsupportedError, match="not known"):
        tc.max_num_warps(tc.Target("xpu", "pvc", 32))


def test_the_interpreter_needs_no_gpu_for_the_most_warps(monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    assert tc.max_num_warps() == 32
