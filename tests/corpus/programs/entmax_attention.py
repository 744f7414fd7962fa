"""The forward pass of AdaSplash's sparse attention."""

import torch
from adasplash import adasplash

q, k, v = (torch.randn(1, 2, 256, 64, device="cuda", dtype=torch.float16) for _ in range(3))
adasplash(q, k, v)
