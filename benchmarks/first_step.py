"""A program for `benchmarks.ranks`, which knows nothing of tritoncompat: first_step.py (gla | retention | model) FOLDER

`model` trains a small Qwen3-Next with transformers, on flash-linear-attention's and Liger's kernels. Each rank writes
its times, its losses and its winners to FOLDER.
"""

import json
import os
import resource
import sys
import time
import timeit
from pathlib import Path

import torch
import torch.distributed as distributed

from benchmarks import audit
from benchmarks.downstream import operator


def training_step():
    from liger_kernel.transformers import apply_liger_kernel_to_qwen3_next
    from transformers import Qwen3NextConfig, Qwen3NextForCausalLM

    apply_liger_kernel_to_qwen3_next(swiglu=False)  # which is for experts
    config = Qwen3NextConfig(
        vocab_size=8192,
        hidden_size=512,
        intermediate_size=1024,
        num_hidden_layers=4,
        num_attention_heads=4,
        head_dim=128,
        linear_num_key_heads=4,
        linear_num_value_heads=8,
        mlp_only_layers=[0, 1, 2, 3],
        use_cache=False,
    )
    torch.manual_seed(0)
    model = Qwen3NextForCausalLM(config).to("cuda", torch.bfloat16).train()
    if distributed.is_initialized():
        model = torch.nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
    tokens = torch.randint(config.vocab_size, (2, 1024)).cuda()  # the same on each rank, so that the losses compare

    def step():
        loss = model(input_ids=tokens, labels=tokens).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return [loss]

    return step


def main(name: str, folder: str) -> None:
    if int(os.environ.get("WORLD_SIZE", "1")) > 1:
        distributed.init_process_group("gloo")  # NCCL wants a GPU for each rank
    step = training_step() if name == "model" else operator(name)
    if distributed.is_initialized():
        distributed.barrier()
    torch.cuda.synchronize()
    began = time.time()
    results = [step()]
    torch.cuda.synchronize()
    ended = time.time()
    peak = torch.cuda.max_memory_allocated()
    results += [step(), step()]
    steady = min(timeit.repeat(lambda: (step(), torch.cuda.synchronize()), number=1, repeat=30))
    workers = resource.getrusage(resource.RUSAGE_CHILDREN)
    libraries = [module for key, module in list(sys.modules.items()) if key.startswith(("fla.", "liger_kernel."))]
    report = {
        "began": began,
        "ended": ended,
        "peak": peak,
        "steady": steady,
        "losses": [float(first.detach().float().norm()) for first, *_ in results],
        "workers_seconds": workers.ru_utime + workers.ru_stime,
        "winners": audit.winners(audit.tuners_of(libraries)),
    }
    Path(folder, f"rank{os.environ.get('RANK', 0)}.json").write_text(json.dumps(report, default=str))
    if distributed.is_initialized():
        distributed.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
