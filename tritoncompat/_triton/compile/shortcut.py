"""Stop a backend's own `make_llir` right after it has allocated memory, before the costly lowering."""

from __future__ import annotations

import copy
import functools
import inspect
import re
import tempfile
from collections.abc import Callable, Mapping, Sequence
from types import ModuleType
from typing import Any, NamedTuple

from triton._C import libtriton

from tritoncompat._triton.protocols import Arguments, Backend
from tritoncompat._triton.rebinding import rebind

# The passes that decide a figure. The last of them in the backend's own list is where measuring stops.
_ALLOCATES = re.compile("shared_memory|tensor_memory|allocate_warp_groups")


class _Allocated(BaseException):
    """Leaves `make_llir` with the figures, as metadata."""


class _Step(NamedTuple):
    """A call of one of libtriton's `add_*` functions, without the pass manager that it takes first."""

    name: str
    add: Callable[..., object]
    args: Sequence[object]
    kwargs: Mapping[str, object]


class _RecordedPasses:
    """A pass manager that first collects the backend's list, and then runs it up to the last allocation."""

    def __init__(self, context: object) -> None:
        self._real = libtriton.ir.pass_manager(context)
        self.steps: list[_Step] = []

    def __getattr__(self, name: str) -> object:
        return getattr(self._real, name)

    def run(self, module: Any, *args: object) -> None:
        steps = self.steps
        allocates = any("allocate_shared_memory" in step.name for step in steps)
        if allocates:
            last = max(index for index, step in enumerate(steps) if _ALLOCATES.search(step.name))
            steps = steps[: last + 1]
        for step in steps:
            step.add(self._real, *step.args, **step.kwargs)
        self._real.run(module, *args)
        if allocates:
            figures = {
                "shared": module.get_int_attr("ttg.shared") or module.get_int_attr("triton_gpu.shared") or 0,
                "tmem_size": module.get_int_attr("ttg.tensor_memory_size"),
                "num_warps": module.get_int_attr("ttg.total-num-warps"),
            }
            raise _Allocated({name: value for name, value in figures.items() if value is not None})


class _Recorder:
    """A module of libtriton whose `add_*` functions write to a `_RecordedPasses`."""

    def __init__(self, module: ModuleType) -> None:
        self._module = module

    def __getattr__(self, name: str) -> object:
        member = getattr(self._module, name)
        if isinstance(member, ModuleType):
            return _Recorder(member)
        if member is libtriton.ir.pass_manager:
            return _RecordedPasses
        if not name.startswith("add_"):
            return member

        def add(first: object, *args: object, **kwargs: object) -> object:
            if isinstance(first, _RecordedPasses):
                first.steps.append(_Step(name, member, args, kwargs))
                return None
            return member(first, *args, **kwargs)

        return add


def allocation_stage(
    backend: Backend, options: Arguments, args: Sequence[object], kwargs: Mapping[str, object]
) -> Callable[..., object] | None:
    """Return the backend's "llir" stage, made to stop early, or None if it cannot be.

    `args` and `kwargs` are those of `add_stages`.
    """
    # Cluster barriers and sanitizers take shared memory after the allocation pass.
    if options.get("num_ctas", 1) > 1 or options.get("ctas_per_cga") or options.get("instrumentation_mode"):
        return None
    kind: type = type(backend)
    early = _early_class(kind, inspect.getattr_static(kind, "make_llir", None))
    if early is None:
        return None
    backend = copy.copy(backend)
    backend.__class__ = early
    stages: dict[str, Callable[..., object]] = {}
    backend.add_stages(stages, *args, **kwargs)
    return stages.get("llir")


def figures(stage: Callable[..., object], module: object, metadata: Arguments) -> Arguments | None:
    """Run an `allocation_stage` on a module. Return a copy of `metadata` with the figures, or None if it gave none."""
    found = dict(metadata)
    try:
        stage(module, found)
    except _Allocated as stop:
        found.update(stop.args[0])
    except TypeError:  # a plug-in handed the recording pass manager to C++, before any pass ran
        return None
    return found if "shared" in found else None


def parse(text: str, context: object) -> object | None:
    """Return the module that a text describes, or None if this Triton cannot read back what it prints."""
    try:
        with tempfile.NamedTemporaryFile("w", suffix=".ttgir") as file:
            print(text, file=file, flush=True)
            module = libtriton.ir.parse_mlir_module(file.name, context)
    except (OSError, RuntimeError):
        return None
    module.context = context
    parsed: object = module
    return parsed


@functools.cache
def _early_class(kind: type, member: object) -> type | None:
    """Return a subclass of a backend whose `make_llir` records its passes. `member` is the original of that."""
    function = getattr(member, "__func__", member)
    if not inspect.isfunction(function):
        return None
    recorders = {
        name: _Recorder(value)
        for name, value in function.__globals__.items()
        if isinstance(value, ModuleType) and "libtriton" in value.__name__
    }
    if not recorders:  # a library has put its own wrapper there
        return None
    early = rebind(function, recorders)
    members = {"make_llir": staticmethod(early) if isinstance(member, staticmethod) else early}
    return type(kind.__name__, (kind,), members)
