"""`driver.utils`, from before there was a `driver.active`, and the driver's `get_active_torch_device`."""

from __future__ import annotations

import functools
from contextlib import ExitStack

import triton
from triton.backends.driver import GPUDriver

from tritoncompat._install.polyfills.entries import _members
from tritoncompat._install.polyfills.entry import HostSample, Polyfill
from tritoncompat._triton.protocols import Driver

polyfill = Polyfill(
    name="driver-attributes",
    summary="`triton.runtime.driver.utils` is that of the active driver, which has `get_active_torch_device`.",
    needed=lambda: "utils" not in dir(triton.runtime.driver),
    supplies=["triton.runtime.driver.utils", "triton.runtime.driver.active.get_active_torch_device"],
    symptoms=[r"'DriverConfig' object has no attribute 'utils'", r"no attribute 'get_active_torch_device'"],
    samples=[
        HostSample(
            """
            def result():
                return triton.runtime.driver.utils is triton.runtime.driver.active.utils
            """,
            expected=True,
        ),
        HostSample(
            """
            def result():
                return str(triton.runtime.driver.active.get_active_torch_device())
            """,
            expected="cuda:0",
            needs_gpu=True,
        ),
    ],
)


@polyfill.on_install
def supply_attributes(undo: ExitStack) -> None:
    _members.supply(undo, polyfill, type(triton.runtime.driver), {"utils": lambda config: config.active.utils})
    getter = {"get_active_torch_device": lambda driver: functools.partial(_torch_device, driver)}
    _members.supply(undo, polyfill, GPUDriver, getter)


def _torch_device(driver: Driver) -> object:
    import torch

    return torch.device("cuda", driver.get_current_device())  # torch calls AMD's GPUs "cuda" too
