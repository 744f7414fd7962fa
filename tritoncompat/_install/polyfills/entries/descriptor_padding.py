"""`TensorDescriptor(..., padding=)`, on a Triton that has the class and not yet that field."""

from __future__ import annotations

import importlib
import importlib.util
import math
from collections.abc import Callable
from contextlib import ExitStack
from types import ModuleType
from typing import Any

from tritoncompat._base.patching import wrap
from tritoncompat._install.polyfills import callers
from tritoncompat._install.polyfills.entries import _members, _tensor_descriptor, host_descriptors
from tritoncompat._install.polyfills.entry import Polyfill, Sample
from tritoncompat._install.polyfills.lazy_patches import when_imported
from tritoncompat._triton.rebinding import parameters

_MODULE = "triton.tools.tensor_descriptor"
_FIELDS = ("base", "shape", "strides", "block_shape")

_SAMPLE = """
from triton.tools.tensor_descriptor import TensorDescriptor

@triton.jit
def kernel(source, out_ptr):
    tl.store(out_ptr + tl.arange(0, 8)[None, :], source.load([0, 0]))

def launch(x, out):
    kernel[(1,)]({descriptor}, out)
"""
_GIVEN = list(range(16))


def _is_needed() -> bool:
    if importlib.util.find_spec(_MODULE) is None or host_descriptors.polyfill.is_needed():
        return False
    return "padding" not in parameters(importlib.import_module(_MODULE).TensorDescriptor.from_tensor)


polyfill = Polyfill(
    name="descriptor-padding",
    summary='A host `TensorDescriptor` takes `padding`. With "nan" it is passed as in `host-descriptors`, and uses '
    "plain loads and stores.",
    needed=_is_needed,
    symptoms=[r"(TensorDescriptor\.__init__|from_tensor)\(\) got an unexpected keyword argument 'padding'"],
    samples=[
        Sample(_SAMPLE.format(descriptor=descriptor), _GIVEN, [0, 1, 2, 3] + [filler] * 4, min_capability=90)
        for descriptor, filler in (
            ('TensorDescriptor(x, [1, 4], [16, 1], [1, 8], padding="zero")', 0),
            ('TensorDescriptor.from_tensor(x.view(1, 16)[:, :4], [1, 8], "nan")', math.nan),
        )
    ],
)


@polyfill.on_install
def accept_padding(undo: ExitStack) -> None:
    when_imported(undo, _MODULE, _patch)


def _patch(undo: ExitStack, module: ModuleType) -> None:
    launches = host_descriptors.Launches(undo)

    def pad(descriptor: Any, padding: str) -> None:
        polyfill.note_use()
        if padding != "zero":  # which this Triton's own descriptors have
            launches.watch()
            descriptor.__class__ = _tensor_descriptor.TensorDescriptor
            descriptor.__init__(*(getattr(descriptor, field) for field in _FIELDS), padding)

    def taking_padding(position: int, *, is_constructor: bool) -> Callable[..., object]:
        def around(original: Callable[..., object], /, *args: object, **kwargs: object) -> object:
            if (len(args) <= position and "padding" not in kwargs) or callers.has_fallback(TypeError):
                return original(*args, **kwargs)
            padding = args[position] if len(args) > position else kwargs.pop("padding")
            result = original(*args[:position], *args[position + 1 :], **kwargs)
            pad(args[0] if is_constructor else result, str(padding))
            return result

        return around

    kind = module.TensorDescriptor
    wrap(undo, kind, "__init__", taking_padding(1 + len(_FIELDS), is_constructor=True))
    wrap(undo, kind, "from_tensor", taking_padding(2, is_constructor=False))
    _members.supply(undo, polyfill, kind, {"padding": lambda descriptor: "zero"})
