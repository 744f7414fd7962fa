"""Make the case of a live launch."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, cast

from tritoncompat._autotune.launch_lists import values
from tritoncompat._base.messages import summary
from tritoncompat._prune import pre_hooks
from tritoncompat._tools.cases import cases, plain_launch, storages, tracing
from tritoncompat._tools.cases.cases import Call, Case
from tritoncompat._tools.cases.standalone import Writer
from tritoncompat._triton import kernels, launch_rules
from tritoncompat._triton.compile.binding import Binder, CompileRequest
from tritoncompat._triton.launches import LaunchArgs, LaunchSpec, TensorSpec, config_label
from tritoncompat._triton.protocols import ConfigLike, JitFunction
from tritoncompat.errors import UnsupportedError

if TYPE_CHECKING:
    from torch import Tensor

# Options that a release's `Config` passes unasked, and that another release may refuse. These values mean "unset".
_UNSET = {
    "num_ctas": 1,
    "num_buffers_warp_spec": 0,
    "num_consumer_groups": 0,
    "reg_dec_producer": 0,
    "reg_inc_consumer": 0,
}


class CaseWriter:
    """Writes a jitted function and calls of it. `tensors` collects those among the arguments, by name."""

    def __init__(self, function: JitFunction) -> None:
        self._function = function
        self._kernel = Writer(cases.RESERVED)
        self._symbol = self._kernel.kernel(function)
        self.calls: list[Call] = []
        self.tensors: dict[str, Tensor] = {}
        # A method would make a cycle, which keeps the program's tensors alive until Python next collects garbage.
        self._arguments = Writer(self._kernel.names, functools.partial(_name_tensor, self.tensors))

    def add(self, arguments: LaunchArgs, grid: object, config: str) -> None:
        """Add a call with the arguments that reach the jitted function, unless it is there already."""
        parameters = self._function.arg_names
        counts = launch_rules.grid_of(grid, with_defaults(self._function, arguments))
        if isinstance(counts, launch_rules.Refusal):
            raise counts.error
        write = self._arguments.expression
        args = [write(value, name) for name, value in zip(parameters, arguments.args, strict=False)]
        kwargs = {
            name: write(value, name)
            for name, value in arguments.kwargs.items()
            if name in parameters or (value is not None and value != _UNSET.get(name))
        }
        if not any((each.args, each.kwargs) == (args, kwargs) for each in self.calls):
            self.calls.append(Call(config, list(counts), args, kwargs))

    def add_configs(self, launch: LaunchSpec, configs: Sequence[ConfigLike], grid: object) -> None:
        """Add the call that each config would make, after its `pre_hook` and the heuristics under its tuner."""
        for config, arguments in zip(configs, _after_hooks(launch, configs), strict=True):
            kwargs = kernels.with_heuristics(launch.kernel, arguments)
            self.add(LaunchArgs(arguments.args, kwargs), grid, config_label(config))

    def fill(self, blank: Case) -> Case:
        """Return the case with its source and its calls."""
        return replace(
            blank, symbol=self._symbol, source=self._kernel.text, definitions=self._arguments.text, calls=self.calls
        )


def _after_hooks(launch: LaunchSpec, configs: Sequence[ConfigLike]) -> Iterator[LaunchArgs]:
    """Yield the arguments of the launch with each config, once its `pre_hook` has run."""
    hooked = pre_hooks.after_hooks(launch.arguments, configs, launch.kernel.arg_names)
    for config, arguments in zip(configs, hooked, strict=True):
        if isinstance(arguments, Exception):
            raise arguments
        yield arguments.adding(config.all_kwargs())


def with_defaults(function: JitFunction, arguments: LaunchArgs) -> dict[str, object]:
    """Return the value of each of a function's parameters, as a grid that is a function gets them."""
    values = {each.name: each.default for each in function.params if each.has_default}
    given = arguments.named(function.arg_names)
    values.update((name, given[name]) for name in function.arg_names if name in given)
    return values


def _name_tensor(tensors: dict[str, Tensor], tensor: object, hint: str) -> str:
    """Add a tensor under a name that no other has, and return the expression for it."""
    name = hint
    number = 1
    while tensors.setdefault(name, cast("Tensor", tensor)) is not tensor:
        number += 1
        name = f"{hint} ({number})"
    return f"tensors[{name!r}]"


def leave_launch(blank: Case, launch: LaunchSpec, config: ConfigLike) -> None:
    """In a dry run: leave a case that compiles as this launch does, and its trace."""

    def write() -> CaseWriter:
        writer = CaseWriter(kernels.function_of(launch.kernel))
        writer.add_configs(launch, [config], (1,))
        return writer

    def request() -> CompileRequest:
        assert launch.target is not None
        (arguments,) = _after_hooks(launch, [config])
        return Binder(launch.kernel, launch.target).bind(arguments)

    _leave(blank, write, request)


def leave_request(blank: Case, request: CompileRequest, config: ConfigLike) -> None:
    """In a dry run: leave a case that compiles as this request of Inductor's does, and its trace."""

    def write() -> CaseWriter:
        plain = plain_launch.PlainLaunch(request)
        writer = CaseWriter(plain.function)
        writer.add(plain.arguments(request, plain_launch.placeholders(request)), (1,), config_label(config))
        return writer

    _leave(blank, write, lambda: request)


def _leave(blank: Case, write: Callable[[], CaseWriter], request: Callable[[], CompileRequest]) -> None:
    """Write a case that has no data, or why there can be none, if `compare` has named a folder for it."""
    if not (folder := os.environ.get(cases.FOLDER)):
        return
    try:
        writer = write()
        case = writer.fill(blank)
        for name, tensor in writer.tensors.items():
            _add_without_data(case, name, tensor)
    except Exception as error:
        case = replace(blank, problem=reason(error))
    stem = cases.stem_of(folder, case.target, case.place, case.arguments)
    case.write(stem)
    tracing.leave_trace(stem, request)


def _add_without_data(case: Case, name: str, tensor: Tensor) -> None:
    """Give a case the layout of a tensor, in a storage of its own on the meta device."""
    data = values.encode_tensor(tensor)
    # With elements of one byte, the spec works out the default strides and the count of elements in the storage.
    spec = TensorSpec(data["shape"], "int8", strides=data.get("strides"), offset=data.get("offset", 0))
    size = max(spec.storage_bytes * getattr(tensor.dtype, "itemsize", 8), data.get("storage_bytes", 0))
    index = len(case.storages)
    case.storages.append(cases.StorageLayout(storages.padded(size), "meta"))
    case.tensors[name] = cases.TensorLayout(index, data["tensor"], data["shape"], list(spec.strides), spec.offset)


def reason(error: Exception) -> str:
    """Say why a launch could not be saved. An `UnsupportedError` is worded for that already."""
    return str(error) if isinstance(error, UnsupportedError) else summary(error)
