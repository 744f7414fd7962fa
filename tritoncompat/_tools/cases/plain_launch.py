"""Turn a call of `triton.compile`, such as Inductor makes, into a plain launch that compiles the same."""

from __future__ import annotations

import re
from typing import NamedTuple

from tritoncompat._triton import backends
from tritoncompat._triton.compile.binding import Binder, CompileRequest
from tritoncompat._triton.launches import LaunchArgs, TensorSpec
from tritoncompat._triton.protocols import Arguments, JitFunction
from tritoncompat._triton.rebinding import rebind
from tritoncompat.errors import UnsupportedError

_NUMBER = re.compile(r"(i|u|fp)(8|16|32|64)")
_TYPE_NAMES = {"i": "tl.int", "u": "tl.uint", "fp": "tl.float"}


class _Variable(NamedTuple):
    """A parameter that is no constant: its type, such as "*fp16", and attributes such as its divisibility."""

    type: str
    attributes: list[object]


class PlainLaunch:
    """A copy of a request's function, which a launch specializes only as far as the request does.

    It serves the other configs of the same kernel too.
    """

    def __init__(self, request: CompileRequest) -> None:
        original = request.function
        variables = _variables(request)
        copy = rebind(original.fn, {})
        copy.__annotations__ = dict(original.fn.__annotations__)
        # A launch takes a number's type from its value, unless the parameter is annotated.
        for name, variable in variables.items():
            if number := _NUMBER.fullmatch(variable.type):
                copy.__annotations__[name] = _TYPE_NAMES[number[1]] + number[2]
        unspecialized = [name for name, variable in variables.items() if not variable.attributes]
        jit_class: type = type(original)
        self.function: JitFunction = jit_class(copy, do_not_specialize=unspecialized)

    def arguments(self, request: CompileRequest, values: Arguments) -> LaunchArgs:
        """Return the launch with these values of its variables, or raise if that would compile anything else."""
        constants = _constants(request)
        names = self.function.arg_names
        named = {name: constants[name] if name in constants else values[name] for name in names}
        options = {name: value for name, value in _options(request).items() if name not in named}
        arguments = LaunchArgs((), named | options)
        own = Binder(self.function, request.target).bind(arguments)
        if own.source is None:
            raise UnsupportedError("this Triton's launch path cannot be followed, so no plain launch is known for it")
        wanted = _specialization(request)
        made = _specialization(own)
        for name in names:
            if made[name] != wanted[name]:
                raise UnsupportedError(
                    f"no plain launch compiles the same, since it takes {name} as {made[name]} and not {wanted[name]}"
                )
        return arguments


def placeholders(request: CompileRequest) -> Arguments:
    """Return values of the right types for a request's variables, for a launch that is only compiled."""
    values: Arguments = {}
    for name, (kind, _) in _variables(request).items():
        if kind.startswith("*"):
            values[name] = TensorSpec((1,), kind[1:])
        elif kind == "i1":
            values[name] = False
        elif _NUMBER.fullmatch(kind):
            values[name] = 0.0 if kind.startswith("fp") else 16
        else:
            raise UnsupportedError(f"{name} is a {kind}, which only a launch has")
    return values


def _constants(request: CompileRequest) -> Arguments:
    names = request.function.arg_names
    return {names[path[0]]: value for path, value in request.source.constants.items() if len(path) == 1}


def _variables(request: CompileRequest) -> dict[str, _Variable]:
    """Return each parameter that is no constant, spelt alike for Inductor's requests and for those of launches."""
    constants = _constants(request)
    variables = {}
    for position, name in enumerate(request.function.arg_names):
        if name not in constants:
            kind = re.sub(r"\bu1\b", "i1", str(request.source.signature[name])).replace(" ", "")
            # Inductor calls the float of a host tensor divisible, which means nothing to the compiler.
            attributes = [] if kind.startswith("fp") else list(request.attributes.get((position,), ()))
            variables[name] = _Variable(kind, attributes)
    return variables


def _specialization(request: CompileRequest) -> dict[str, object]:
    """Return all that the compiler is told about each parameter."""
    return {**{name: tuple(variable) for name, variable in _variables(request).items()}, **_constants(request)}


def _options(request: CompileRequest) -> Arguments:
    """Return the options to launch with. A compile ignores one that it does not know, but a launch refuses it.

    Those that are off by default and here too are left out, since another release may not know them.
    """
    defaults = backends.option_defaults(request.target)
    return {name: value for name, value in request.options.items() if name in defaults and (value or defaults[name])}
