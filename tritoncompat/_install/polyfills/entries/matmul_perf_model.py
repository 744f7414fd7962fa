"""`triton.ops.matmul_perf_model`, by which bitsandbytes and others prune the configs of a matmul."""

from __future__ import annotations

import importlib.util
from contextlib import ExitStack

from tritoncompat._install.polyfills import names
from tritoncompat._install.polyfills.entry import HostSample, Polyfill

polyfill = Polyfill(
    name="matmul-perf-model",
    summary="`triton.ops.matmul_perf_model` has `early_config_prune`, `estimate_matmul_time` and their helpers. "
    "The kernels of `triton.ops` are not supplied.",
    needed=lambda: importlib.util.find_spec("triton.ops") is None,
    supplies=["triton.ops.matmul_perf_model", "triton.ops.matmul_perf_model.*"],
    symptoms=[r"No module named 'triton\.ops'"],
    samples=[
        HostSample(
            """
            import inspect
            from triton.ops.matmul_perf_model import estimate_matmul_time

            def result():
                return list(inspect.signature(estimate_matmul_time).parameters)[:5]
            """,
            expected=["num_warps", "num_stages", "A", "B", "C"],
        ),
        # A step of this tiling takes 64 cycles and a load 300, so 5 and 6 stages are the fewest that hide it.
        HostSample(
            """
            import torch
            from triton.ops.matmul_perf_model import early_config_prune, estimate_matmul_time

            def result():
                a = torch.empty(1024, 1024, dtype=torch.float16, device="cuda")
                tiling = {"BLOCK_M": 32, "BLOCK_N": 64, "BLOCK_K": 32, "SPLIT_K": 1}
                kept = early_config_prune([triton.Config(tiling, num_stages=n) for n in range(2, 8)], {"A": a})
                small, large = (estimate_matmul_time(4, 5, a, a, a, n, n, n, **tiling) for n in (1024, 4096))
                return [config.num_stages for config in kept], 0 < small < large
            """,
            expected=([5, 6], True),
            needs_gpu=True,
        ),
    ],
)


@polyfill.on_install
def supply_module(undo: ExitStack) -> None:
    names.supply_module(undo, polyfill, "triton.ops.matmul_perf_model", f"{__package__}._perf_model")
