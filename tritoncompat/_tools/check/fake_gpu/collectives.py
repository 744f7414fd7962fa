"""Run `torch.distributed` with gloo in place of NCCL."""

from __future__ import annotations

import functools
from collections.abc import Callable

import torch

from tritoncompat._base.patching import FOR_GOOD, replace, wrap

_NCCL_VERSION = (2, 27, 5)

_asked_for: dict[object, str] = {}  # the backend that the program has named for each process group


def simulate() -> None:
    distributed = torch.distributed
    if not distributed.is_available():
        return
    wrap(FOR_GOOD, distributed, "init_process_group", _start_with_gloo)
    wrap(FOR_GOOD, distributed, "new_group", _group_with_gloo)
    real_backend = distributed.get_backend

    @functools.wraps(real_backend)
    def get_backend(group: object = None) -> object:
        real = real_backend(group)  # which raises for a group that this rank is not in
        return _asked_for.get(group) or _asked_for.get(distributed.group.WORLD, real)

    replace(FOR_GOOD, distributed, "get_backend", get_backend)
    replace(FOR_GOOD, distributed, "is_nccl_available", lambda: True)
    replace(FOR_GOOD, torch.cuda.nccl, "version", lambda: _NCCL_VERSION)


def _start_with_gloo(
    start: Callable[..., None], backend: object = None, *args: object, device_id: object = None, **kwargs: object
) -> None:
    start("gloo", *args, **kwargs)
    _asked_for[torch.distributed.group.WORLD] = str(backend or "nccl")


def _group_with_gloo(
    new_group: Callable[..., object],
    ranks: object = None,
    timeout: object = None,
    backend: object = None,
    *nccls_options: object,
    **kwargs: object,
) -> object:
    is_local = kwargs.get("use_local_synchronization", False)
    group = new_group(ranks, timeout, "gloo", use_local_synchronization=is_local)
    if backend:
        _asked_for[group] = str(backend)
    return group
