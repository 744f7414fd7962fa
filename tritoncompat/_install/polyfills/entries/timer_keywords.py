"""The keywords of `triton.testing`'s timers and of its `Benchmark`, as other releases take them."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

import triton.testing

from tritoncompat._base.patching import replace
from tritoncompat._install.polyfills.entries import _keywords
from tritoncompat._install.polyfills.entry import DropKeyword, HostSample, Polyfill
from tritoncompat._triton.rebinding import rebind

_OLD_KEYWORDS = ("fast_flush", "device_type")
_PLACE_OF_FAST_FLUSH = 5

polyfill = Polyfill(
    name="timer-keywords",
    summary='`do_bench` takes `fast_flush`, `device_type="cuda"` and `return_mode="all"`, `do_bench_cudagraph` takes '
    "`quantiles`, and `Benchmark` takes `color`.",
    needed=lambda: bool(_keywords.lacking(triton.testing.do_bench, _OLD_KEYWORDS)) or _gives_only_summaries(),
    rewrites=[DropKeyword("triton.testing.do_bench", "fast_flush"), DropKeyword("triton.testing.Benchmark", "color")],
    supplies=[
        *(f"triton.testing.do_bench({keyword})" for keyword in _OLD_KEYWORDS),
        "triton.testing.do_bench_cudagraph(quantiles)",
        "triton.testing.Benchmark(color)",
    ],
    symptoms=[r"do_bench\w*\(\) got an unexpected keyword argument '(fast_flush|device_type|quantiles)'"],
    samples=[
        HostSample(
            """
            @triton.jit
            def kernel():
                pass

            def result():
                launch = kernel[(1,)]
                times = triton.testing.do_bench(launch, 1, 2, fast_flush=False, device_type="cuda", return_mode="all")
                return type(times), min(times) > 0
            """,
            expected=(list, True),
        ),
        HostSample(
            """
            import torch

            def result():
                x = torch.ones(1024, device="cuda")
                low, high = triton.testing.do_bench_cudagraph(x.exp, rep=1, quantiles=[0.2, 0.8])
                return 0 < low <= high
            """,
            expected=True,
            needs_gpu=True,
        ),
        HostSample(
            """
            def result():
                return triton.testing.Benchmark(["n"], [1], "kind", ["a"], ["A"], "plot", {}, color="red").plot_name
            """,
            expected="plot",
        ),
    ],
)


def _gives_only_summaries() -> bool:
    """Say whether the timers are the old ones, which reduce their times with a function of torch's."""
    return bool(_keywords.lacking(triton.testing.do_bench_cudagraph, ["quantiles"]))


@polyfill.on_install
def accept_keywords(undo: ExitStack) -> None:
    stock = triton.testing.do_bench
    lacking = _keywords.lacking(stock, _OLD_KEYWORDS)
    is_old = _gives_only_summaries()

    def do_bench(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if "fast_flush" in lacking and len(args) > _PLACE_OF_FAST_FLUSH and type(args[_PLACE_OF_FAST_FLUSH]) is bool:
            kwargs["fast_flush"] = args[_PLACE_OF_FAST_FLUSH]
            args = (*args[:_PLACE_OF_FAST_FLUSH], *args[_PLACE_OF_FAST_FLUSH + 1 :])
        # `fast_flush` only chose the type of the buffer that clears the cache.
        _keywords.take(polyfill, kwargs, lacking if kwargs.get("device_type", "cuda") == "cuda" else ())
        if is_old and kwargs.get("return_mode") == "all":
            polyfill.note_use()
            return _summarized_by(original, lambda times: times.tolist())(*args, **{**kwargs, "return_mode": "mean"})
        return original(*args, **kwargs)

    _keywords.intercept(undo, [triton.testing], "do_bench", do_bench)
    # Our tuner races configs only in place of a timer of Triton's own, which it tells by the timer's globals.
    module = getattr(stock, "__globals__", {}).get("__name__")
    as_stock = rebind(triton.testing.do_bench, {"__name__": module})
    as_stock.__module__ = stock.__module__
    as_stock.__qualname__ = stock.__qualname__
    as_stock.__doc__ = stock.__doc__
    replace(undo, triton.testing, "do_bench", as_stock)

    if is_old:
        _keywords.intercept(undo, [triton.testing], "do_bench_cudagraph", _time_graph)
    if _keywords.lacking(triton.testing.Benchmark.__init__, ["color"]):
        _keywords.intercept(undo, [triton.testing.Benchmark], "__init__", _without_color)


def _without_color(original: Callable[..., None], /, *args: Any, **kwargs: Any) -> None:
    _keywords.take(polyfill, kwargs, ["color"])  # no release has read it
    original(*args, **kwargs)


def _time_graph(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    taken = _keywords.take(polyfill, kwargs, ["quantiles"])
    quantiles: Sequence[float] | None = taken.get("quantiles")
    wants_all = kwargs.get("return_mode") == "all"
    if not taken and not wants_all:
        return original(*args, **kwargs)
    import torch

    def summarize(times: Any) -> object:
        if quantiles is None:
            return times.tolist()
        values = times.quantile(times.new_tensor(quantiles)).tolist()
        return values[0] if len(values) == 1 else values

    if quantiles is not None or wants_all:
        polyfill.note_use()
        original = _summarized_by(original, summarize)
        kwargs["return_mode"] = "mean"
    # The old timer refuses the default stream, and the new one moves to a stream of its own.
    is_on_default = torch.cuda.current_stream() == torch.cuda.default_stream()
    with torch.cuda.stream(torch.cuda.Stream()) if is_on_default else contextlib.nullcontext():
        return original(*args, **kwargs)


def _summarized_by(timer: Callable[..., Any], summarize: Callable[[Any], object]) -> Any:
    """Return a copy of an old timer, which ends in `getattr(torch, mode)(times).item()`, that ends in `summarize`."""

    class Summary:
        def __init__(self, times: object) -> None:
            self._times = times

        def item(self) -> object:
            return summarize(self._times)

    return rebind(inspect.unwrap(timer), {"getattr": lambda torch, mode: Summary})
