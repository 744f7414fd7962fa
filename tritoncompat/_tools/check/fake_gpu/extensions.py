"""CUDA and HIP extensions, which cannot run on a simulated GPU."""

from __future__ import annotations

import re
import types
from collections.abc import Callable
from importlib.machinery import ExtensionFileLoader, ModuleSpec

from tritoncompat._base import patching
from tritoncompat._base.messages import GPU_LIBRARY
from tritoncompat.errors import UnsupportedError

_NOT_THE_PROGRAMS = ("torch", "triton", "__triton_launcher", "cuda_utils", "hip_utils")


def stand_in_for_those_that_cannot_load(note: Callable[[str], None]) -> None:
    """Let the import of an extension pass where only the GPU's libraries are missing. Calling into it raises."""

    def create_or_stand_in(
        create: Callable[..., types.ModuleType], loader: ExtensionFileLoader, spec: ModuleSpec
    ) -> types.ModuleType:
        try:
            return create(loader, spec)
        except ImportError as error:
            if not re.search(GPU_LIBRARY, str(error)) or spec.name.partition(".")[0] in _NOT_THE_PROGRAMS:
                raise
        note(spec.name)
        return _StandIn(spec.name)

    patching.wrap(patching.FOR_GOOD, ExtensionFileLoader, "create_module", create_or_stand_in)


class _StandIn(types.ModuleType):
    """An extension that could not be loaded. It has every function, and each raises when it is called."""

    def __getattr__(self, name: str) -> Callable[..., None]:
        def call(*args: object, **kwargs: object) -> None:
            raise UnsupportedError(f"{self.__name__} is a GPU extension, so its {name} cannot be called")

        if name.startswith("__"):
            raise AttributeError(name)
        return call
