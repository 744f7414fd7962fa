"""accelerated-scan's first-order recurrence, forward and backward."""

import torch
from accelerated_scan.triton import scan

gates, tokens = (torch.rand(2, 8, 256, device="cuda", requires_grad=True) for _ in range(2))
scan(gates, tokens).sum().backward()
