"""The keywords of `triton.Config` that ask for warp specialization, in the ways of other releases and forks."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from contextlib import ExitStack

import triton

from tritoncompat._install.polyfills.entries import _keywords, _members
from tritoncompat._install.polyfills.entry import DropKeyword, HostSample, Polyfill
from tritoncompat._triton.protocols import Arguments

# Each only changes the speed. The values are their defaults.
_HINTS: Arguments = {
    "enable_warp_specialization": False,
    "num_buffers_warp_spec": 0,
    "num_consumer_groups": 0,
    "reg_dec_producer": 0,
    "reg_inc_consumer": 0,
    "minRegAutoWS": None,
    "maxRegAutoWS": None,
    "pingpongAutoWS": None,
}

# The hints that each config was given, by its identity. Triton saves a config's own dict in its cache, from which a
# later run without this library must be able to make the config again.
_given: dict[int, Arguments] = {}

polyfill = Polyfill(
    name="config-keywords",
    summary="`triton.Config` takes `num_consumer_groups`, `enable_warp_specialization` and the other hints for warp "
    "specialization, and `ir_override=None`. They can be read back, and have no effect.",
    needed=lambda: bool(_keywords.lacking(triton.Config.__init__, _HINTS)),
    rewrites=[DropKeyword("triton.Config", keyword) for keyword in _HINTS],
    supplies=[f"triton.Config({keyword})" for keyword in _HINTS],
    symptoms=[rf"__init__\(\) got an unexpected keyword argument '({'|'.join(_HINTS)})'"],
    samples=[
        HostSample(
            """
            def result():
                config = triton.Config({"N": 8}, 2, num_consumer_groups=2, enable_warp_specialization=True)
                return config.kwargs, config.num_warps, config.enable_warp_specialization, config.reg_dec_producer
            """,
            expected=({"N": 8}, 2, True, 0),
        )
    ],
)


@polyfill.on_install
def accept_hints(undo: ExitStack) -> None:
    hints = _keywords.lacking(triton.Config.__init__, _HINTS)
    hints_and_override = [*hints, *_keywords.lacking(triton.Config.__init__, ["ir_override"])]

    def construct(original: Callable[..., None], config: object, /, *args: object, **kwargs: object) -> None:
        # A file to compile in place of the kernel is no hint, so Triton's error stays.
        taken = _keywords.take(polyfill, kwargs, hints_and_override if kwargs.get("ir_override") is None else hints)
        original(config, *args, **kwargs)
        if taken:
            _given[id(config)] = taken
            weakref.finalize(config, _given.pop, id(config), None)

    _keywords.intercept(undo, [triton.Config], "__init__", construct)
    _members.supply(
        undo, polyfill, triton.Config, {name: functools.partial(_hint, name) for name in [*_HINTS, "ir_override"]}
    )


def _hint(name: str, config: object) -> object:
    return _given.get(id(config), {}).get(name, _HINTS.get(name))
