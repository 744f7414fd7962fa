"""One step of the Lion optimiser, with its fused kernel."""

import torch
from lion_pytorch import Lion

weight = torch.randn(4096, device="cuda", requires_grad=True)
optimizer = Lion([weight], lr=1e-4, use_triton=True)
weight.square().sum().backward()
optimizer.step()
