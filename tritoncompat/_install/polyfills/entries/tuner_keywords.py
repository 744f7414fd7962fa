"""The arguments of `triton.autotune` and of `Autotuner`, as other releases take them."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any

import triton
from triton.runtime import autotuner

from tritoncompat._install.polyfills import callers
from tritoncompat._install.polyfills.entries import _keywords
from tritoncompat._install.polyfills.entry import HostSample, Polyfill
from tritoncompat._triton.protocols import Arguments
from tritoncompat._triton.tuner import stock

# Under `install` every tuner is ours, which honours these two attributes on any release.
_KEYWORDS = ("do_bench", "cache_results")

# The constructor has begun with the same five parameters in all releases. These are what followed them.
_SHARED = 5
_ORDER_OF_2_1 = ("prune_configs_by", "warmup", "rep")
_ORDER_OF_2_2 = ("restore_value", *_ORDER_OF_2_1)
_NEWEST_ORDER = (
    "restore_value",
    "pre_hook",
    "post_hook",
    "prune_configs_by",
    "warmup",
    "rep",
    "use_cuda_graph",
    *_KEYWORDS,
)
_PRUNING = {"early_config_prune", "perf_model", "top_k"}

_KERNEL = """
@triton.jit
def kernel(out_ptr, N: tl.constexpr):
    pass

configs = [triton.Config({"N": 1}), triton.Config({"N": 2})]
"""

polyfill = Polyfill(
    name="tuner-keywords",
    summary="`triton.autotune` and `Autotuner` take `do_bench`, `cache_results`, and None for `warmup` and `rep`, with "
    "their meaning. `Autotuner` also takes its arguments in the order of 2.1 to 2.3, and can be made with no GPU.",
    needed=lambda: True,  # no supported release has the old order
    supplies=[f"triton.autotune({keyword})" for keyword in _KEYWORDS],
    symptoms=[
        r"(autotune|__init__)\(\) got an unexpected keyword argument '(do_bench|cache_results)'",
        r"Autotuner\.__init__\(\) (takes from|missing 1 required positional argument: 'restore_value')",
    ],
    samples=[
        HostSample(
            _KERNEL
            + """
def timer(call, quantiles):
    return [1.0] * len(quantiles)

def result():
    keywords = {"do_bench": timer, "cache_results": False, "warmup": None, "rep": None}
    made = triton.runtime.Autotuner(kernel, kernel.arg_names, configs, [], None, None, **keywords)
    decorated = triton.autotune(configs, [], **keywords)(kernel)
    return made.do_bench is timer, decorated.configs == configs
""",
            expected=(True, True),
        ),
        HostSample(
            _KERNEL
            + """
def result():
    pruning = {"perf_model": lambda **named: named["N"], "top_k": 1}
    of_2_1 = triton.runtime.Autotuner(kernel, kernel.arg_names, configs, [], None, pruning)
    of_2_2 = triton.runtime.Autotuner(kernel, kernel.arg_names, configs, [], None, None, pruning)
    return of_2_1.configs_top_k, of_2_2.configs_top_k, of_2_1.perf_model(N=7)
""",
            expected=(1, 1, 7),
        ),
    ],
)


@polyfill.on_install
def accept_arguments(undo: ExitStack) -> None:
    own = inspect.signature(autotuner.Autotuner.__init__).parameters
    lacking = [keyword for keyword in _KEYWORDS if keyword not in own]
    needs_numbers = [name for name in ("warmup", "rep") if name in own and own[name].default is not None]

    def construct(original: Callable[..., None], tuner: object, /, *args: Any, **kwargs: Any) -> None:
        rest = args[_SHARED:]
        order = _order_of(rest)
        named = dict(zip(order, rest, strict=False))
        if len(rest) > len(order) or named.keys() & kwargs.keys():  # a fork's own parameters, or a mistake
            original(tuner, *args, **kwargs)
            return
        named.update(kwargs)
        taken = _keywords.take(polyfill, named, lacking)
        unset = [name for name in needs_numbers if name in named and named[name] is None]
        if unset or order is not _NEWEST_ORDER or "restore_value" not in named:
            polyfill.note_use()
        named = {name: value for name, value in named.items() if name not in unset}
        named.setdefault("restore_value", None)
        try:
            original(tuner, *args[:_SHARED], **named)
        except RuntimeError as error:
            # 3.2 and 3.3 ask the driver for its timer at once, and the other releases only when they time.
            if "active drivers" not in str(error) or callers.has_fallback(RuntimeError):
                raise
            polyfill.note_use()
            original(tuner, *args[:_SHARED], **{**named, "do_bench": stock.drivers_timer})
        _apply(tuner, taken)

    def autotune(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        taken = _keywords.take(polyfill, kwargs, lacking)
        decorate = original(*args, **kwargs)
        return (lambda kernel: _apply(decorate(kernel), taken)) if taken else decorate

    _keywords.intercept(undo, [autotuner.Autotuner], "__init__", construct)
    if lacking:
        _keywords.intercept(undo, [autotuner, triton.runtime, triton], "autotune", autotune)


def _order_of(rest: tuple[object, ...]) -> tuple[str, ...]:
    """Tell the order of the later arguments by their types: no hook is a dict or a number."""
    first, second, third = (*rest, None, None, None)[:3]
    if (isinstance(first, Mapping) and _PRUNING & first.keys()) or isinstance(second, int | float):
        return _ORDER_OF_2_1
    if isinstance(second, Mapping) or isinstance(third, int | float):
        return _ORDER_OF_2_2
    return _NEWEST_ORDER


def _apply(tuner: object, taken: Arguments) -> object:
    for name, value in taken.items():
        if value is not None:
            setattr(tuner, name, value)
    return tuner
