"""One training step of causal attention with heads of 256, as in Gemma. It works on an H100, and not on an RTX 4090.

tritoncompat check --target RTX4090 --target H100 -- examples/attend.py
"""

import torch
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

q, k, v = (torch.randn(1, 4, 512, 256, device="cuda", dtype=torch.bfloat16, requires_grad=True) for _ in range(3))
causal = create_block_mask(lambda batch, head, query, key: query >= key, None, None, 512, 512)
output = torch.compile(flex_attention)(q, k, v, block_mask=causal)
output.sum().backward()
