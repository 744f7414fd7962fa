"""The experimental API for TMA: `triton.tools.experimental_descriptor`, raw descriptors, and their loads and stores."""

from __future__ import annotations

import ctypes
import functools
import importlib
import importlib.util
import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import triton.backends
import triton.language as tl

from tritoncompat._base.patching import replace
from tritoncompat._install.polyfills import callers, names
from tritoncompat._install.polyfills.entries import _members
from tritoncompat._install.polyfills.entry import HostSample, Polyfill, Sample
from tritoncompat._install.polyfills.site import Site

_MODULE = "triton.tools.experimental_descriptor"
_CUDA = "triton.language.extra.cuda"
_FILLS = ("fill_1d_tma_descriptor", "fill_2d_tma_descriptor")

# The names in `_raw_descriptors`, by Triton's module and name.
_FUNCTIONS = {
    ("triton.language", "_experimental_descriptor_load"): "descriptor_load",
    ("triton.language", "_experimental_descriptor_store"): "descriptor_store",
    (_CUDA, "experimental_device_tensormap_create1d"): "tensormap_create1d",
    (_CUDA, "experimental_device_tensormap_create2d"): "tensormap_create2d",
    (_CUDA, "experimental_tensormap_fenceproxy_acquire"): "tensormap_fenceproxy_acquire",
}

# The matrix has 12 rows and the block 16, so the load pads, and the store must leave the rest of `out` alone.
_COPY = """
@triton.jit
def copy(source, target):
    block = tl._experimental_descriptor_load(source, [0, 0], [16, 32], tl.float32)
    tl._experimental_descriptor_store(target, block + tl.max(block), [0, 0])
"""
_GIVEN = list(range(512))
_EXPECTED = [value + 383 for value in range(384)] + [-1] * 128


def _is_removed() -> bool:
    return "_experimental_descriptor_load" not in vars(tl)


polyfill = Polyfill(
    name="experimental-descriptors",
    summary="`triton.tools.experimental_descriptor`, `tl._experimental_descriptor_load` and `_store` work, with TMA. "
    "Raw descriptors, from `fill_2d_tma_descriptor` or `experimental_device_tensormap_create2d`, work through plain "
    "loads and stores. Where the fill functions are native, they take both an address and a buffer.",
    needed=lambda: True,  # a release with the fill functions takes only one kind of destination
    supplies=[_MODULE, f"{_MODULE}.*", *(".".join(place) for place in _FUNCTIONS if _is_removed())],
    symptoms=[r"No module named 'triton\.tools\.experimental_descriptor'", r"no attribute 'fill_[12]d_tma_descriptor'"],
    samples=[
        Sample(
            "from triton.tools.experimental_descriptor import create_2d_tma_descriptor\n"
            + _COPY
            + """
def launch(x, out):
    out.fill_(-1)
    copy[(1,)](*(create_2d_tma_descriptor(each.data_ptr(), 12, 32, 16, 32, 4) for each in (x, out)))
""",
            _GIVEN,
            _EXPECTED,
            interpreted=False,
            min_capability=90,
            applies=_is_removed,  # before that, only a GPU's driver can fill a descriptor
        ),
        Sample(
            _COPY
            + """
@triton.jit
def describe(record, tensor, rows):
    tl.extra.cuda.experimental_device_tensormap_create2d(
        desc_ptr=record, global_address=tensor, load_size=[16, 32], global_size=[rows, 32], element_ty=tl.float32
    )
    tl.extra.cuda.experimental_tensormap_fenceproxy_acquire(record)

@triton.jit
def kernel(x_ptr, out_ptr, workspace, rows):
    describe(workspace, x_ptr, rows)
    describe(workspace + 128, out_ptr, rows)
    copy(workspace, workspace + 128)

def launch(x, out):
    import torch

    out.fill_(-1)
    kernel[(1,)](x, out, torch.empty(256, dtype=torch.uint8, device=x.device), 12)
""",
            _GIVEN,
            _EXPECTED,
            min_capability=90,
            applies=_is_removed,
        ),
        HostSample(
            "import torch\nfrom triton.tools.experimental_descriptor import create_2d_tma_descriptor\n"
            + _COPY
            + """
def raw(tensor, destination_of):
    content = torch.empty(128, dtype=torch.uint8)
    utils = triton.runtime.driver.active.utils
    utils.fill_2d_tma_descriptor(tensor.data_ptr(), 12, 32, 16, 32, 4, destination_of(content))
    return content.cuda()

def result():
    x = torch.arange(512.0, device="cuda")
    first, second = torch.full((2, 512), -1.0, device="cuda")
    copy[(1,)](raw(x, torch.Tensor.data_ptr), raw(first, torch.Tensor.numpy))
    copy[(1,)](*(create_2d_tma_descriptor(each.data_ptr(), 12, 32, 16, 32, 4) for each in (x, second)))
    return first.tolist(), second.tolist()
""",
            expected=(_EXPECTED, _EXPECTED),
            needs_gpu=True,
        ),
    ],
)


def _raw(name: str) -> Any:
    return getattr(importlib.import_module(f"{__package__}._raw_descriptors"), name)


@polyfill.on_missing_attribute
def supply_in_kernels(site: Site, owner: object, name: str) -> object:
    # Where the loads are native they read a real descriptor, which only the native functions can write.
    ours = _FUNCTIONS.get((getattr(owner, "__name__", ""), name))
    return _raw(ours) if ours is not None and _is_removed() else NotImplemented


@polyfill.on_install
def supply_on_host(undo: ExitStack) -> None:
    if importlib.util.find_spec(_MODULE) is None:
        names.supply_module(undo, polyfill, _MODULE, f"{__package__}._experimental_descriptor")
    if _is_removed():
        for (module, name), ours in _FUNCTIONS.items():
            if module in sys.modules:
                names.supply(undo, polyfill, module, name, functools.partial(_raw, ours))
    nvidia = triton.backends.backends.get("nvidia")
    # The oldest releases load a backend without an entry in `sys.modules`.
    utils = None if nvidia is None else getattr(nvidia.driver.__init__, "__globals__", {}).get("CudaUtils")
    if utils is not None and _is_removed():
        _members.supply(undo, polyfill, utils, {name: functools.partial(_our_fill, name) for name in _FILLS})
    elif utils is not None:
        for name in _FILLS:
            replace(undo, utils, name, _with_either_destination(name))


def _our_fill(name: str, utils: object) -> Any:
    return _raw(name)


def _with_either_destination(name: str) -> property:
    """Return a property that adapts the native function, which the driver's utilities keep in their own dict."""

    def get(utils: object) -> Callable[..., None]:
        if name not in vars(utils):
            raise AttributeError(f"{type(utils).__name__!r} object has no attribute {name!r}")
        return functools.partial(_fill_either, vars(utils)[name])

    def put(utils: object, native: object) -> None:
        vars(utils)[name] = native

    return property(get, put)


def _fill_either(native: Callable[..., None], *args: Any) -> None:
    try:
        return native(*args)
    except TypeError:
        if callers.has_fallback(TypeError):
            raise
    *described, destination = args
    polyfill.note_use()
    content = ctypes.c_char * _raw("DESCRIPTOR_BYTES")
    if isinstance(destination, int):
        return native(*described, content.from_address(destination))
    return native(*described, ctypes.addressof(content.from_buffer(destination)))
