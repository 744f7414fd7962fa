"""Libraries that widen their offsets in time get no false alarm on tensors of over 2**31 elements."""

import pytest

from tests.support import programs
from tests.support.build import BUILD

PROGRAM = """
    import torch, triton, triton.language as tl
    from fla.ops.hgrn import fused_recurrent_hgrn
    from liger_kernel import ops

    def large(*shape):
        return torch.empty(*shape, device="cuda", dtype=torch.bfloat16, requires_grad=True)

    @triton.jit
    def narrow(X, stride):
        tl.store(X + tl.program_id(0) * stride, 1.0)

    x = large(2**19 + 64, 4096)
    labels = torch.randint(0, 128_256, (20_000,), device="cuda")
    for output in (
        ops.LigerRMSNormFunction.apply(x, large(4096), 1e-6),
        ops.LigerSiLUMulFunction.apply(x, x),
        ops.LigerCrossEntropyFunction.apply(large(20_000, 128_256), labels, None)[0],
    ):
        output.backward(torch.empty_like(output))
    fused_recurrent_hgrn(large(9, 65_536, 4096), large(9, 65_536, 4096))
    narrow[(len(x),)](x, 4096)
"""


@pytest.mark.skipif(BUILD == "3.3", reason="one build is enough")
def test_only_the_kernel_with_narrow_offsets_fails(tmp_path):
    path = programs.write(tmp_path, PROGRAM)
    status, data = programs.check(path, targets=["H100"], options=["--shapes-only"])
    launches = programs.launches(data, "sm_90")
    failing = [name for name in launches if any(launch["status"] != "ok" for launch in launches[name])]
    assert (status, failing, len(launches) > 6) == (1, ["narrow"], True)
    assert not {each["kind"] for each in data["targets"]["sm_90"]["not_seen"]} & {"offset", "overrun", "memory"}
