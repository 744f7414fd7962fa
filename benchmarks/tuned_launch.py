"""The host's time for one tuned launch, beside that of `triton.autotune` in the same run.

python -m benchmarks.tuned_launch              # on the GPU, by the wall clock
python -m benchmarks.tuned_launch --stand-in   # on the tests' stand-in driver, in CPU time
"""

import collections
import contextlib
import statistics
import sys
import time
from collections.abc import Callable

import torch
import triton
from triton.runtime.autotuner import Autotuner

import tritoncompat as tc
from benchmarks.common import in_turns
from tests.support.locked_run import locking
from tests.support.workloads import gemm, tile

SIZE = 32
LAUNCHES = 100  # too few to fill the GPU's queue, which would make the host wait
ROUNDS = 200
CONFIGS = [tile(SIZE, SIZE, SIZE, stages, warps=2) for stages in (2, 3)]

on_gpu = "--stand-in" not in sys.argv
clock = time.perf_counter if on_gpu else time.process_time


def launcher(autotune: Callable, configs: list, *, by_name: bool = False) -> Callable[[], object]:
    """Return a function that launches a tuned matmul of three tensors and six integers."""
    kernel = autotune(configs, key=["M", "N", "K"])(gemm)
    a, b, c = (torch.zeros(SIZE, SIZE, device="cuda" if on_gpu else "cpu", dtype=torch.float16) for _ in range(3))
    args = (a, b, c, *[SIZE] * 6)
    kwargs = dict(zip(gemm.arg_names, args, strict=False))

    def grid(meta: dict[str, int]) -> tuple[int, int]:
        return SIZE // meta["BM"], SIZE // meta["BN"]

    return (lambda: kernel[grid](**kwargs)) if by_name else (lambda: kernel[grid](*args))


def microseconds(launch: Callable[[], object]) -> float:
    launch()
    if on_gpu:
        torch.cuda.synchronize()
    start = clock()
    for _ in range(LAUNCHES):
        launch()
    return (clock() - start) / LAUNCHES * 1e6


def report(what: str, stock: Callable[[], object], ours: Callable[[], object]) -> None:
    """Print the median times, and the median of the ratios between batches that ran one after the other."""
    samples = in_turns(ROUNDS, {"stock": lambda: microseconds(stock), "ours": lambda: microseconds(ours)})
    ratio = statistics.median(one / other for one, other in zip(samples["ours"], samples["stock"], strict=True))
    times = ", ".join(f"{name} {statistics.median(values):.2f} us" for name, values in samples.items())
    print(f"{what:48} {times}, {ratio:.3f}x", flush=True)


def report_tuners(suffix: str) -> None:
    for what, configs, by_name in (
        ("two configs", CONFIGS, False),
        ("two configs, by name", CONFIGS, True),
        ("one config", CONFIGS[:1], False),
    ):
        stock, ours = (launcher(autotune, configs, by_name=by_name) for autotune in (triton.autotune, tc.autotune))
        report(what + suffix, stock, ours)


def main() -> None:
    with contextlib.ExitStack() as stack:
        if not on_gpu:
            from tests.support import stand_in

            stack.enter_context(stand_in.gpu("sm_80")).launched = collections.deque(maxlen=1)
        print(f"Triton {triton.__version__}, {torch.cuda.get_device_name() if on_gpu else 'the stand-in driver'}")
        report_tuners("")
        Autotuner.run = locking(Autotuner.run)  # as flash-linear-attention does
        report_tuners(", Autotuner.run wrapped")


if __name__ == "__main__":
    main()
