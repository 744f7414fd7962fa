"""What exact edges cost the reference kernels, on a GPU, beside a checkout whose descriptors overrun.

    python -m benchmarks.edges OTHER_CHECKOUT

A width of 4,096 is known to end on 16 bytes when the kernel is compiled. That of 4,104 is found to when it runs, and
that of 4,100 does not.
"""

import json
import os
import statistics
import sys
import time

from benchmarks.common import in_turns, package_of, python


def milliseconds() -> dict[str, float]:
    import torch
    import triton.testing

    from tritoncompat.kernels import attention, matmul

    def timed(work, *inputs, **options) -> float:
        work(*inputs, **options)
        samples = []
        for _ in range(5):
            time.sleep(0.1)  # or the power that one sample drew throttles the next
            samples.append(triton.testing.do_bench(lambda: work(*inputs, **options), 5, 20, return_mode="median"))
        return statistics.median(samples)

    def halves(*shape):
        return torch.randn(*shape, device="cuda", dtype=torch.float16)

    torch.manual_seed(0)
    times = {"causal attention": timed(attention, *halves(3, 4, 32, 4096, 128), causal=True)}
    for width in (4096, 4104, 4100):
        times[f"matmul, {width} wide"] = timed(matmul, halves(4096, 4096), halves(4096, 4104)[:, :width])
    return times


def in_checkout(path: str) -> dict[str, float]:
    folders = os.pathsep.join(filter(None, [path, os.getcwd(), os.environ.get("PYTHONPATH")]))
    return json.loads(python("-m", "benchmarks.edges", PYTHONPATH=folders, PYTHONSAFEPATH="1"))


if __name__ == "__main__":
    if len(sys.argv) == 1:
        print(json.dumps(milliseconds()))
    else:
        with package_of(sys.argv[1]) as other:
            samples = in_turns(2, {"other": lambda: in_checkout(str(other)), "ours": lambda: in_checkout(".")})
        for case in samples["ours"][0]:
            theirs, ours = (min(row[case] for row in samples[name]) for name in ("other", "ours"))
            print(f"{case}: {ours:.4f} ms against {theirs:.4f} ms, {ours / theirs:.3f}x")
