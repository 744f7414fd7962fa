"""Triton's tensor descriptors for the host, which it has from 3.4."""

from __future__ import annotations

import functools
import importlib.util
from collections.abc import Sequence

from tritoncompat._triton.protocols import HostDescriptor


@functools.cache
def exist() -> bool:
    return importlib.util.find_spec("triton.tools.tensor_descriptor") is not None


def make(tensor: object, block_shape: Sequence[int]) -> HostDescriptor:
    from triton.tools.tensor_descriptor import TensorDescriptor

    descriptor: HostDescriptor = TensorDescriptor.from_tensor(tensor, list(block_shape))
    return descriptor
