"""The parts of a page. All text in them is plain: no output format interprets anything in it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Table:
    """The first row is the header, and the first column names each row.

    If the table `wraps` and is too wide for the page, the columns that do not fit go into another table below.
    """

    rows: Sequence[Sequence[str]]
    wraps: bool = True


@dataclass(frozen=True)
class Facts:
    """Pairs of a label and a text. The text is wrapped, unless it is `Unbroken`."""

    items: Sequence[tuple[str, str]]


class Unbroken(str):
    """A text that stays on one line, such as a command to paste into a shell."""


@dataclass(frozen=True)
class Verbatim:
    """Quoted text, such as a compiler's output, which keeps its own line breaks."""

    text: str


@dataclass(frozen=True)
class Lines:
    """Lines that editors and grep read, and that are never wrapped."""

    lines: Sequence[str]


Block = Heading | Table | Facts | Verbatim | Lines | str
"""A `str` is a paragraph of our own. Text that comes from the user belongs in one of the other blocks."""


def counted(number: int, noun: str) -> str:
    """Return a count with its noun: "no kernels", "1 kernel", "1,200 launches"."""
    if number == 1:
        return f"1 {noun}"
    plural = f"{noun}es" if noun.endswith("ch") else f"{noun}s"
    return f"{number:,} {plural}" if number else f"no {plural}"


def shown(value: object) -> str:
    """Write a JSON value as one word, so that wrapping keeps it whole."""
    if isinstance(value, list):
        return f"({','.join(map(shown, value))})"
    return str(value) or "''"
