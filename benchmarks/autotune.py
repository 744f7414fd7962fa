"""Our tuner beside Triton's, on a GPU: time to first result with cold caches, and a launch under install."""

import json
import sys
import time
from collections.abc import Callable

import torch
import triton
import triton.testing

import tritoncompat as tc
from benchmarks.common import cold, interleaved, seconds
from tests.support.workloads import gemm, headline_configs, tile

TUNERS = {"stock": triton.autotune, "ours": tc.autotune}


def launcher(kernel: object, size: int) -> object:
    a, b, c = (torch.randn(size, size, device="cuda", dtype=torch.float16) for _ in range(3))

    def grid(meta: dict[str, int]) -> tuple[int, int]:
        return size // meta["BM"], size // meta["BN"]

    return lambda: kernel[grid](a, b, c, size, size, size, size, size, size)


def first_result(tuner: str) -> None:
    """In a process of its own, with empty caches."""
    configs = headline_configs()
    torch.zeros(1, device="cuda").item()
    start = time.perf_counter()
    kernel = TUNERS[tuner](configs, key=["M", "N", "K"])(gemm)
    launch = launcher(kernel, 4096)
    launch()
    torch.cuda.synchronize()
    took = time.perf_counter() - start
    print(json.dumps([took, kernel.best_config.all_kwargs()]))


def compare() -> None:
    runs = {name: json.loads(cold("-m", __spec__.name, name)) for name in TUNERS}
    for name, (took, config) in runs.items():
        print(f"24 configs, {name}: {took:.2f} s, {runs['stock'][0] / took:.2f}x as fast, winner {config}", flush=True)

    def timer(config: dict) -> object:
        launch = launcher(triton.heuristics({name: lambda _, v=value: v for name, value in config.items()})(gemm), 4096)
        return lambda: triton.testing.do_bench(launch, return_mode="median")

    took = interleaved(6, {name: timer(config) for name, (_, config) in runs.items()})
    print(f"our winner takes {took['ours'] / took['stock']:.3f}x the time of stock's")


def cost_under_install(what: str, stock: Callable[[], object], ours: Callable[[], object]) -> None:
    def microseconds(launch: Callable[[], object]) -> float:
        launch()
        torch.cuda.synchronize()
        return seconds(lambda: [launch() for _ in range(500)]) / 500 * 1e6

    def installed() -> float:
        with tc.install():
            return microseconds(ours)

    took = interleaved(10, {"stock": lambda: microseconds(stock), "ours": installed})
    times = f"stock {took['stock']:.2f} us, ours {took['ours']:.2f} us"
    print(f"a launch under install, {what}: {times}, {took['ours'] / took['stock']:.3f}x", flush=True)


def launch_costs() -> None:
    """`benchmarks.tuned_launch` has the cost of a launch through `tc.autotune`."""
    configs = [tile(32, 32, 32, stages, warps=2) for stages in (2, 3)]
    stock, ours = (launcher(triton.autotune(configs, key=["M", "N", "K"])(gemm), 32) for _ in range(2))
    cost_under_install("two configs", stock, ours)
    plain = launcher(triton.heuristics(dict.fromkeys(("BM", "BN", "BK"), lambda _: 32))(gemm), 32)
    cost_under_install("no tuner", plain, plain)


if __name__ == "__main__":
    if sys.argv[1:]:
        first_result(sys.argv[1])
    else:
        print(f"Triton {triton.__version__}, {torch.cuda.get_device_name()}")
        compare()
        launch_costs()
