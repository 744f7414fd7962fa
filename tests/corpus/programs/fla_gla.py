"""The forward pass of flash-linear-attention's simple gated linear attention."""

import torch
from fla.ops.simple_gla import chunk_simple_gla

q, k, v = (torch.randn(1, 128, 2, 64, device="cuda", dtype=torch.bfloat16) for _ in range(3))
gate = torch.nn.functional.logsigmoid(torch.randn(1, 128, 2, device="cuda"))
chunk_simple_gla(q, k, v, gate)
