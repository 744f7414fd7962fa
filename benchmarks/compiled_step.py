"""Time the first compiled training step of a small Llama on a GPU: stock, and from a bundle that was built without it.

python -m benchmarks.compiled_step BUNDLE [stock] [bundle] [run]

The bundle is built unless it is there.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.common import caches_in, python, seconds


def step() -> None:
    import torch
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = {"hidden_size": 512, "intermediate_size": 1536, "num_hidden_layers": 4, "num_attention_heads": 8}
    torch.manual_seed(0)
    model = LlamaForCausalLM(LlamaConfig(vocab_size=8192, num_key_value_heads=4, use_cache=False, **sizes))
    model = torch.compile(model.to("cuda", torch.bfloat16).train())
    tokens = torch.randint(8192, (2, 1024)).cuda()
    torch.cuda.synchronize()
    began = time.time()
    loss = model(input_ids=tokens, labels=tokens).loss
    loss.backward()
    torch.cuda.synchronize()
    print(f"{time.time() - began:.1f} s from the call, loss {loss.item():.4f}")


def binaries(cache: str) -> dict[str, str]:
    """Each kernel's name, by its key."""
    return {path.parent.name: path.stem for path in Path(cache).glob("*/*.cubin")}


def main(bundle: str, *names: str) -> None:
    import tritoncompat as tc

    program, run = ["-m", "benchmarks.compiled_step", "step"], ["-m", "tritoncompat", "run"]
    if not os.path.exists(bundle):
        warm = ["-m", "tritoncompat", "warm", "--target", str(tc.current_target()), "--output", bundle, "--", *program]
        print(f"warm: {seconds(lambda: python(*warm, CUDA_VISIBLE_DEVICES='')):.1f} s")
    commands = {"stock": [], "bundle": [*run, "--bundle", bundle, "--"], "run": [*run, "--"]}
    for name in names or commands:
        with tempfile.TemporaryDirectory() as folder:
            began = time.time()
            printed = python(
                *commands[name], *program, **caches_in(folder), TORCHINDUCTOR_CACHE_DIR=f"{folder}/inductor"
            )
            print(f"{name}: {printed.strip()}, {time.time() - began:.1f} s from the process's start")
            used = binaries(f"{folder}/triton")
        if name == "stock":
            missed = [used[key] for key in used.keys() - binaries(bundle).keys()]
            print(f"The bundle has {len(used) - len(missed)} of those {len(used)} binaries. It lacks: {set(missed)}")


if __name__ == "__main__":
    step() if sys.argv[1] == "step" else main(*sys.argv[1:])
