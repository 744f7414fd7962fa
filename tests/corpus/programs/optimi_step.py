"""One step of optimi's AdamW in bf16, with Kahan summation."""

import torch
from optimi import AdamW

weight = torch.randn(4096, device="cuda", dtype=torch.bfloat16, requires_grad=True)
optimizer = AdamW([weight], lr=1e-3, triton=True)
weight.square().sum().backward()
optimizer.step()
