"""Liger's RMSNorm and GeGLU, forward and backward."""

import torch
from liger_kernel.ops.geglu import LigerGELUMulFunction
from liger_kernel.ops.rms_norm import LigerRMSNormFunction

hidden = torch.randn(8, 1024, device="cuda", dtype=torch.bfloat16, requires_grad=True)
weight = torch.ones(1024, device="cuda", dtype=torch.bfloat16, requires_grad=True)
normalized = LigerRMSNormFunction.apply(hidden, weight, 1e-6)
LigerGELUMulFunction.apply(normalized, hidden).sum().backward()
