"""SageAttention, which quantises queries and keys to int8."""

import torch
from sageattention import sageattn

q, k, v = (torch.randn(1, 2, 256, 64, device="cuda", dtype=torch.float16) for _ in range(3))
sageattn(q, k, v)
