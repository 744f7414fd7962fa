"""flash-linear-attention's operators, forward and backward on a GPU, under each contender beside stock Triton.

    python -m benchmarks.downstream [retention] [gla] [CONTENDER]...

It needs fla-core and einops. The contenders, of which all run if none is named:

- ours, verify, budget=SECONDS: `tc.autotune`, in a copy of the package where only the decorators are replaced.
- run: the unmodified package under `tritoncompat run`.
- bundle: the same with a bundle that was built with the GPU hidden and then moved, and then with winners too.
- second: a second process, which finds the kernels and winners of `ours` on disk.
- check: whether `tritoncompat check`, with the GPU hidden, sees the kernels that stock compiles.

Only the first operator gets every contender. Stock uses one core for minutes, so its runs go side by side.
"""

import collections
import importlib.util
import itertools
import json
import os
import re
import shutil
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import torch
import triton

from benchmarks import audit
from benchmarks.common import caches_in, in_turns, python

THEIRS = re.compile(r"(?<!def )\b(triton\.|fla_cache_)autotune(?=\()")
OURS = '__import__("tritoncompat").autotune'
OPERATORS = ("retention", "gla")
CONTENDERS = ("ours", "budget=1", "verify", "run", "bundle", "second", "check")


class Seconds(NamedTuple):
    """Until the first gradients. Our tuner does some of its work beside the library's import."""

    from_import: float
    from_call: float


def operator(name: str):
    """A function that runs it forward and backward, and returns the output and the gradients."""
    torch.manual_seed(0)
    q, k, v, upstream, gate = (torch.randn(2, 2048, 4, 128, device="cuda", dtype=torch.bfloat16) for _ in range(5))
    inputs = [q, k, v] if name == "retention" else [q, k, v, torch.nn.functional.logsigmoid(gate.float()) / 16]
    function = getattr(importlib.import_module(f"fla.ops.{name}"), f"chunk_{name}")
    for tensor in inputs:
        tensor.requires_grad_()

    def forward_and_backward():
        out, _ = function(*inputs)
        return out, *torch.autograd.grad(out, inputs, upstream)

    return forward_and_backward


def fla_tuners():
    return audit.tuners_of([module for name, module in list(sys.modules.items()) if name.startswith("fla.")])


def timed(name: str, output: str) -> None:
    """In a process of its own: print the seconds with and without the import, and save the results and winners."""
    torch.zeros(1, device="cuda").item()
    before_import = time.perf_counter()
    work = operator(name)
    torch.cuda.synchronize()
    start = time.perf_counter()
    results = work()
    torch.cuda.synchronize()
    end = time.perf_counter()
    print(end - before_import, end - start)
    if output != os.devnull:
        save(results, output)


def save(results, output: str) -> None:
    torch.save([x.detach().float().cpu() for x in results], output)
    Path(f"{output}.json").write_text(json.dumps(audit.winners(fla_tuners())))


def audited(name: str, root: str, *contenders: str) -> None:
    """In a process of its own, with stock's caches."""
    work = operator(name)
    check = audit.Audit({contender: Path(root, contender, "cold.json") for contender in contenders})
    for kernel, tuner in fla_tuners().items():
        check.watch(kernel, tuner)
    work()
    for contender, text in check.summary().items():
        print(f"{contender}: its winners take {text}")


def copy_of_fla(folder: Path) -> list[Path]:
    """Put a copy that uses our decorator into `folder`, and return the files that have them."""
    package = shutil.copytree(importlib.util.find_spec("fla").submodule_search_locations[0], folder / "fla")
    edited = []
    for file in sorted(package.rglob("*.py")):
        text, count = THEIRS.subn(OURS, file.read_text(encoding="utf-8"))
        if count:
            file.write_text(text, encoding="utf-8")
            edited.append(file)
    return edited


