"""An int8 linear layer of bitsandbytes: it quantises rows, and multiplies in int8."""

import torch
from bitsandbytes.nn.triton_based_modules import SwitchBackLinear

layer = SwitchBackLinear(256, 256, device="cuda", dtype=torch.float16)
layer(torch.randn(64, 256, device="cuda", dtype=torch.float16))
