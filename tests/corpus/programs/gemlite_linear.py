"""A 4-bit linear layer of GemLite, on one token and on a batch."""

import gemlite
import torch

SIZE = 512
GROUP = 128
gemlite.set_autotune(False)
weights = torch.randint(0, 16, (SIZE, SIZE), device="cuda", dtype=torch.uint8)
scales = torch.full((SIZE * SIZE // GROUP, 1), 0.01, device="cuda", dtype=torch.float16)
zeros = torch.full_like(scales, 8)
layer = gemlite.GemLiteLinear(4, GROUP, SIZE, SIZE, gemlite.DType.FP16, gemlite.DType.FP16)
layer.pack(weights, scales, zeros, None)
for tokens in (1, 128):
    layer(torch.randn(tokens, SIZE, device="cuda", dtype=torch.float16))
