"""What the commands share in talking to the user: their options, and pages of headings, tables and text."""

from __future__ import annotations

from collections.abc import Sequence

from tritoncompat._base.messages import printable
from tritoncompat._tools.layout.as_markdown import markdown
from tritoncompat._tools.layout.blocks import Block, Facts, Heading, Lines, Table, Unbroken, Verbatim, counted, shown

__all__ = [
    "Block",
    "Facts",
    "Heading",
    "Lines",
    "Table",
    "Unbroken",
    "Verbatim",
    "counted",
    "markdown",
    "printable",
    "show",
    "shown",
]


def show(blocks: Sequence[Block]) -> None:
    """Print a page on standard output, in colour on a terminal."""
    from tritoncompat._tools.layout import terminal  # it imports rich, which `run` and `--json` need not wait for

    terminal.show(blocks)
