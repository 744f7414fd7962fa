"""Conch's paged attention, for one step of decoding."""

import torch
from conch.ops.attention.paged_attention import paged_attention

query = torch.randn(2, 4, 64, device="cuda", dtype=torch.float16)
keys, values = (torch.randn(8, 16, 4, 64, device="cuda", dtype=torch.float16) for _ in range(2))
block_table = torch.arange(8, device="cuda", dtype=torch.int32).view(2, 4)
lengths = torch.tensor([64, 40], device="cuda", dtype=torch.int32)
paged_attention(query, keys, values, block_table, lengths)
