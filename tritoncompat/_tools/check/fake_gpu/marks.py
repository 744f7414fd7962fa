"""What is known of a tensor in a dry run, kept on its storage, and what the run has had to make up."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, Literal

import torch

from tritoncompat._triton.launches import is_host_descriptor

Mark = Literal["host", "pinned", "made_up"]
Unseen = Literal["operator", "override", "value", "property", "compiled", "region", "autocast", "device"]

listeners: list[Callable[[Unseen, str], None]] = []
has_made_up = False


def note(kind: Unseen, what: str) -> None:
    """Tell the dry run of something that a real run would do otherwise."""
    for listener in listeners:
        listener(kind, what)


def has(tensor: Any, mark: Mark) -> bool:
    with torch._C.DisableTorchFunction():
        return torch._C._has_storage(tensor) and is_on(tensor.untyped_storage(), mark)


def is_on(storage: object, mark: Mark) -> bool:
    return hasattr(storage, f"tritoncompat_{mark}")


def put(values: object, mark: Mark) -> None:
    """Mark a storage, or those of all tensors in `values`."""
    global has_made_up
    has_made_up = has_made_up or mark == "made_up"
    with torch._C.DisableTorchFunction():
        storages = [tensor.untyped_storage() for tensor in tensors_in(values) if torch._C._has_storage(tensor)]
    for storage in [values] if isinstance(values, torch.UntypedStorage) else storages:
        setattr(storage, f"tritoncompat_{mark}", True)


def is_reachable(value: Any) -> bool:
    """Say whether a launcher would take this as a pointer. An empty tensor's is null, which it does."""
    if not isinstance(value, torch.Tensor) or not has(value, "host") or has(value, "pinned"):
        return True
    return not value.data_ptr()


def tensors_in(value: object) -> Iterator[Any]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, tuple | list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from tensors_in(item)
    elif hasattr(type(value), "__dataclass_fields__") and is_host_descriptor(value):
        yield from tensors_in(vars(value).get("base"))
