"""The median filter behind Whisper's word timestamps."""

import torch
from whisper.timing import median_filter

attention = torch.randn(4, 16, 200, device="cuda")
print(median_filter(attention, 7).shape)
