"""What a builtin can learn from the code generators that are compiling its kernel."""

from __future__ import annotations

import ast
import contextlib
import re
import sys
import traceback
from collections.abc import Iterator

import triton.language as tl
from triton._C.libtriton import ir
from triton.compiler.code_generator import CodeGenerator

from tritoncompat._shim.language.builtin import STATE, State
from tritoncompat.errors import UnsupportedError

_HOPPER = 90


def builder_of(state: State) -> ir.builder:
    return state[STATE] if STATE == "_builder" else state[STATE].builder


def is_hopper_or_later(state: State) -> bool:
    options = builder_of(state).options
    arch = re.search(r"\d+", str(options.arch))
    return bool(options.backend_name == "cuda" and (arch is None or int(arch[0]) >= _HOPPER))


def open_nodes() -> list[tuple[CodeGenerator, ast.AST]]:
    """Return each node that is being compiled, with its generator, from the kernel's own to the builtin's call.

    A helper has a generator of its own.
    """
    found = []
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if frame.f_code.co_name == "visit":
            generator = frame.f_locals.get("self")
            node = frame.f_locals.get("node")
            if isinstance(generator, CodeGenerator) and isinstance(node, ast.AST):
                found.append((generator, node))
    return found[::-1]


def entry_block(generator: CodeGenerator) -> ir.block:
    """Return the first block of the function that a generator is compiling. The bindings have no way to it."""
    body = generator.fn.get_region(0).id()
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if frame.f_code.co_name == "visit_FunctionDef" and frame.f_locals.get("self") is generator:
            for value in frame.f_locals.values():
                if isinstance(value, ir.block) and value.get_parent().id() == body:
                    return value
    raise UnsupportedError("The start of the kernel cannot be found on this Triton. Please report this.")


@contextlib.contextmanager
def inserting_into(block: ir.block, builder: ir.builder) -> Iterator[None]:
    """Have the builder put the operations of the `with` statement at the start of another block."""
    place = builder.get_insertion_point()
    location = builder.get_loc()
    builder.set_insertion_point_to_start(block)
    builder.set_loc(location)
    try:
        yield
    finally:
        builder.restore_insertion_point(place)
        builder.set_loc(location)


def divisor_of(value: tl.tensor) -> int:
    """Return what the launch has specialised a kernel's argument to be a multiple of. For any other value it is 1."""
    try:
        generator, _ = open_nodes()[-1]
        attributes = generator.prototype.attrs
        arguments = generator.prototype.deserialize(generator.fn) if attributes else ()
        for path, pairs in attributes.items():
            argument = arguments[path[0]] if len(path) == 1 else None
            if isinstance(argument, tl.tensor) and argument.handle.id() == value.handle.id():
                return int(dict(pairs).get("tt.divisibility", 1))
    except (AttributeError, LookupError, TypeError):  # the kernel then finds out when it runs
        pass
    return 1


def is_in_helper_with_result() -> bool:
    """Say whether the function that is being compiled is a helper that returns a value."""
    functions = [node for _, node in open_nodes() if isinstance(node, ast.FunctionDef)]
    nodes = ast.walk(functions[-1]) if len(functions) > 1 else ()
    return any(isinstance(node, ast.Return) and node.value is not None for node in nodes)
