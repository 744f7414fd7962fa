"""What a call of `launch_options` costs, beside a check by hand and Triton's own launch.

With no GPU, the tests' stand-in is the driver, and the launch is Triton's Python alone.
"""

import contextlib
import timeit

import torch
import triton
import triton.language as tl

import tritoncompat as tc
from benchmarks.common import interleaved
from tests.support import stand_in

CALLS = 20_000
STATEMENTS = {
    "by hand": "{'waves_per_eu': 2} if torch.version.hip else {}",
    "by hand, asking the driver": "triton.runtime.driver.active.get_current_target().backend == 'hip'",
    "two options": "tc.launch_options(waves_per_eu=2, launch_pdl=True)",
    "five options": "tc.launch_options(waves_per_eu=2, kpack=2, launch_pdl=True, num_warps=4, num_stages=3)",
    "two options, named target": "tc.launch_options(target='sm_90', waves_per_eu=2, launch_pdl=True)",
    "a launch": "fill[(1,)](x, 64)",
}


@triton.jit
def fill(X, N):
    tl.store(X, N)


def microseconds(statement: str, names: dict[str, object]) -> float:
    return timeit.timeit(statement, statement, number=CALLS, globals=names) / CALLS * 1e6


if __name__ == "__main__":
    has_gpu = torch.cuda.is_available()
    with contextlib.nullcontext() if has_gpu else stand_in.gpu("sm_90") as driver:
        if driver:
            driver.launcher_cls = lambda source, metadata: lambda *args: None
        names = {**globals(), "x": torch.zeros(1, device="cuda" if has_gpu else "cpu")}
        print(f"Triton {triton.__version__}, {tc.gpu().name if has_gpu else 'a stand-in driver'}")
        measures = {what: lambda text=text: microseconds(text, names) for what, text in STATEMENTS.items()}
        for what, took in interleaved(9, measures).items():
            print(f"{what}: {took:.2f} µs")
