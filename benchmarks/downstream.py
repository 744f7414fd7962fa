"""One flash-linear-attention operator, forward and backward, under each autotuner, cold and then warm, on a GPU.

It needs fla-core and einops. It works on a temporary copy of the package, in which only the decorators are replaced.
"""

import importlib.util
import os
import re
import shutil
import sys
import tempfile
import time
from pathlib import Path

import torch
import triton

from benchmarks.common import caches_in, python

THEIRS = re.compile(r"(?<!def )\b(triton\.|fla_cache_)autotune(?=\()")
DECORATORS = {"stock": "triton.autotune", "ours": '__import__("tritoncompat").autotune'}


def forward_and_backward(output: str) -> None:
    from fla.ops.retention import chunk_retention

    torch.manual_seed(0)
    q, k, v, g = (torch.randn(2, 2048, 4, 128, device="cuda", dtype=torch.bfloat16) for _ in range(4))
    inputs = [x.requires_grad_() for x in (q, k, v)]
    torch.cuda.synchronize()
    start = time.perf_counter()
    out, _ = chunk_retention(*inputs)
    gradients = torch.autograd.grad(out, inputs, g)
    torch.cuda.synchronize()
    print(time.perf_counter() - start)
    torch.save([x.detach().float().cpu() for x in (out, *gradients)], output)


def copy_of_fla(name: str, folder: Path) -> list[Path]:
    """Put a copy that uses one of the decorators into `folder`, and return the files that have them."""
    package = shutil.copytree(importlib.util.find_spec("fla").submodule_search_locations[0], folder / "fla")
    edited = []
    for file in sorted(package.rglob("*.py")):
        text, count = THEIRS.subn(DECORATORS[name], file.read_text(encoding="utf-8"))
        if count:
            file.write_text(text, encoding="utf-8")
            edited.append(file)
    return edited


def run(name: str, folder: Path) -> list[torch.Tensor]:
    copy_of_fla(name, folder)
    path = os.pathsep.join([str(folder), os.environ.get("PYTHONPATH", "")])
    for state in ("cold", "warm"):  # the second process finds the kernels and the winners on disk
        took = python("-m", __spec__.name, str(folder / state), PYTHONPATH=path, **caches_in(folder)).split()[-1]
        print(f"{name}, {state}: {float(took):.2f} s", flush=True)
    return torch.load(folder / "cold")


if __name__ == "__main__":
    if sys.argv[1:]:
        forward_and_backward(sys.argv[1])
    else:
        print(f"Triton {triton.__version__}, {torch.cuda.get_device_name()}", flush=True)
        with tempfile.TemporaryDirectory() as root:
            ours, stock = (run(name, Path(root, name)) for name in ("ours", "stock"))
        errors = [float((a - b).norm() / b.norm()) for a, b in zip(ours, stock, strict=True)]
        print("relative difference of the output and of each gradient:", *(f"{error:.1e}" for error in errors))
        assert max(errors) < torch.finfo(torch.bfloat16).eps
