"""A trace says which type one release gives each expression of a launch's kernel, and where each value goes.

The source is the same on every release, so two traces of one launch have the same keys. A *node* is the key of an
expression, of a variable, of a function's result, or `MEMORY` or `UNFOLLOWED`.
"""

from __future__ import annotations

import json
import os
from dataclasses import asdict, dataclass, field
from typing import Literal

from tritoncompat._base import files, typed_json

MEMORY = "memory"
"""The node that stands for every store, and for every branch or loop, which decide what is stored."""

UNFOLLOWED = "unfollowed"
"""The node for a value that goes where it cannot be followed, such as into inline assembly. It may be stored."""

# The operations that are no Python operator and no function of Triton's.
PARAMETER = "(parameter)"
HELPER = "(helper)"


@dataclass(frozen=True)
class Value:
    """An operand or a result. A "number" is one that is known at compile time, such as a literal."""

    kind: Literal["tensor", "number", "other"]
    type: str = ""
    """A tensor's element type, such as "fp16" or "pointer". For another value, its text if that can change a type."""
    number: int | float = 0
    rank: int = 0
    source: str = ""
    """An operand's text in the kernel."""


@dataclass(frozen=True)
class Evaluation:
    """The types of one expression in one place where it is compiled.

    For a comparison, `result` has the type in which the operands are compared.
    """

    operands: tuple[Value, ...]
    result: Value


@dataclass(frozen=True)
class Expression:
    """One expression of a user's jitted function. In a helper or an unrolled loop, it may have several evaluations."""

    function: str
    file: str
    line: int
    text: str
    operation: str
    """The name of an operator's class in `ast`, such as "Mult", or that of the function that is called."""
    evaluations: list[Evaluation] = field(default_factory=list)


@dataclass(frozen=True)
class Trace:
    expressions: dict[str, Expression] = field(default_factory=dict)
    consumers: dict[str, list[str]] = field(default_factory=dict)
    """For each node, the nodes that take its value."""
    meanings: dict[str, str] = field(default_factory=dict)
    """The answer of each probe in `meanings` that is about something which the kernel uses."""
    problem: str = ""
    """Why there are no types."""

    def reaches_memory(self, start: str) -> bool:
        """Say whether a node's value can have any effect on what the kernel stores."""
        seen = {start}
        waiting = [start]
        while waiting:
            new = set(self.consumers.get(waiting.pop(), ())) - seen
            seen |= new
            waiting += new
        return MEMORY in seen or UNFOLLOWED in seen

    def write(self, stem: str) -> None:
        files.replace(path_of(stem), json.dumps(asdict(self)), is_durable=False)

    @staticmethod
    def read(stem: str) -> Trace | None:
        """Return the trace of a case, or None if the front end has refused its kernel."""
        if not os.path.exists(path_of(stem)):
            return None
        with open(path_of(stem), encoding="utf-8") as file:
            return typed_json.convert(Trace, json.load(file))


def path_of(stem: str) -> str:
    return f"{stem}.trace"
