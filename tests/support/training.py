"""A small transformer that trains under a set of options, such as {"bf16", "compile", "flex"}.

Each step asserts the types that it would have on a GPU, and ends in a launch that names its set.
"""

import contextlib

import torch
import triton
import triton.language as tl
from torch import nn
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
from torch.utils.checkpoint import checkpoint

WIDTH, HEAD, LENGTH = 32, 16, 128
# Under --shapes-only, the tensors of a batch of this size are too large to have data.
LARGE_BATCH = 160
FLEX_HAS_AUTOCAST = torch._C.DispatchKey.AutocastCUDA in torch.ops.higher_order.flex_attention.py_kernels


@triton.jit
def finished(Gradient, OPTIONS: tl.constexpr):
    tl.store(Gradient, 0.0)


class Adapted(nn.Module):
    """A frozen layer with a low-rank update, as in LoRA."""

    def __init__(self, base):
        super().__init__()
        self.base = base.requires_grad_(False)
        self.down = nn.Linear(base.in_features, 4, bias=False)
        self.up = nn.Linear(4, base.out_features, bias=False)

    def forward(self, x):
        return self.base(x) + self.up(self.down(x))


class Block(nn.Module):
    def __init__(self, options, dtype):
        super().__init__()
        self.dtype = dtype
        self.project = nn.Linear(WIDTH, WIDTH)
        if "lora" in options:
            self.project = Adapted(self.project)
        self.mask = self.flex = None
        if "flex" in options:
            self.mask = create_block_mask(lambda b, h, q, k: q >= k, None, None, LENGTH, LENGTH, device="cuda")
            self.flex = flex_attention if "compile" in options else torch.compile(flex_attention)

    def forward(self, x):
        heads = self.project(x).unflatten(-1, (-1, HEAD)).transpose(1, 2)
        # As after a norm or a rotation in full precision.
        query = heads.float() if self.flex is None or FLEX_HAS_AUTOCAST else heads
        if self.flex is None:
            attended = nn.functional.scaled_dot_product_attention(query, query * 2, query + 1, is_causal=True)
        else:
            attended = self.flex(query, query * 2, query + 1, block_mask=self.mask)
        assert (heads.dtype, attended.dtype, attended.is_cuda) == (self.dtype, self.dtype, True)
        return attended.transpose(1, 2).flatten(2).softmax(-1)


def train(options):
    dtype = torch.bfloat16 if "bf16" in options else torch.float16 if "fp16" in options else torch.float32
    block = Block(options, dtype).cuda()

    def forward(x):
        if {"reentrant", "checkpoint"} & options:
            return checkpoint(block, x, use_reentrant="reentrant" in options)
        return block(x)

    step = torch.compile(forward) if "compile" in options else forward
    trained = [each for each in block.parameters() if each.requires_grad]
    optimizer = torch.optim.AdamW(trained)
    scaler = torch.amp.GradScaler("cuda", enabled=dtype == torch.float16)
    for _ in range(2 if "accumulate" in options else 1):
        x = torch.randn(LARGE_BATCH if "large" in options else 2, LENGTH, WIDTH, device="cuda", requires_grad=True)
        with contextlib.nullcontext() if dtype == torch.float32 else torch.autocast("cuda", dtype):
            output = step(x)
        assert output.dtype == torch.float32
        scaler.scale(output.square().mean()).backward()
    scaler.step(optimizer)
    scaler.update()
    assert all(each.grad.is_cuda and each.grad.dtype == torch.float32 for each in trained)
    finished[(1,)](trained[0].grad, " ".join(sorted(options)))
