"""What the polyfills cost a program that needs none: `install`, a cold compile and a launch. It needs no GPU.

Each figure is CPU time, with polyfills beside `install(polyfills=False)`, in turns.
"""

import contextlib
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator

import triton
import triton.language as tl

import tritoncompat as tc
from benchmarks.common import interleaved, python

ROUNDS = 41
LAUNCHES = 2000


@triton.jit
def add(x, y, out, size, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = offsets < size
    tl.store(out + offsets, tl.load(x + offsets, inside) + tl.load(y + offsets, inside), inside)


def cpu_seconds(work: Callable[[], object]) -> float:
    """This process's own time. The assembler's is left out, which makes the ratio no smaller."""
    start = time.process_time()
    work()
    return time.process_time() - start


@contextlib.contextmanager
def empty_cache() -> Iterator[None]:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TRITON_CACHE_DIR"] = folder
        yield


def compare(title: str, unit: str, scale: float, measure: Callable[[bool], float], rounds: int = ROUNDS) -> None:
    times = interleaved(rounds, {"without": lambda: measure(False), "with": lambda: measure(True)})
    without, with_polyfills = times["without"] * scale, times["with"] * scale
    print(f"{title}: {without:.1f} {unit} without, {with_polyfills:.1f} {unit} with, {with_polyfills / without:.3f}x")


def main() -> None:
    import torch

    from tests.support import stand_in
    from tests.support.workloads import gemm

    x = torch.zeros(64, 64, dtype=torch.float16)
    launches = {
        "vector add": lambda: add.warmup(x, x, x, 4096, 1024, grid=(4,)),
        "matmul": lambda: gemm.warmup(x, x, x, *[64] * 6, 64, 64, 32, grid=(1,)),
    }
    with stand_in.gpu("sm_80") as driver, empty_cache():
        for name, warm_up in launches.items():
            compiled = warm_up()

            def cold_compile(polyfills: bool, source: object = compiled.src) -> float:
                with tc.install(polyfills=polyfills), empty_cache():
                    source.fn.hash = None
                    return cpu_seconds(lambda: triton.compile(source, driver.target))

            compare(f"Cold compile, {name}", "ms", 1e3, cold_compile)

    def launch(polyfills: bool) -> float:
        def many() -> None:
            for _ in range(LAUNCHES):
                add[(4,)](x, x, x, 4096, 1024)

        with tc.install(polyfills=polyfills):
            add[(4,)](x, x, x, 4096, 1024)
            driver.launched.clear()
            return cpu_seconds(many) / LAUNCHES

    with stand_in.gpu("sm_80") as driver, empty_cache():
        compare("Launch on a stand-in driver", "µs", 1e6, launch)

    with tempfile.TemporaryDirectory() as bytecode:

        def install(polyfills: bool) -> float:
            variables = {"PYTHONPYCACHEPREFIX": bytecode, "PYTHONDONTWRITEBYTECODE": ""}
            return float(python("-m", __spec__.name, str(polyfills), **variables))

        install(True)  # writes the bytecode, which an installed package has
        compare("First install", "ms", 1e3, install, rounds=5)


if __name__ == "__main__":
    if sys.argv[1:]:
        print(cpu_seconds(lambda: tc.install(polyfills=sys.argv[1] == "True")))
    else:
        main()
