"""A tuner's `pre_hook` and `post_hook`, which once got a tuple of the arguments and now get a dict."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection
from contextlib import ExitStack
from typing import Any

from triton.runtime.autotuner import Autotuner

from tritoncompat._install.polyfills import callers
from tritoncompat._install.polyfills.entries import _keywords
from tritoncompat._install.polyfills.entry import Polyfill, Sample
from tritoncompat._triton.protocols import Arguments, Hook, TunerLike
from tritoncompat._triton.tuner import stock

_SAMPLE = """
def before(args, reset_only=False):
    args[{index}].zero_()

def after(args, exception):
    assert args[{index}].numel() == 4

@triton.autotune([triton.Config({{}}, num_warps=n) for n in (1, 2)], key=[], pre_hook=before, post_hook=after)
@triton.jit
def kernel(x_ptr, out_ptr):
    offsets = tl.arange(0, 4)
    tl.store(out_ptr + offsets, 2 * tl.load(x_ptr + offsets))

def launch(x, out):
    kernel[(1,)](x, out)
"""

polyfill = Polyfill(
    name="tuner-hooks",
    summary='A tuner\'s `pre_hook` and `post_hook` can read an argument as `args[0]` and as `args["X"]`.',
    needed=lambda: not stock.IS_POSITIONAL,  # where Triton passes a tuple, our tuner already passes both forms
    samples=[
        Sample(_SAMPLE.format(index=index), given=[1, 2, 3, 4], expected=[2, 4, 6, 8]) for index in ("1", '"out_ptr"')
    ],
)


class _Arguments(dict[Any, Any]):
    """A launch's arguments by name. A position or a slice counts among those that it was given by position."""

    def __init__(self, named: Arguments, positional: Collection[str]) -> None:
        super().__init__(named)
        self._positional = tuple(named[name] for name in positional)

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, int | slice) or callers.has_fallback(KeyError if isinstance(key, int) else TypeError):
            return super().__getitem__(key)
        polyfill.note_use()
        return self._positional[key]


@polyfill.on_install
def pass_both_forms(undo: ExitStack) -> None:
    in_force = True

    def stop() -> None:
        nonlocal in_force
        in_force = False

    def with_positions(tuner: TunerLike, hook: Hook) -> Hook:
        @functools.wraps(hook)
        def call(arguments: Arguments, *args: object, **kwargs: object) -> object:
            if in_force:
                # A copy of the tuner shares its hooks, and then only the order of the parameters is known.
                positional = tuner.nargs or tuner.arg_names
                arguments = _Arguments(arguments, [name for name in positional if name in arguments])
            return hook(arguments, *args, **kwargs)

        return call

    def construct(original: Callable[..., None], tuner: TunerLike, /, *args: object, **kwargs: object) -> None:
        original(tuner, *args, **kwargs)
        if getattr(tuner, "user_defined_pre_hook", False):
            tuner.pre_hook = with_positions(tuner, tuner.pre_hook)
        if getattr(tuner, "user_defined_post_hook", False):
            tuner.post_hook = with_positions(tuner, tuner.post_hook)

    undo.callback(stop)
    _keywords.intercept(undo, [Autotuner], "__init__", construct)
