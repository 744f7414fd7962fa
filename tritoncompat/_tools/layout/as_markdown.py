"""Write a page as Markdown."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Sequence

from tritoncompat._base.messages import printable
from tritoncompat._tools.layout.blocks import Block, Facts, Heading, Lines, Table, Verbatim

_MARKUP = re.compile(
    r"""
    [*`~$]
    | \\(?![A-Za-z0-9])         # a backslash before a letter or a digit escapes nothing
    | &(?=\#?\w+;)              # the start of an entity
    | (?<![^\W_])_ | _(?![^\W_])  # an underscore inside a word is no emphasis
    | ^[#>]
    """,
    re.VERBOSE,
)


def markdown(blocks: Sequence[Block], *, has_markup: bool = False) -> str:
    """Write a page in which all text stays text. With `has_markup`, only HTML and links are escaped."""
    escape = functools.partial(_escape, keeps_markup=has_markup)
    return "\n\n".join(_write(block, escape) for block in blocks) + "\n"


def _escape(text: str, *, keeps_markup: bool) -> str:
    text = printable(text)
    if not keeps_markup:
        text = _MARKUP.sub(r"\\\g<0>", text)
    return text.replace("<", "&lt;").replace("](", "]&#40;")


def _write(block: Block, escape: Callable[[str], str]) -> str:
    if isinstance(block, Heading):
        return f"## {escape(block.text)}"
    if isinstance(block, Facts):
        return "\n".join(f"- **{escape(label)}**: {escape(text)}" for label, text in block.items)
    if isinstance(block, Lines):
        return "\n".join(f"- {escape(line)}" for line in block.lines)
    if isinstance(block, Table):
        header, *rows = ([escape(cell).replace("|", "\\|") for cell in row] for row in block.rows)
        rule = ["---"] * len(header)
        return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))
    if isinstance(block, Verbatim):
        return _fenced(printable(block.text, keep="\n\t"))
    return printable(block, keep="\n")


def _fenced(text: str) -> str:
    """Return a code block whose fence is longer than any run of backticks in the text."""
    longest_run = max(map(len, re.findall("`+", text)), default=0)
    fence = "`" * max(3, longest_run + 1)
    return f"{fence}text\n{text}\n{fence}"
