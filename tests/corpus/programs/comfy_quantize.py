"""ComfyUI's quantisation to fp8 and its rotary embedding, on the Triton backend."""

import comfy_kitchen
import torch

queries = torch.randn(1, 4, 64, 128, device="cuda", dtype=torch.bfloat16)
rotations = torch.randn(1, 1, 64, 64, 2, 2, device="cuda")
with comfy_kitchen.use_backend("triton"):
    comfy_kitchen.quantize_per_tensor_fp8(queries, torch.ones((), device="cuda"))
    comfy_kitchen.apply_rope1(queries, rotations)
