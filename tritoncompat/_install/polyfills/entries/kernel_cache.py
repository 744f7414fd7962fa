"""`kernel.cache`, a jitted function's compiled kernels by device, which programs count, search and clear."""

from __future__ import annotations

from collections.abc import Iterator, MutableMapping
from contextlib import ExitStack
from typing import Any

import triton
from triton.runtime.jit import JITFunction

from tritoncompat._install.polyfills.entries import _members
from tritoncompat._install.polyfills.entry import Polyfill, Sample

_Kernels = dict[object, object]


polyfill = Polyfill(
    name="kernel-cache",
    summary="A jitted function has `cache`, its compiled kernels by device. Their keys are this release's.",
    needed=lambda: "device_caches" in JITFunction.__init__.__code__.co_names,
    symptoms=[r"'JITFunction' object has no attribute 'cache'"],
    samples=[
        Sample(
            """
            @triton.jit
            def kernel(x_ptr, out_ptr):
                tl.store(out_ptr, tl.load(x_ptr))

            def launch(x, out):
                compiled = kernel[(1,)](x, out)
                device = triton.runtime.driver.active.get_current_device()
                assert list(kernel.cache[device].values()) == [compiled]
                kernel.cache.clear()
                assert len(kernel.cache[device]) == 0
            """,
            given=[5],
            expected=[5],
            interpreted=False,
        )
    ],
)


class _KernelsByDevice(MutableMapping[int, _Kernels]):
    """A view of `device_caches`, in which each device has a tuple that starts with its kernels."""

    def __init__(self, function: Any) -> None:
        self._function = function

    def __getitem__(self, device: int) -> _Kernels:
        if device not in self and device != _current_device():
            return {}  # Triton would make this device's entry for the current GPU's target
        kernels: _Kernels = self._function.device_caches[device][0]
        return kernels

    def __setitem__(self, device: int, kernels: _Kernels) -> None:
        self._function.device_caches[device] = (kernels, *self._function.device_caches[device][1:])

    def __delitem__(self, device: int) -> None:
        del self._function.device_caches[device]

    def __contains__(self, device: object) -> bool:
        return device in self._function.device_caches

    def __iter__(self) -> Iterator[int]:
        return iter(list(self._function.device_caches))

    def __len__(self) -> int:
        return len(self._function.device_caches)


def _current_device() -> int:
    return int(triton.runtime.driver.active.get_current_device())


@polyfill.on_install
def supply_attribute(undo: ExitStack) -> None:
    _members.supply(undo, polyfill, JITFunction, {"cache": _KernelsByDevice})
