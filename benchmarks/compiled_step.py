"""Time the first compiled training step of a small Llama on a GPU: stock, and from a bundle that was built without it.

python -m benchmarks.compiled_step
"""

import glob
import os
import sys
import tempfile
import time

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


def main() -> None:
    import tritoncompat as tc

    program = ["-m", "benchmarks.compiled_step", "step"]
    with tempfile.TemporaryDirectory() as folder:
        warm = ["-m", "tritoncompat", "warm", "--target", str(tc.current_target()), "--output", f"{folder}/bundle"]
        print(f"warm: {seconds(lambda: print(python(*warm, '--', *program, CUDA_VISIBLE_DEVICES=''))):.1f} s")
        run = ["-m", "tritoncompat", "run"]
        cases = {"stock": [], "run --bundle": [*run, "--bundle", f"{folder}/bundle", "--"], "run": [*run, "--"]}
        for number, (name, command) in enumerate(cases.items()):
            variables = {**caches_in(f"{folder}/{number}"), "TORCHINDUCTOR_CACHE_DIR": f"{folder}/{number}/inductor"}
            began = time.time()
            printed = python(*command, *program, **variables).strip()
            print(f"{name}: {printed}, {time.time() - began:.1f} s from the process's start", flush=True)
            kernels, bundled = (set(os.listdir(f"{folder}/{each}")) for each in (f"{number}/triton", "bundle"))
            kernels = {
                key: names[0]
                for key in kernels
                if (names := glob.glob("*.cubin", root_dir=f"{folder}/{number}/triton/{key}"))
            }
            missed = sorted({name for key, name in kernels.items() if key not in bundled})
            print(
                f"  The bundle has {len(kernels.keys() & bundled)} of its {len(kernels)} binaries. It lacks: {missed}"
            )


if __name__ == "__main__":
    step() if sys.argv[1:] == ["step"] else main()
