"""Triton for a package that also runs without it: `from tritoncompat.optional import HAS_TRITON, tl, triton`.

With Triton, these are its own modules. With none, they are placeholders under which kernels can be defined, and a
launch raises `UnsupportedError`. A Triton that is installed but does not import is an error here.
"""

from typing import TYPE_CHECKING

from tritoncompat._shim import placeholders
from tritoncompat._triton import install

__all__ = ["HAS_TRITON", "tl", "triton"]

HAS_TRITON: bool = not install.is_absent()

if TYPE_CHECKING or HAS_TRITON:
    install.load()
    import triton
    import triton.language as tl
else:
    triton, tl = placeholders.triton, placeholders.triton.language