class Comparison:
    """All runs of one operator. Each contender has caches of its own."""

    def __init__(self, name: str, root: Path) -> None:
        self.name, self.root, self._edited = name, root / name, root / "edited"
        self.cold: dict[str, float] = {}

    def program(self, output: object = os.devnull) -> list[str]:
        return ["-m", __spec__.name, "timed", self.name, str(output)]

    def seconds(self, contender: str, *flags: str, caches: str = "", output: object = os.devnull) -> Seconds:
        variables = caches_in(self.root / (caches or contender))
        if contender in ("ours", "verify") or contender.startswith("budget="):
            variables["PYTHONPATH"] = os.pathsep.join([str(self._edited), os.environ.get("PYTHONPATH", "")])
            variables["TRITONCOMPAT_BUDGET"] = contender.partition("=")[2]
            variables["TRITONCOMPAT_VERIFY"] = str(int(contender == "verify"))
        command = ["-m", "tritoncompat", "run", *flags, "--"] if contender in ("run", "bundle") else []
        return Seconds(*map(float, python(*command, *self.program(output), **variables).split()[-2:]))

    def run_cold(self, contender: str) -> None:
        (self.root / contender).mkdir(parents=True)
        flags = ["--winners", str(self.root / "winners.json")] if contender == "run" else []
        if contender == "bundle":
            self.without_gpu("warm", "--output", str(self.root / "built"))
            flags = ["--bundle", shutil.move(self.root / "built", str(self.root / "moved"))]
        took = self.seconds(contender, *flags, output=self.root / contender / "cold")
        self.cold[contender] = took.from_call
        self.say(f"{contender}, cold: {took.from_call:.2f} s, and {took.from_import:.2f} s with the import")

    def without_gpu(self, command: str, *flags: str) -> dict:
        target = ("--target", torch.cuda.get_device_name())
        variables = {"CUDA_VISIBLE_DEVICES": "", **caches_in(self.root / command)}
        start = time.perf_counter()
        printed = python("-m", "tritoncompat", command, "--json", *target, *flags, "--", *self.program(), **variables)
        self.say(f"{command} took {time.perf_counter() - start:.1f} s")
        return json.loads(printed)

    def compare(self, contenders: list[str]) -> None:
        stock, reference = self.cold["stock"], torch.load(self.root / "stock/cold")
        for contender in [name for name in self.cold if name != "stock"]:
            results = torch.load(self.root / contender / "cold")
            error = max(float((a - b).norm() / b.norm()) for a, b in zip(results, reference, strict=True))
            self.say(f"{contender}: {stock / self.cold[contender]:.2f}x as fast; the results differ by {error:.1e}")
        command = ("-m", __spec__.name, "audited", self.name, str(self.root), *self.cold)
        self.say(python(*command, **caches_in(self.root / "stock")).strip())
        if "bundle" in contenders:
            bundled = {folder.name for folder in (self.root / "moved").iterdir()}
            compiled = [file for file in self.files("bundle", "*.cubin", "*.so") if file.parent.name not in bundled]
            self.say(f"with the bundle, {len(compiled)} kernels and C modules were compiled")
        if "check" in contenders:
            (column,) = self.without_gpu("check")["targets"].values()
            seen = collections.Counter()
            for launch in column["launches"]:
                seen[launch["name"]] += launch["configs"]
            real = collections.Counter(file.stem for file in self.files("stock", "*.cubin"))
            self.say(f"check sees {seen.total()} kernels, and stock compiles {real.total()}: equal is {seen == real}")
        if "second" in contenders:
            self.second_processes(with_bundle={"bundle", "run"} <= set(contenders))

    def second_processes(self, *, with_bundle: bool) -> None:
        numbers = itertools.count()
        flags = ("--bundle", str(self.root / "moved"), "--winners", str(self.root / "winners.json"))
        measures = {"stock": lambda: self.seconds("stock"), "ours": lambda: self.seconds("ours")}
        if with_bundle:
            measures["bundle and winners"] = lambda: self.seconds("bundle", *flags, caches=f"empty{next(numbers)}")
        runs = in_turns(5, measures)
        for span in Seconds._fields:
            took = {name: statistics.median(getattr(run, span) for run in runs[name]) for name in runs}
            for contender, seconds in took.items():
                ratio = seconds / took["stock"]
                self.say(f"{contender}, second process, {span}: {seconds:.2f} s, {ratio:.2f}x stock's time")

    def files(self, contender: str, *patterns: str) -> list[Path]:
        return [file for pattern in patterns for file in (self.root / contender / "triton").glob(f"*/{pattern}")]

    def say(self, text: str) -> None:
        print(f"chunk_{self.name}: {text}", flush=True)


def main(words: list[str], root: Path) -> None:
    print(f"Triton {triton.__version__}, {torch.cuda.get_device_name()}", flush=True)
    copy_of_fla(root / "edited")
    first, *others = [Comparison(name, root) for name in [word for word in words if word in OPERATORS] or OPERATORS]
    contenders = [word for word in words if word not in OPERATORS] or list(CONTENDERS)
    with ThreadPoolExecutor(len(OPERATORS)) as pool:
        stocks = [pool.submit(comparison.run_cold, "stock") for comparison in (first, *others)]
        stocks[0].result()
        for contender in contenders:
            if contender not in ("second", "check"):
                first.run_cold(contender)
        first.compare(contenders)
        for comparison, stock in zip(others, stocks[1:], strict=True):
            comparison.run_cold("ours")
            stock.result()
            comparison.compare([])


if __name__ == "__main__":
    if sys.argv[1:2] in (["timed"], ["audited"]):
        globals()[sys.argv[1]](*sys.argv[2:])
    else:
        with tempfile.TemporaryDirectory() as folder:
            main(sys.argv[1:], Path(folder))
