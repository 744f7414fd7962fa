"""The block-sparse products that MegaBlocks takes from stk."""

import stk
import torch

topology = stk.random.mask(256, 256, sparsity=0.5, blocking=128).to("cuda")
a, b = (torch.randn(256, 256, device="cuda", dtype=torch.float16) for _ in range(2))
stk.ops.dsd(stk.ops.sdd(a, b, topology), b)
