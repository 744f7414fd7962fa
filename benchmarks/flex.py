"""Sweep flex_attention on a GPU: does `check` agree with stock, and is each form right under `install`?

    python -m benchmarks.flex [FORM]...

Each form runs forward and backward in processes of its own, with empty caches.
"""

import collections
import itertools
import json
import math
import os
import subprocess
import sys
import tempfile
import traceback
import warnings
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import NamedTuple

from benchmarks.common import caches_in, python


class Form(NamedTuple):
    dtype: str
    head: int
    score: str = "plain"
    mask: str = "none"
    queries: int = 512
    options: dict | None = None
    mode: str | None = None


_SCORES_AND_MASKS = itertools.cycle(
    [("plain", "none"), ("bias", "causal"), ("softcap", "window"), ("alibi", "documents"), ("bias", "none")]
)
_TOO_BIG_FOR_EACH_CHOICE = {"fwd_BLOCK_M": 128, "fwd_BLOCK_N": 128, "fwd_num_stages": 5, "bwd_num_stages": 1}
_TOO_BIG_FOR_EACH_CHOICE.update(dict.fromkeys(["BLOCK_M1", "BLOCK_N1", "BLOCK_M2", "BLOCK_N2"], 32))
FORMS = [
    *(
        Form(dtype, head, *next(_SCORES_AND_MASKS))
        for dtype, head in itertools.product(("bfloat16", "float16", "tf32"), (32, 64, 96, 128, 192, 256, 512))
    ),
    Form("bfloat16", 64, "bias"),
    Form("bfloat16", 128, "bias", "window"),
    Form("float16", 64, "bias", "causal", queries=500),
    Form("float32", 32, "softcap", "causal"),
    Form("tf32", 192),
    Form("tf32", 256, options={"BLOCK_M": 128, "BLOCK_N": 128, "num_stages": 1}),
    Form("bfloat16", 128, mask="causal", options={"BLOCK_M": 128, "BLOCK_N": 128, "num_stages": 6}),
    Form("bfloat16", 128, options={"BLOCK_M1": 64, "BLOCK_N1": 128, "BLOCK_M2": 128, "BLOCK_N2": 64, "num_stages": 7}),
    Form("bfloat16", 128, "alibi", queries=1),
    Form("bfloat16", 512, queries=4, options={"fwd_BLOCK_N": 128, "fwd_num_stages": 3}),
    Form("bfloat16", 64, "bias", options=_TOO_BIG_FOR_EACH_CHOICE, mode="max-autotune-no-cudagraphs"),
]
KEYS, HEADS = 512, 2


def attend(form: Form, *, compiled: bool = True, exact: bool = False) -> list:
    """Return the output and the three gradients."""
    import torch
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    torch.manual_seed(0)
    torch.set_float32_matmul_precision("high" if form.dtype == "tf32" else "highest")
    dtype = getattr(torch, form.dtype.replace("tf32", "float32"))
    inputs = [
        torch.randn(1, HEADS, length, form.head, device="cuda", dtype=dtype) for length in (form.queries, KEYS, KEYS)
    ]
    bias, document = torch.randn(form.queries, KEYS, device="cuda"), torch.arange(KEYS, device="cuda") // 100
    weights = torch.randn_like(inputs[0])
    if exact:
        inputs, weights = [each.double() for each in inputs], weights.double()
    scores = {
        "plain": None,
        "bias": lambda score, b, h, i, j: score + bias[i, j],
        "softcap": lambda score, b, h, i, j: 20 * torch.tanh(score / 20),
        "alibi": lambda score, b, h, i, j: score + (j - i) * torch.exp2(-4.0 * (h + 1)),
    }
    masks = {
        "causal": lambda b, h, i, j: i >= j,
        "window": lambda b, h, i, j: (i - j).abs() < 200,
        "documents": lambda b, h, i, j: document[i] == document[j],
    }
    mask = create_block_mask(masks[form.mask], None, None, form.queries, KEYS) if form.mask in masks else None
    torch.compiler.reset()
    function = torch.compile(flex_attention, mode=form.mode) if compiled else flex_attention
    output = function(
        *(each.requires_grad_() for each in inputs), scores[form.score], mask, kernel_options=form.options
    )
    return [output.detach(), *torch.autograd.grad(output, inputs, weights)]


