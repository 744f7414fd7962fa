"""tc.autotune beside triton.autotune, on a GPU: time to first result with cold caches, and the cost of a launch."""

import contextlib
import json
import sys
import time

import torch
import triton
import triton.testing
from triton.runtime.autotuner import Autotuner

import tritoncompat as tc
from benchmarks.common import cold, interleaved, seconds
from tests.support.locked_run import locking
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


def launch_cost(what: str, launches: dict[str, object], around_ours: object = contextlib.nullcontext) -> None:
    def batch(name: str) -> float:
        with around_ours() if name == "ours" else contextlib.nullcontext():
            launch = launches[name]
            launch()
            torch.cuda.synchronize()
            return seconds(lambda: [launch() for _ in range(500)]) / 500 * 1e6

    took = interleaved(10 if around_ours is tc.install else 40, {name: lambda n=name: batch(n) for name in launches})
    ratio = took["ours"] / took["stock"]
    print(f"a launch, {what}: stock {took['stock']:.2f} us, ours {took['ours']:.2f} us, {ratio:.3f}x", flush=True)


def launch_costs() -> None:
    configs = [tile(32, 32, 32, stages, warps=2) for stages in (2, 3)]

    def tuned(count: int, tuners: dict = TUNERS) -> dict[str, object]:
        return {name: launcher(tuner(configs[:count], key=["M", "N", "K"])(gemm), 32) for name, tuner in tuners.items()}

    launch_cost("two configs", tuned(2))
    launch_cost("one config", tuned(1))
    launch_cost("two configs under install", tuned(2, dict.fromkeys(TUNERS, triton.autotune)), tc.install)
    plain = launcher(triton.heuristics(dict.fromkeys(("BM", "BN", "BK"), lambda _: 32))(gemm), 32)
    launch_cost("no tuner, under install", dict.fromkeys(TUNERS, plain), tc.install)
    Autotuner.run = locking(Autotuner.run)
    launch_cost("two configs, Autotuner.run under a lock", tuned(2))
    launch_cost("one config, Autotuner.run under a lock", tuned(1))


if __name__ == "__main__":
    if sys.argv[1:]:
        first_result(sys.argv[1])
    else:
        print(f"Triton {triton.__version__}, {torch.cuda.get_device_name()}")
        compare()
        launch_costs()
