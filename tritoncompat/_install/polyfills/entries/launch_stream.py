"""`stream=`, `device=` and `device_type=` at a launch, which Triton took up to 2.2."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import triton
from triton.runtime.jit import KernelInterface

from tritoncompat._base.patching import replace
from tritoncompat._install.polyfills import callers
from tritoncompat._install.polyfills.entry import HostSample, Polyfill, Sample
from tritoncompat._triton.protocols import Arguments, Kernel

_KEYWORDS = ("stream", "device", "device_type")
_GPU_TYPES = (None, "cuda", "hip")

_KERNEL = """
@triton.jit
def kernel(x_ptr, out_ptr):
    offsets = tl.arange(0, 4)
    tl.store(out_ptr + offsets, 2 * tl.load(x_ptr + offsets))
"""


@functools.cache  # the entry's own patch would change the answer
def _only_forwards_to_run() -> bool:
    """Say whether `kernel[grid]` is just a function that calls `run`, so that ours can stand in for it."""
    code = KernelInterface.__getitem__.__code__
    inner = [constant.co_names for constant in code.co_consts if isinstance(constant, type(code))]
    return not code.co_names and inner == [("run",)]


polyfill = Polyfill(
    name="launch-stream",
    summary="A launch takes `stream`, `device` and `device_type`, and goes to that stream of that GPU.",
    needed=_only_forwards_to_run,  # every supported release refuses the keywords
    symptoms=[r"(stream|device|device_type) option is deprecated"],
    samples=[
        Sample(
            _KERNEL
            + """
def launch(x, out):
    kernel[(1,)](x, out, stream=None, device=None, device_type="cuda")
""",
            given=[1, 2, 3, 4],
            expected=[2, 4, 6, 8],
            interpreted=False,
            applies=_only_forwards_to_run,
        ),
        # The side stream fills `x` late, so a launch on any other stream would read zeros.
        HostSample(
            _KERNEL
            + """
def result():
    import torch

    x, out = torch.zeros(2, 4, device="cuda")
    kernel[(1,)](x, out)
    torch.cuda.synchronize()
    with torch.cuda.stream(side := torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        x.fill_(3)
    kernel[(1,)](x, out, stream=side.cuda_stream, device=x.device.index, device_type="cuda")
    torch.cuda.synchronize()
    return out.tolist()
""",
            expected=[6, 6, 6, 6],
            needs_gpu=True,
            applies=_only_forwards_to_run,
        ),
    ],
)


@polyfill.on_install
def accept_keywords(undo: ExitStack) -> None:
    # Until a launch has failed for these keywords, none is searched for them. Triton refuses them before it launches.
    is_in_use = False

    def with_grid(kernel: Kernel, grid: object) -> Callable[..., object]:
        def launch(*args: object, **kwargs: object) -> object:
            nonlocal is_in_use
            if not is_in_use or not _placement(kernel, kwargs):
                try:
                    return kernel.run(*args, grid=grid, warmup=False, **kwargs)
                except Exception:
                    if not _placement(kernel, kwargs) or callers.has_fallback(AssertionError):
                        raise
                is_in_use = True
            return _launch_there(kernel, grid, args, kwargs)

        return launch

    def stop() -> None:
        nonlocal is_in_use
        is_in_use = False

    undo.callback(stop)
    replace(undo, KernelInterface, "__getitem__", with_grid)


def _placement(kernel: Kernel, kwargs: Arguments) -> Arguments:
    """Return the keywords of a launch that say where it goes, if it goes to a GPU."""
    given = {name: kwargs[name] for name in _KEYWORDS if name in kwargs and name not in kernel.arg_names}
    return given if given.get("device_type") in _GPU_TYPES else {}


def _launch_there(kernel: Kernel, grid: object, args: tuple[object, ...], kwargs: Arguments) -> Any:
    polyfill.note_use()
    placement = _placement(kernel, kwargs)
    device = placement.get("device")
    stream = placement.get("stream")
    stream = getattr(stream, "cuda_stream", stream)
    driver = triton.runtime.driver.active
    with ExitStack() as place:
        if device is not None and device != driver.get_current_device():
            import torch

            place.enter_context(torch.cuda.device(device))
        if stream is not None and stream != driver.get_current_stream(driver.get_current_device()):
            import torch

            given = torch.cuda.ExternalStream(stream) if stream else torch.cuda.default_stream()
            place.enter_context(torch.cuda.stream(given))
        others = {name: value for name, value in kwargs.items() if name not in placement}
        return kernel.run(*args, grid=grid, warmup=False, **others)
