"""An `early_config_prune` or a `perf_model` with no `**kwargs`, from before Triton passed it the launch's keywords."""

from __future__ import annotations

import functools
import inspect
import weakref
from collections.abc import Callable
from contextlib import ExitStack

from triton.runtime.autotuner import Autotuner

from tritoncompat._install.polyfills.entries import _keywords
from tritoncompat._install.polyfills.entry import Polyfill, Sample

_KERNEL = """
@triton.autotune([triton.Config({"SCALE": scale}) for scale in (2, 3, 4)], key=[], prune_configs_by=pruning)
@triton.jit
def kernel(x_ptr, out_ptr, SCALE: tl.constexpr):
    offsets = tl.arange(0, 4)
    tl.store(out_ptr + offsets, SCALE * tl.load(x_ptr + offsets))

def launch(x, out):
    kernel[(1,)](x, out)
"""
_PRUNINGS = [
    """
pruning = {"early_config_prune": lambda configs, named_args: configs[1:2]}
""",
    """
def prune(configs, named_args, **kwargs):
    yield configs[1]

pruning = {"early_config_prune": prune}
""",
    """
def estimate(x_ptr, out_ptr, SCALE, num_warps, num_stages):
    return abs(SCALE - 3)

pruning = {"perf_model": estimate, "top_k": 1}
""",
]

polyfill = Polyfill(
    name="pruner-keywords",
    summary="An `early_config_prune` or a `perf_model` that has no `**kwargs` gets only the keywords that it names. "
    "A pruner may be a generator.",
    needed=lambda: True,  # every supported release passes them all
    symptoms=[r"(?i)prun\w*\(\) got an unexpected keyword argument"],
    samples=[Sample(pruning + _KERNEL, given=[1, 2, 3, 4], expected=[3, 6, 9, 12]) for pruning in _PRUNINGS],
)


@polyfill.on_install
def call_by_signature(undo: ExitStack) -> None:
    changed: weakref.WeakKeyDictionary[object, dict[str, object]] = weakref.WeakKeyDictionary()

    def construct(original: Callable[..., None], tuner: object, /, *args: object, **kwargs: object) -> None:
        original(tuner, *args, **kwargs)
        for name in ("early_config_prune", "perf_model"):
            function = vars(tuner).get(name)
            if function is not None and (accepted := _closed_keywords(function)) is not None:
                # Noted here, since torch.compile traces the call.
                polyfill.note_use()
                changed.setdefault(tuner, {})[name] = function
                vars(tuner)[name] = _with_only(function, accepted)

    def restore() -> None:
        for tuner, functions in changed.items():
            vars(tuner).update(functions)

    undo.callback(restore)
    _keywords.intercept(undo, [Autotuner], "__init__", construct)


def _closed_keywords(function: Callable[..., object]) -> tuple[str, ...] | None:
    """Return the keywords of a function that takes no others. Return None if it takes any, or does not say."""
    try:
        parameters = inspect.signature(function, follow_wrapped=False).parameters
    except (TypeError, ValueError):
        return None
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return None
    return tuple(parameters)


def _with_only(function: Callable[..., object], accepted: tuple[str, ...]) -> Callable[..., object]:
    @functools.wraps(function)
    def call(*args: object, **kwargs: object) -> object:
        return function(*args, **{name: value for name, value in kwargs.items() if name in accepted})

    return call
