"""Mamba-2's chunked scan, forward and backward. Several of its kernels sum with atomics, or by blocks of a config."""

import torch
from mamba_ssm.ops.triton.ssd_combined import mamba_chunk_scan_combined


def random(*shape, dtype=torch.bfloat16):
    return torch.randn(*shape, device="cuda", dtype=dtype, requires_grad=True)


torch.manual_seed(0)
x, z, steps = random(2, 1024, 8, 64), random(2, 1024, 8, 64), random(2, 1024, 8)
decay = -random(8, dtype=torch.float32).exp()
extras = {"D": random(8, dtype=torch.float32), "z": z, "dt_bias": random(8, dtype=torch.float32), "dt_softplus": True}
output = mamba_chunk_scan_combined(x, steps, decay, random(2, 1024, 1, 64), random(2, 1024, 1, 64), 256, **extras)
output.backward(torch.randn_like(output))
torch.cuda.synchronize()