def on_the_gpu(form: Form) -> dict:
    """Run a form on stock, under `install`, and on stock again with the caches that this leaves."""
    import tritoncompat as tc

    results = []

    def error_of_a_run() -> str:
        try:
            results[:] = attend(form)
        except Exception as error:
            traceback.print_exc()
            return f"{type(error).__name__}: {error}".splitlines()[0][:200]
        return ""

    def distance(results: list) -> float:
        return max(float((ours - right).norm() / right.norm()) for ours, right in zip(results, exact, strict=True))

    exact, before = attend(form, compiled=False, exact=True), error_of_a_run()
    with tc.install(), warnings.catch_warnings(record=True) as given:
        warnings.simplefilter("always")
        ours = math.inf if error_of_a_run() else distance(results)
    rescues = [str(each.message) for each in given if "Inductor's" in str(each.message)]
    eager = distance(attend(form, compiled=False))
    return {"stock": before, "stock_again": error_of_a_run(), "rescues": rescues, "ours": ours, "eager": eager}


def run(number: int, side: str) -> dict:
    with tempfile.TemporaryDirectory() as folder:
        variables = {**caches_in(folder), "TORCHINDUCTOR_CACHE_DIR": folder, "TORCHINDUCTOR_COMPILE_THREADS": "1"}
        program = ["-m", "benchmarks.flex", side, str(number)]
        if side == "gpu":
            return json.loads(python(*program, **variables, OMP_NUM_THREADS="1").splitlines()[-1])
        command = [sys.executable, "-m", "tritoncompat", "check", "--json", "--", *program]
        environment = {**os.environ, **variables, "OMP_NUM_THREADS": "1"}
        data = json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE).stdout)
    (column,) = data["targets"].values()
    failures = [(each["name"], each["need"], each["cure"]) for each in column["launches"] if each["status"] != "ok"]
    return {"status": data["status"], "failures": failures, "other": column["stopped"] + column["not_seen"]}


def main(numbers: list[int]) -> None:
    found: dict[int, dict[str, dict]] = {number: {} for number in numbers}
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        jobs = itertools.product(sorted(numbers, key=lambda number: -FORMS[number].head), ("gpu", "check"))
        runs = {pool.submit(run, *job): job for job in jobs}
        for done in as_completed(runs):
            number, side = runs[done]
            found[number][side] = done.result()
            print(number, *FORMS[number], json.dumps(done.result()), flush=True)
    pairs = [(each["gpu"], each["check"]) for each in found.values()]
    fail = sum(bool(real["stock"]) for real, _ in pairs)
    agree = sum(bool(real["stock"]) == bool(checked["failures"]) == checked["status"] for real, checked in pairs)
    print(f"{len(pairs)} forms. Stock fails on {fail}. check agrees on {agree}.")
    errors = collections.defaultdict(list)
    for number, (real, _) in zip(found, pairs, strict=True):
        errors[FORMS[number].dtype, "rescued" if real["rescues"] else "as on stock"].append(
            real["ours"] / real["eager"]
        )
    for (dtype, kind), ratios in sorted(errors.items()):
        print(f"{dtype}, {kind}: {len(ratios)} forms, {min(ratios):.2f} to {max(ratios):.2f} times eager's error")


if __name__ == "__main__":
    if sys.argv[1:2] == ["gpu"]:
        print(json.dumps(on_the_gpu(FORMS[int(sys.argv[2])])))
    elif sys.argv[1:2] == ["check"]:
        attend(FORMS[int(sys.argv[2])])
    else:
        main([*map(int, sys.argv[1:])] or list(range(len(FORMS))))
