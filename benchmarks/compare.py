"""`tritoncompat compare` on a GPU, for one training step of a small model.

    python -m benchmarks.compare upgrade TRITON [MODEL]   the installed release against another, from empty caches
    python -m benchmarks.compare itself RUNS [MODEL]      the installed release against itself
    python -m benchmarks.compare stock [MODEL]            the step alone, from empty caches

MODEL is `qwen`, the Qwen3-Next of `benchmarks.first_step`, or `compiled`, a Llama with flex_attention under
torch.compile. Both need transformers, and the first needs fla-core, einops and liger-kernel.
"""

import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import time

from benchmarks import common
from tritoncompat._tools import layout
from tritoncompat._tools.compare import page as compare_page

STEP = ["-m", "benchmarks.compare", "step"]


def compared(triton: str, *model: str, **variables: str) -> tuple[dict, float]:
    command = [sys.executable, "-m", "tritoncompat", "compare", "--json", "--triton", triton, "--", *STEP, *model]
    began = time.perf_counter()
    done = subprocess.run(command, env={**os.environ, **variables}, stdout=subprocess.PIPE, text=True, check=False)
    return json.loads(done.stdout), time.perf_counter() - began


def upgrade(triton: str, *model: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        data, seconds = compared(triton, *model, **common.caches_in(folder), TORCHINDUCTOR_CACHE_DIR=folder)
    layout.show(compare_page.render(data))
    print(f"The whole comparison took {seconds:.0f} s.")


def itself(runs: str, *model: str) -> None:
    installed = importlib.util.find_spec("triton").submodule_search_locations[0]
    for _ in range(int(runs)):
        data, seconds = compared(installed, *model)
        timed = [each for each in data["gpu"]["replayed"] if each["ratio"] is not None]
        times = [sorted((each["microseconds"], each["baseline_microseconds"])) for each in timed]
        low, high = max(times, key=lambda pair: pair[1] / pair[0])
        print(
            f"{len(data['findings'])} findings and status {data['status']} in {seconds:.0f} s. Of {len(timed)} "
            f"launches, the times furthest apart are {low:.1f} and {high:.1f} µs.",
            *(f"{each['kind']} {each['kernel']}: {each['summary']}" for each in data["findings"]),
            sep="\n",
            flush=True,
        )


def stock(*model: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        seconds = common.seconds(lambda: common.cold(*STEP, *model, TORCHINDUCTOR_CACHE_DIR=folder))
    print(f"The step took {seconds:.0f} s from the start of its process.")


def step(model: str = "qwen") -> None:
    import torch

    if model == "compiled":
        compiled_step()
    else:
        from benchmarks.first_step import training_step

        training_step()()
    torch.cuda.synchronize()


def compiled_step() -> None:
    import torch
    from transformers import LlamaConfig, LlamaForCausalLM

    config = LlamaConfig(
        vocab_size=8192, hidden_size=512, intermediate_size=1024, num_hidden_layers=2, num_attention_heads=4
    )
    config.use_cache, config._attn_implementation = False, "flex_attention"
    model = torch.compile(LlamaForCausalLM(config).to("cuda", torch.bfloat16).train())
    tokens = torch.randint(config.vocab_size, (2, 512)).cuda()
    model(input_ids=tokens, labels=tokens).loss.backward()


if __name__ == "__main__":
    {"upgrade": upgrade, "itself": itself, "stock": stock, "step": step}[sys.argv[1]](*sys.argv[2:])
