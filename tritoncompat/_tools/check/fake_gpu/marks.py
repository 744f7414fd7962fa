"""Remember where a tensor of a dry run would be, and whether its values are made up.

Every tensor is really on the CPU. The marks are attributes of its storage, so its views share them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Literal

import torch

Mark = Literal["host", "pinned", "made_up"]
Unseen = Literal["operator", "override", "value", "property", "compiled", "region", "autocast", "device"]

listeners: list[Callable[[Unseen, str], None]] = []
has_made_up = False
"""Whether any storage has the mark "made_up" yet. Until one has, nobody needs to look for it."""


def note(kind: Unseen, what: str) -> None:
    """Tell the dry run of something that a real run would do otherwise."""
    for listener in listeners:
        listener(kind, what)


def has(tensor: torch.Tensor, mark: Mark) -> bool:
    with torch._C.DisableTorchFunction():
        return torch._C._has_storage(tensor) and is_on(tensor.untyped_storage(), mark)


def is_on(storage: torch.UntypedStorage, mark: Mark) -> bool:
    return hasattr(storage, f"tritoncompat_{mark}")


def put(values: object, mark: Mark) -> None:
    """Mark a storage, or the storages of all tensors in `values`."""
    global has_made_up
    has_made_up = has_made_up or mark == "made_up"
    if isinstance(values, torch.UntypedStorage):
        storages = [values]
    else:
        with torch._C.DisableTorchFunction():
            storages = [tensor.untyped_storage() for tensor in tensors_in(values) if torch._C._has_storage(tensor)]
    for storage in storages:
        setattr(storage, f"tritoncompat_{mark}", True)


def is_reachable(value: object) -> bool:
    """Say whether a launcher would take this as a pointer. It takes an empty tensor of the host's, which is null."""
    if not isinstance(value, torch.Tensor) or not has(value, "host") or has(value, "pinned"):
        return True
    return not value.data_ptr()


def tensors_in(value: object) -> Iterator[torch.Tensor]:
    """Yield the tensors among the arguments or results of one of torch's operators.

    A launch's arguments have other containers and wrappers, which `_triton/arguments.py` knows.
    """
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, tuple | list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from tensors_in(item)


def is_tracing() -> bool:
    """Say whether `torch.compile` is tracing or compiling in this thread."""
    # A torch without these names has its regions run eagerly.
    context = getattr(getattr(torch, "_guards", None), "TracingContext", None)
    return context is not None and hasattr(context, "try_get") and context.try_get() is not None
