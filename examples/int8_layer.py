"""An int8 layer of bitsandbytes 0.43.3, whose kernels need names that Triton has since removed.

pip install bitsandbytes==0.43.3
tritoncompat run -- examples/int8_layer.py
"""

import torch
from bitsandbytes.nn import SwitchBackLinear

layer = SwitchBackLinear(256, 256, device="cuda", dtype=torch.float16)
print(layer(torch.randn(64, 256, device="cuda", dtype=torch.float16)).shape)
