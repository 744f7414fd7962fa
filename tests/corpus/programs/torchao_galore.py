"""GaLore's kernels in torchao: an Adam step, and blockwise quantisation of its state."""

import torch
from torchao.prototype.galore.kernels import triton_adam_launcher, triton_quantize_blockwise

gradient = torch.randn(128, 256, device="cuda")
average = torch.zeros_like(gradient)
square_average = torch.zeros_like(gradient)
triton_adam_launcher(average, square_average, gradient)
triton_quantize_blockwise(average, torch.linspace(-1, 1, 256, device="cuda"), group_size=256)
