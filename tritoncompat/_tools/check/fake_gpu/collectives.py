"""torch.distributed with gloo in place of NCCL."""

from __future__ import annotations

import functools
from typing import Any

import torch

_NCCL_VERSION = (2, 27, 5)


def simulate() -> None:
    distributed = torch.distributed
    if not distributed.is_available():
        return
    start, new_group, get_backend = distributed.init_process_group, distributed.new_group, distributed.get_backend
    asked_for: dict[object, str] = {}

    @functools.wraps(start)
    def start_with_gloo(backend: object = None, *args: Any, device_id: object = None, **kwargs: Any) -> None:
        start("gloo", *args, **kwargs)
        asked_for[distributed.group.WORLD] = str(backend or "nccl")

    @functools.wraps(new_group)
    def group_with_gloo(
        ranks: object = None, timeout: object = None, backend: object = None, *_: Any, **kwargs: Any
    ) -> Any:
        is_local = kwargs.get("use_local_synchronization", False)
        group = new_group(ranks, timeout, "gloo", use_local_synchronization=is_local)
        if backend:
            asked_for[group] = str(backend)
        return group

    @functools.wraps(get_backend)
    def backend_asked_for(group: object = None) -> Any:
        real = get_backend(group)
        return asked_for.get(group) or asked_for.get(distributed.group.WORLD, real)

    distributed.init_process_group, distributed.new_group = start_with_gloo, group_with_gloo
    distributed.get_backend = backend_asked_for
    distributed.is_nccl_available = lambda: True
    torch.cuda.nccl.version = lambda: _NCCL_VERSION
