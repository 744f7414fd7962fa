"""Attributes that a compiled kernel and its metadata have lost."""

from __future__ import annotations

import operator
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import triton
from triton.compiler import CompiledKernel

from tritoncompat._base.patching import wrap
from tritoncompat._install.polyfills import callers
from tritoncompat._install.polyfills.entries import _members
from tritoncompat._install.polyfills.entry import Polyfill, Sample
from tritoncompat._triton.protocols import CompiledKernelLike

_PATHS = {
    "shared": "metadata.shared",
    "num_warps": "metadata.num_warps",
    "num_stages": "metadata.num_stages",
    "num_ctas": "metadata.num_ctas",
    "cu_function": "function",
    "cu_module": "module",
}

polyfill = Polyfill(
    name="compiled-attributes",
    summary="A compiled kernel has `shared`, `num_warps`, `num_stages`, `num_ctas`, `cu_function` and `cu_module`, and "
    'its class `launch_enter_hook` and `launch_exit_hook`, for reading. `metadata["shared"]` and '
    "`metadata.cluster_dims` work.",
    needed=lambda: True,  # most of them went in 2.3
    symptoms=[
        rf"'CompiledKernel'( object)? has no attribute '({'|'.join(_PATHS)}|launch_e\w+_hook)'",
        r"'KernelMetadata' object has no attribute 'cluster_dims'",
    ],
    samples=[
        Sample(
            """
            @triton.jit
            def kernel(x_ptr, out_ptr):
                tl.store(out_ptr, tl.load(x_ptr))

            def launch(x, out):
                compiled = kernel[(1,)](x, out, num_warps=2, num_stages=1)
                assert (compiled.num_warps, compiled.num_stages, compiled.shared) == (2, 1, 0)
                assert compiled.metadata["num_warps"] == 2
                assert tuple(compiled.metadata.cluster_dims) == (1, 1, 1)
                assert type(compiled).launch_enter_hook is compiled.launch_enter_hook
            """,
            given=[5],
            expected=[5],
            interpreted=False,
        )
    ],
)


@polyfill.on_install
def supply_attributes(undo: ExitStack) -> None:
    _members.supply(undo, polyfill, CompiledKernel, {name: operator.attrgetter(path) for name, path in _PATHS.items()})
    hooks: dict[str, _members.Getter] = {
        "launch_enter_hook": lambda compiled: triton.knobs.runtime.launch_enter_hook,
        "launch_exit_hook": lambda compiled: triton.knobs.runtime.launch_exit_hook,
    }
    _members.supply(undo, polyfill, CompiledKernel, hooks, is_on_class=True)

    # Triton makes a class of named tuples for the metadata of each kernel. These are the members added to each.
    extended: weakref.WeakKeyDictionary[type, list[str]] = weakref.WeakKeyDictionary()

    def construct(
        original: Callable[..., None], compiled: CompiledKernelLike, /, *args: object, **kwargs: object
    ) -> None:
        original(compiled, *args, **kwargs)
        kind = type(compiled.metadata)
        if issubclass(kind, tuple) and kind not in extended:
            members = {"__getitem__": _field, "cluster_dims": _members.Member(polyfill, "cluster_dims", _cluster_dims)}
            extended[kind] = [name for name in members if name not in vars(kind)]
            for name in extended[kind]:
                setattr(kind, name, members[name])

    def restore() -> None:
        for kind, names in extended.items():
            for name in names:
                delattr(kind, name)

    undo.callback(restore)
    wrap(undo, CompiledKernel, "__init__", construct)


def _field(metadata: Any, key: Any) -> Any:
    if not isinstance(key, str) or callers.has_fallback(TypeError):
        return tuple.__getitem__(metadata, key)
    polyfill.note_use()
    return metadata._asdict()[key]


def _cluster_dims(metadata: Any) -> tuple[int, int, int]:
    """A release without the field lays every cluster along the first axis."""
    return metadata.num_ctas, 1, 1
