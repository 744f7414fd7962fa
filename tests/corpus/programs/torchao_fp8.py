"""torchao's quantisation for blockwise fp8 training."""

import torch
from torchao.prototype.blockwise_fp8_training.kernels import triton_fp8_blockwise_act_quant_lhs

triton_fp8_blockwise_act_quant_lhs(torch.randn(256, 256, device="cuda", dtype=torch.bfloat16))
