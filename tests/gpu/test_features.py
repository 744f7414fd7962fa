import json

import pytest
import torch
import triton

import tritoncompat as tc
from tests.support.build import BUILD, since
from tests.support.processes import command, script
from tritoncompat._shim.probes import catalogue, kernels

pytestmark = pytest.mark.gpu


def test_the_live_target_and_limit_equal_the_offline_ones(tmp_path):
    properties = torch.cuda.get_device_properties(0)
    named = tc.Target.parse(properties.name)
    assert tc.current_target() == tc.Target.parse(torch.device("cuda", 0)) == named
    assert tc.Target.parse(triton.runtime.driver.active.get_current_target()) == named
    assert tc.limits() == tc.limits(named)
    assert (tc.limits().source, tc.limits().shared_memory) == ("device 0", properties.shared_memory_per_block_optin)
    assert tc.gpu() == tc.Gpu(properties.name, properties.multi_processor_count) == tc.gpu(properties.name)

    # The same with neither torch nor Triton loaded, and with the GPU hidden.
    source = """
        import sys, tritoncompat as tc
        target = tc.current_target()
        print(target, target and tc.limits(target).shared_memory, "torch" in sys.modules)
    """
    assert script(tmp_path, source) == [str(named), str(properties.shared_memory_per_block_optin), "False"]
    assert script(tmp_path, source, env={"CUDA_VISIBLE_DEVICES": ""}) == ["None", "None", "False"]


def test_the_report_shows_the_live_device():
    report = json.loads(command("--json").stdout)
    assert report["devices"][0]["name"] == torch.cuda.get_device_name(0)
    assert list(report["targets"]) == [str(tc.current_target())]


def test_the_doctor_launches_and_remarks_on_known_miscompiles():
    checks = json.loads(command("doctor", "--json").stdout)["checks"]
    assert [check["level"] for check in checks if check["check"] in ("gpu", "target")] == ["ok", "ok"]
    found = [check for check in checks if check["check"] == "miscompile"]
    if BUILD in ("3.6", "3.9") and torch.cuda.get_device_capability()[0] == 9:
        assert ["wrong result" in check["message"] for check in found] == [BUILD == "3.6"] * 2, found
        assert all(("verify" in check["cure"]) == (check["level"] == "remark") == (BUILD == "3.6") for check in found)


def legacy_descriptor(x):
    raw = torch.empty(128, dtype=torch.int8)
    buffer = raw.data_ptr() if since(3, 2) else raw.numpy()
    triton.runtime.driver.active.utils.fill_2d_tma_descriptor(x.data_ptr(), 128, 128, 16, 32, 2, buffer)
    return raw.cuda()


@pytest.mark.parametrize("name", [name for name, feature in catalogue.FEATURES.items() if not feature.host])
def test_each_feature_that_is_reported_to_work_launches(name):
    answer, feature = tc.probe(name), catalogue.FEATURES[name]
    if answer.status == "unsupported":
        pytest.skip(answer.reason)
    kernel = answer.evidence.split()[0]
    x, y = (torch.randint(1, 4, (128, 128), device="cuda").float() for _ in range(2))
    args = [tensor.to(getattr(torch, feature.dtype)) for tensor in (x, y)]
    expected = x.tanh() if name == "libdevice" else x
    if "dot" in kernel:
        depth = {"dot": 64, "tf32_dot": 32}.get(kernel, 128)
        expected = x[:, :depth] @ y[:depth]
    if name == "dot.scaled":
        args = [tensor.to(torch.float8_e5m2).view(torch.uint8) for tensor in (x, y)]
        args[1][:, 124:] = 127  # a scale of 1
    elif name == "tma.host":
        args[0] = tc.tensor_descriptor(args[0], [16, 32])
    elif name == "tma.legacy":
        args[1] = legacy_descriptor(args[0])
    out = torch.zeros(128, 128, device="cuda")
    with tc.scratch_allocator():
        kernels.load(kernel)[(1,)](*args, out, **feature.launch)
    assert out[0, 0] != 0
    torch.testing.assert_close(out[out != 0], expected[out != 0])
