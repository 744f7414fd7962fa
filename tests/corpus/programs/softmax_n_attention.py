"""Flash attention with softmax_1, forward and backward."""

import torch
from flash_attention_softmax_n import flash_attention_n_triton

q, k, v = (torch.randn(1, 2, 256, 64, device="cuda", dtype=torch.float16, requires_grad=True) for _ in range(3))
flash_attention_n_triton(q, k, v, is_causal=True, softmax_n_param=1.0).sum().backward()
