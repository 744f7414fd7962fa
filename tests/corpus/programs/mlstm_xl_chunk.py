"""The forward pass of xLSTM's chunkwise kernel."""

import torch
from mlstm_kernels.torch.chunkwise.triton_xl_chunk import mlstm_chunkwise__xl_chunk

q, k, v = (torch.randn(1, 2, 256, 64, device="cuda", dtype=torch.bfloat16) for _ in range(3))
input_gate, forget_gate = (torch.randn(1, 2, 256, device="cuda", dtype=torch.bfloat16) for _ in range(2))
mlstm_chunkwise__xl_chunk(q, k, v, input_gate, forget_gate)
