"""Write a live launch as an entry of a launch list, and read one back as a launch."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass

from tritoncompat._autotune import offers
from tritoncompat._autotune.launch_lists import names, values
from tritoncompat._autotune.launch_lists.launch_list import Entry
from tritoncompat._autotune.launch_lists.names import Stale, Unlistable
from tritoncompat._base.messages import summary
from tritoncompat._triton import cache, kernels
from tritoncompat._triton.launches import LaunchArgs
from tritoncompat._triton.protocols import Arguments, ConfigLike, HeuristicsLike, Kernel
from tritoncompat._triton.targets import Target
from tritoncompat._triton.tuner import stock

# A list serves any machine and only ever describes kernels, so it names no file to compile and no flag for a tool.
_LOCAL_OPTIONS = frozenset({"extern_libs", "ir_override", "ptx_options"})


@dataclass(frozen=True)
class ListedLaunch:
    """A call of the `run` of a tuner or a jitted function. `kwargs` has the values of any heuristics above it."""

    kernel: Kernel
    args: tuple[object, ...]
    kwargs: Arguments


def describe(kernel: Kernel, args: Sequence[object], kwargs: Arguments, target: Target) -> Entry:
    """Return the entry for a call of a tuner's or a jitted function's `run`, or raise `Unlistable`."""
    arguments = LaunchArgs.of_run(args, kwargs)
    if local := sorted(_LOCAL_OPTIONS & arguments.kwargs.keys()):
        raise Unlistable(f"its option {local[0]} belongs to this machine")
    name = names.of_kernel(kernel, arguments.kwargs)
    from_heuristics = {key for layer in _heuristics_on_top(names.find(name)) for key in layer.values}
    encoded = {key: values.encode(value) for key, value in arguments.kwargs.items()}
    entry = Entry(
        kernel=name,
        parameters=_digest(kernel.arg_names),
        specialization=_digest([_specialization(kernel, arguments), bool(kwargs.get("warmup"))]),
        targets=[str(target)],
        args=[values.encode(value) for value in args],
        kwargs={key: value for key, value in encoded.items() if key not in from_heuristics},
    )
    if from_heuristics:
        entry["heuristics"] = {key: value for key, value in encoded.items() if key in from_heuristics}
    if kwargs.get("warmup"):
        entry["warmup"] = True
    elif isinstance(grid := kwargs.get("grid"), tuple | list) and all(type(size) is int for size in grid):
        entry["grid"] = list(grid)
    return entry


def read(entry: Entry) -> ListedLaunch:
    """Return an entry's launch among the modules that are imported now, or raise `Stale`."""
    found = names.find(entry["kernel"])
    if not kernels.is_kernel(found):
        raise Stale(f"{entry['kernel']} is no kernel")
    kernel = found
    if _digest(kernel.arg_names) != entry["parameters"]:
        raise Stale("its parameters have changed")
    if not _LOCAL_OPTIONS.isdisjoint(entry["kwargs"]):
        raise Stale("it has an option that no list may have")
    try:
        args = tuple(map(values.decode, entry["args"]))
        kwargs = {name: values.decode(value) for name, value in entry["kwargs"].items()}
        kwargs.update(grid=tuple(entry.get("grid", [1])), warmup=bool(entry.get("warmup")))
        for layer in _heuristics_on_top(kernel):
            for name, heuristic in layer.values.items():
                try:
                    kwargs[name] = heuristic({**dict(zip(layer.arg_names, args, strict=False)), **kwargs})
                except Exception:  # it needs a tensor's data, or a GPU
                    kwargs[name] = values.decode(entry["heuristics"][name])
            kernel = layer.fn
    except Stale:
        raise
    except Exception as error:
        raise Stale(f"its arguments cannot be made ({summary(error)})") from None
    return ListedLaunch(kernel, args, kwargs)


def in_words(kernel: Kernel, arguments: LaunchArgs, first: ConfigLike) -> str:
    """Describe what a launch is specialised on, in the same words on every release. Its configs are left out."""
    arguments = _with_inner_heuristics(kernel, arguments, first)
    variables = set(kernel.arg_names) - set(kernels.constexpr_names(kernel))
    named = arguments.named(kernel.arg_names)
    parameters = [name for name in kernel.arg_names if name in named]
    options = sorted(named.keys() - set(kernel.arg_names))
    words = {name: values.in_words(named[name], is_exact=name not in variables) for name in (*parameters, *options)}
    return " ".join(f"{name}={text}" for name, text in words.items())


def _with_inner_heuristics(kernel: Kernel, arguments: LaunchArgs, config: ConfigLike) -> LaunchArgs:
    """Add the values of the heuristics under a tuner, which turn sizes into constexprs."""
    with contextlib.suppress(Exception):  # one that fails does so again in the compile
        options = config.all_kwargs()
        below = kernels.with_heuristics(kernel, arguments.adding(options))
        return arguments.adding({name: value for name, value in below.items() if name not in options})
    return arguments


def _heuristics_on_top(kernel: object) -> list[HeuristicsLike]:
    """Return the `triton.heuristics` above a kernel's tuner or its jitted function, the outermost first."""
    if not kernels.is_heuristics(kernel):
        return []
    return [kernel, *_heuristics_on_top(kernel.fn)]


def _specialization(kernel: Kernel, arguments: LaunchArgs) -> object:
    """Return what makes a launch distinct: all that changes its binaries or, for a tuner, its winner."""
    key: Sequence[object] = ()
    if isinstance(kernel, stock.Autotuner):
        configs = vars(kernel)["configs"]
        if len(configs) > 1:
            key = offers.key_of(kernel, arguments.args, arguments.kwargs)
        if configs:
            arguments = _with_inner_heuristics(kernel.fn, arguments, configs[0])
    variables = set(kernel.arg_names) - set(kernels.constexpr_names(kernel))
    by_name = {
        name: values.specialization(values.encode(value), is_exact=name not in variables)
        for name, value in sorted(arguments.named(kernel.arg_names).items())
    }
    # The key ends in the tensors' types, in an order that differs between releases.
    key_values = [part for part in key if type(part) is not str]
    return by_name, [values.specialization(values.encode(part), is_exact=True) for part in key_values]


def _digest(value: object) -> str:
    return cache.key(value)[:12]
