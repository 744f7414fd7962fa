"""What a backend accepts, and what it will do under the present settings."""

from __future__ import annotations

from typing import Any

from tritoncompat._shim.probes.session import Session
from tritoncompat._shim.targets import resolve
from tritoncompat._shim.tracing import concrete, constant
from tritoncompat._triton import install
from tritoncompat._triton.protocols import TensorLike
from tritoncompat._triton.targets import TargetLike
from tritoncompat.errors import UnsupportedError


@constant
def backend_options(target: TargetLike = None) -> dict[str, Any]:
    """Return the options that a launch accepts for this target, with their effective defaults."""
    with Session(resolve(target)) as session:
        return {name: _frozen(value) for name, value in session.options().items()}


@constant
def default_num_stages(target: TargetLike = None) -> int:
    """Return the `num_stages` of a launch that gives none."""
    return int(backend_options(target)["num_stages"])


@constant
def async_copy_enabled(target: TargetLike = None) -> bool:
    """Say whether a pipelined matmul compiled now gets asynchronous copies, given defaults, variables and knobs."""
    return _enabled("async_copy", target)


@constant
def buffer_ops_enabled(target: TargetLike = None) -> bool:
    """Say whether a kernel compiled now gets AMD's buffer operations, given defaults, variables and knobs."""
    return _enabled("buffer_ops", target)


@constant
def pointer_range(tensor: TensorLike, target: TargetLike = None) -> int | None:
    """Return 32 if a launch would give this argument `tt.pointer_range`, else None."""
    if not (hasattr(tensor, "data_ptr") and hasattr(tensor, "dtype")):
        raise TypeError(f"Expected a tensor or a TensorSpec, and got {type(tensor).__name__}.")
    target = resolve(target)
    install.load()
    from tritoncompat._triton import backends
    from tritoncompat._triton.compile import binding

    if not backends.has_backend(target):
        raise UnsupportedError(f"This Triton has no {target.backend!r} backend. Name a target that it has one for.")
    return binding.pointer_range(concrete(tensor, False), target)


def _enabled(feature: str, target: TargetLike) -> bool:
    target = resolve(target)
    with Session(target) as session:
        record = session.feature(feature, switch_on=False)
    if record["status"] == "unknown":
        raise UnsupportedError(f"Cannot tell whether {feature} is on for {target}: {record['reason']}.")
    return record["status"] == "native"


def _frozen(value: object) -> object:
    """Turn lists back into the tuples that they were before they went through JSON."""
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
