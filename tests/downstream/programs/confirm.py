"""Run a program with Triton's own launch path for the kernels named, and print how each launch of them ends.

    confirm.py TARGET KERNEL,KERNEL... PROGRAM [ARGUMENT]...

Only torch's GPU and the driver are simulated. Triton compiles, tunes and checks resources itself.
"""

import runpy
import sys
from unittest import mock

import triton
from triton.runtime.autotuner import Autotuner

from tests.support import stand_in
from tritoncompat._tools.check.fake_gpu import in_torch
from tritoncompat._tools.check.fake_gpu.triton_driver import SimulatedDriver
from tritoncompat._tools.check.runner import Gpu
from tritoncompat._tools.check.settings import DryRunSettings

target, names, *sys.argv = sys.argv[1:]
depth = 0


def watch(kind):
    real = kind.run

    def run(kernel, *args, **kwargs):
        global depth
        name = getattr(kernel, "base_fn", kernel).__name__
        if name not in names.split(","):
            return
        depth += 1
        try:
            real(kernel, *args, **kwargs)
            outcome = "ok"
        except Exception as error:
            if depth > 1:
                raise
            outcome = error.required if isinstance(error, triton.OutOfResources) else type(error).__name__
        finally:
            depth -= 1
        if not depth:
            print("launch", name, outcome)
        return

    kind.run = run


gpu = Gpu.named(target)
in_torch.simulate(DryRunSettings(gpu.target, gpu.card, gpu.shared_memory, folder=""), print)
with stand_in.gpu(target):  # for its linker
    triton.runtime.driver.set_active(SimulatedDriver(gpu.target, gpu.card, stand_in.SHARED_MEMORY[target], mock.Mock()))
    watch(triton.JITFunction)
    watch(Autotuner)
    runpy.run_path(sys.argv[0], run_name="__main__")
