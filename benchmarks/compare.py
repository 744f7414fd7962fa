"""`tritoncompat compare` on a GPU, for one training step of a small model.

    python -m benchmarks.compare upgrade TRITON [FILE]   the installed release against another, from empty caches
    python -m benchmarks.compare itself RUNS [llama]     the installed release against itself
    python -m benchmarks.compare stock                   the step alone, from empty caches

The model is the Qwen3-Next of `benchmarks.first_step`, or with `llama` a Llama on Liger's kernels alone.
It needs transformers, fla-core, einops and liger-kernel. FILE gets the comparison's JSON.
"""

import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import common
from tritoncompat._commands import compare_page, layout

STEP = ["-m", "benchmarks.compare", "step"]


def compared(triton: str, *model: str, **variables: str) -> tuple[dict, float]:
    command = [sys.executable, "-m", "tritoncompat", "compare", "--json", "--triton", triton, "--", *STEP, *model]
    began = time.perf_counter()
    done = subprocess.run(command, env={**os.environ, **variables}, stdout=subprocess.PIPE, text=True, check=False)
    return json.loads(done.stdout), time.perf_counter() - began


def upgrade(triton: str, file: str | None = None) -> None:
    with tempfile.TemporaryDirectory() as folder:
        data, seconds = compared(triton, **common.caches_in(folder))
    layout.show(compare_page.render(data))
    print(f"The whole comparison took {seconds:.0f} s.")
    if file is not None:
        Path(file).write_text(json.dumps(data, indent=2) + "\n")


def itself(runs: str, *model: str) -> None:
    installed = importlib.util.find_spec("triton").submodule_search_locations[0]
    for _ in range(int(runs)):
        data, seconds = compared(installed, *model)
        timed = [each for each in data["gpu"]["replayed"] if each["ratio"] is not None]
        gaps = [abs(each["microseconds"] / each["baseline_microseconds"] - 1) for each in timed]
        print(
            f"{len(data['findings'])} findings and status {data['status']} in {seconds:.0f} s. Of {len(timed)} "
            f"launches, the times furthest apart differ by {max(gaps):.1%}.",
            *(f"{each['kind']} {each['kernel']}: {each['summary']}" for each in data["findings"]),
            sep="\n",
            flush=True,
        )


def stock() -> None:
    print(f"The step took {common.seconds(lambda: common.cold(*STEP)):.0f} s from the start of its process.")


def step(model: str = "qwen") -> None:
    import torch

    from benchmarks.first_step import training_step

    if model == "llama":
        llama_step()
    else:
        training_step()()
    torch.cuda.synchronize()


def llama_step() -> None:
    import torch
    from liger_kernel.transformers import apply_liger_kernel_to_llama
    from transformers import LlamaConfig, LlamaForCausalLM

    apply_liger_kernel_to_llama()
    config = LlamaConfig(
        vocab_size=8192, hidden_size=512, intermediate_size=1024, num_hidden_layers=2, num_attention_heads=4
    )
    model = LlamaForCausalLM(config).to("cuda", torch.bfloat16).train()
    tokens = torch.randint(config.vocab_size, (2, 512)).cuda()
    model(input_ids=tokens, labels=tokens).loss.backward()


if __name__ == "__main__":
    {"upgrade": upgrade, "itself": itself, "stock": stock, "step": step}[sys.argv[1]](*sys.argv[2:])
