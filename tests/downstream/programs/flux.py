"""A LoRA step on diffusers' FLUX.1 transformer, at its real size and with the flex backend: flux.py [compile]"""

import sys

import torch
from diffusers import FluxTransformer2DModel
from peft import LoraConfig

IMAGE_TOKENS = 4096  # of 1,024 by 1,024 pixels
TEXT_TOKENS = 512


def random(*shape):
    return torch.randn(*shape, device="cuda", dtype=torch.bfloat16)


with torch.device("cuda"):
    model = FluxTransformer2DModel().to(torch.bfloat16).requires_grad_(False)
model.add_adapter(LoraConfig(r=16, target_modules=["to_q", "to_k", "to_v"]))
model.set_attention_backend("flex")
model.enable_gradient_checkpointing()
if "compile" in sys.argv:
    model.compile_repeated_blocks(fullgraph=True)
optimizer = torch.optim.AdamW([each for each in model.parameters() if each.requires_grad])
with torch.autocast("cuda", torch.bfloat16):
    output = model(
        hidden_states=random(1, IMAGE_TOKENS, 64),
        encoder_hidden_states=random(1, TEXT_TOKENS, 4096),
        pooled_projections=random(1, 768),
        timestep=random(1),
        img_ids=random(IMAGE_TOKENS, 3),
        txt_ids=random(TEXT_TOKENS, 3),
    )
output.sample.float().square().mean().backward()
optimizer.step()
