"""A repeated question, importing, the report and scan, each beside its peer. It needs no GPU.

python -m benchmarks.core [supports]
"""

import importlib.util
import os
import sys
import tempfile
import timeit
from pathlib import Path

import triton
from torch.utils._triton import has_triton_tma

import tritoncompat as tc
from benchmarks.common import cold, interleaved, python, seconds

ONE_KERNEL = """
import triton, triton.language as tl
from triton.backends.compiler import GPUTarget

@triton.jit
def copy(X, Y):
    offsets = tl.arange(0, 256)
    tl.store(Y + offsets, tl.load(X + offsets))

triton.compile(triton.compiler.ASTSource(copy, {"X": "*fp32", "Y": "*fp32"}), target=GPUTarget("cuda", 90, 32))
"""
PARSE = "import ast, pathlib, sys\nfor file in pathlib.Path(sys.argv[1]).rglob('*.py'): ast.parse(file.read_bytes())"
REPORT = ("-m", "tritoncompat", "--target", "sm_90")


def compare(what: str, peer: str, rounds: int, ours: object, theirs: object, unit: str = "s") -> None:
    took = interleaved(rounds, {"ours": ours, "peer": theirs})
    print(
        f"{what}: {took['ours']:.4g} {unit}; {peer}: {took['peer']:.4g} {unit}; {took['ours'] / took['peer']:.3f}x",
        flush=True,
    )


def importing(module: str) -> float:
    return float(python("-c", f"import time; t = time.perf_counter(); import {module}; print(time.perf_counter() - t)"))


def nanoseconds(statement: str) -> float:
    names = {"tc": tc, "has_triton_tma": has_triton_tma}
    return timeit.timeit(statement, statement, number=200_000, globals=names) / 200_000 * 1e9


def repeated_question(target: str | None) -> None:
    question = f"tc.supports('tma.device', {target!r})"
    what = f"{question}, with {len(os.environ)} variables"
    compare(what, "has_triton_tma", 9, lambda: nanoseconds(question), lambda: nanoseconds("has_triton_tma()"), "ns")


def scan(tree: Path) -> None:
    command = (
        "-c",
        "import sys; from tritoncompat._tools.cli.main import main; main(['scan', sys.argv[1]])",
        str(tree),
    )
    python(*command)
    what = f"scan of {tree.name}, {len(list(tree.rglob('*.py')))} files"
    compare(
        what,
        "ast.parse",
        3,
        lambda: seconds(lambda: python(*command)),
        lambda: seconds(lambda: python("-c", PARSE, str(tree))),
    )


if __name__ == "__main__":
    print(f"Triton {triton.__version__}")
    for target in ("sm_90", None) if tc.current_target() else ("sm_90",):
        repeated_question(target)
    if sys.argv[1:] == ["supports"]:
        sys.exit()
    compare("import", "import triton", 9, lambda: importing("tritoncompat"), lambda: importing("triton"))
    with tempfile.NamedTemporaryFile("w", suffix=".py") as file:
        print(ONE_KERNEL, file=file, flush=True)
        compare(
            "cold report",
            "one kernel",
            3,
            lambda: seconds(lambda: cold(*REPORT)),
            lambda: seconds(lambda: cold(file.name)),
        )
    python(*REPORT)
    compare(
        "warm report",
        "import triton",
        9,
        lambda: seconds(lambda: python(*REPORT)),
        lambda: seconds(lambda: python("-c", "import triton")),
    )
    if fla := importlib.util.find_spec("fla"):
        scan(Path(fla.origin).parent)
