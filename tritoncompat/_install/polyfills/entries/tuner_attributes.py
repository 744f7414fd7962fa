"""The attributes of an `Autotuner` that subclasses and tools read: once lists of positions, and now of names."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import Any

from triton.runtime.autotuner import Autotuner

from tritoncompat._install.polyfills.entries import _members
from tritoncompat._install.polyfills.entry import HostSample, Polyfill
from tritoncompat._triton.tuner import stock

# The attribute that holds names, and the one that holds their positions.
_PAIRS = {"keys": "key_idx", "reset_to_zero": "reset_idx", "restore_value": "restore_idx"}
# The attribute that says whether the user has given a hook, and the one that holds the hook.
_HOOK_FLAGS = {"user_defined_pre_hook": "pre_hook", "user_defined_post_hook": "post_hook"}

polyfill = Polyfill(
    name="tuner-attributes",
    summary="A tuner has `key_idx`, `reset_idx` and `restore_idx` as well as `keys`, `reset_to_zero` and "
    "`restore_value`, and `do_bench`, `cache_results`, `user_defined_pre_hook` and `user_defined_post_hook`, for "
    "reading.",
    needed=lambda: True,  # each release has only the names or only the positions
    symptoms=[rf"tuner' object has no attribute '({'|'.join([*_PAIRS, *_PAIRS.values(), *_HOOK_FLAGS])})'"],
    samples=[
        HostSample(
            """
            @triton.autotune([triton.Config({})], key=["n"], reset_to_zero=["b"], restore_value=["a"])
            @triton.jit
            def kernel(a, b, n):
                pass

            def result():
                positions = kernel.key_idx, kernel.reset_idx, kernel.restore_idx
                return positions, (kernel.keys, kernel.reset_to_zero, kernel.restore_value)
            """,
            expected=(([2], [1], [0]), (["n"], ["b"], ["a"])),
        ),
        HostSample(
            """
            @triton.autotune([triton.Config({})], key=[], reset_to_zero=["a"], post_hook=lambda args, exception: None)
            @triton.jit
            def kernel(a):
                pass

            def result():
                return kernel.user_defined_pre_hook, kernel.user_defined_post_hook
            """,
            expected=(False, True),
        ),
    ],
)


@polyfill.on_install
def supply_attributes(undo: ExitStack) -> None:
    getters: dict[str, _members.Getter] = {"cache_results": lambda tuner: False}
    if stock.IS_POSITIONAL:
        getters |= {names: _translated(positions, _names_at) for names, positions in _PAIRS.items()}
        getters["do_bench"] = lambda tuner: _default_timer
        getters |= {flag: _is_users(hook) for flag, hook in _HOOK_FLAGS.items()}
    else:
        getters |= {positions: _translated(names, _positions_of) for names, positions in _PAIRS.items()}
    _members.supply(undo, polyfill, Autotuner, getters)


def _translated(attribute: str, translate: Callable[[list[str], Any], object]) -> _members.Getter:
    return lambda tuner: translate(tuner.arg_names, getattr(tuner, attribute))


def _is_users(hook: str) -> _members.Getter:
    """A hook that the user has not given is Triton's default, or ours."""
    defaults = (Autotuner.__module__, stock.__name__)
    return lambda tuner: getattr(getattr(tuner, hook), "__module__", None) not in defaults


def _names_at(parameters: list[str], positions: Iterable[int]) -> list[str]:
    return [parameters[position] for position in positions]


def _positions_of(parameters: list[str], names: Iterable[str]) -> list[int]:
    return [parameters.index(name) for name in names if name in parameters]


def _default_timer(call: Callable[[], object], **options: object) -> object:
    import triton.testing

    return triton.testing.do_bench(call, **options)
