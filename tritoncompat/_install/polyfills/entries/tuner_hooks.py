"""A tuner's `pre_hook` and `post_hook`, which once got a tuple of the arguments and now get a dict."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from triton.runtime.autotuner import Autotuner

from tritoncompat._install.polyfills import callers
from tritoncompat._install.polyfills.entries import _keywords
from tritoncompat._install.polyfills.entry import Polyfill, Sample
from tritoncompat._triton.protocols import Arguments, Hook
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

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, int | slice) or callers.has_fallback(KeyError if isinstance(key, int) else TypeError):
            return super().__getitem__(key)
        polyfill.note_use()
        # The launch's keywords follow the positional arguments, and `kernel[grid]` puts the grid first among them.
        positional = itertools.takewhile(lambda item: item[0] != "grid", self.items())
        return tuple(value for _, value in positional)[key]


@polyfill.on_install
def pass_both_forms(undo: ExitStack) -> None:
    in_force = True

    def stop() -> None:
        nonlocal in_force
        in_force = False

    def with_positions(hook: Hook) -> Hook:
        @functools.wraps(hook)
        def call(arguments: Arguments, *args: object, **kwargs: object) -> object:
            return hook(_Arguments(arguments) if in_force else arguments, *args, **kwargs)

        return call

    def construct(original: Callable[..., None], tuner: Any, /, *args: Any, **kwargs: Any) -> None:
        original(tuner, *args, **kwargs)
        if getattr(tuner, "user_defined_pre_hook", False):
            tuner.pre_hook = with_positions(tuner.pre_hook)
        if getattr(tuner, "user_defined_post_hook", False):
            tuner.post_hook = with_positions(tuner.post_hook)

    undo.callback(stop)
    _keywords.intercept(undo, [Autotuner], "__init__", construct)
