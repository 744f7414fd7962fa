"""A page of headings, tables and text, written for a terminal or as Markdown."""

from __future__ import annotations

import re
import shutil
import sys
import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from tritoncompat._base.messages import printable as printable

UNBROKEN = "\N{NO-BREAK SPACE}"  # printed as a space, at which no line breaks

# These are left as they are: `_` between letters or digits, a backslash before one, and `&` that starts no entity.
_MARKUP = re.compile(r"[*`~$]|\\(?![A-Za-z0-9])|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])|^[#>]")
_STYLES = {
    "ok": "green",
    "FAULT": "bold red",
    "native": "green",
    "on": "green",
    "emulated": "yellow",
    "unknown": "magenta",
    "no": "dim",
    "off": "dim",
    **dict.fromkeys(("wrong", "fails", "differs"), "bold red"),
    **dict.fromkeys(("slower", "lost"), "yellow"),
    **dict.fromkeys(("faster", "cured"), "green"),
    "not compared": "magenta",
}


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Table:
    """The first row is the header, and the first column names each row. One that `wraps` goes on below if too wide."""

    rows: Sequence[Sequence[str]]
    wraps: bool = True


@dataclass(frozen=True)
class Facts:
    """Labels, each with text that may wrap."""

    items: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Verbatim:
    text: str


@dataclass(frozen=True)
class Lines:
    """Lines that editors and grep read, and that never wrap."""

    lines: Sequence[str]


Block = Heading | Table | Facts | Verbatim | Lines | str


def _each_text(block: Block, change: Callable[[str], str]) -> Block:
    if isinstance(block, Heading):
        return Heading(change(block.text))
    if isinstance(block, Table):
        return Table([[change(cell) for cell in row] for row in block.rows], block.wraps)
    if isinstance(block, Facts):
        return Facts([(change(label), change(text)) for label, text in block.items])
    if isinstance(block, Lines):
        return Lines([change(line) for line in block.lines])
    if isinstance(block, Verbatim):
        return Verbatim(printable(block.text, keep="\n\t"))
    return printable(block, keep="\n")  # a sentence of our own


def markdown(blocks: Sequence[Block], *, has_markup: bool = False) -> str:
    """Write a page in which all text stays text, unless it `has_markup` of our own."""

    def inert(text: str) -> str:
        escaped = printable(text) if has_markup else _MARKUP.sub(r"\\\g<0>", printable(text))
        return escaped.replace("<", "&lt;").replace("](", "]&#40;")

    return "\n\n".join(_markdown(_each_text(block, inert)) for block in blocks) + "\n"


def _markdown(block: Block) -> str:
    if isinstance(block, Heading):
        return f"## {block.text}"
    if isinstance(block, Facts):
        return "\n".join(f"- **{label}**: {text}" for label, text in block.items)
    if isinstance(block, Verbatim):
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", block.text))])
        return f"{fence}text\n{block.text}\n{fence}"
    if isinstance(block, Table):
        rows = [block.rows[0], ["---"] * len(block.rows[0]), *block.rows[1:]]
        return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in rows)
    return "\n".join(f"- {line}" for line in block.lines) if isinstance(block, Lines) else block


def show(blocks: Sequence[Block]) -> None:
    """Print to standard output, in colour on a terminal."""
    terminal = sys.stdout.isatty()
    width = min(shutil.get_terminal_size().columns, 120) if terminal else 80
    page: list[tuple[str, str]] = []
    for index, block in enumerate(blocks):
        if index and not isinstance(blocks[index - 1], Heading) and not isinstance(block, Verbatim):
            page.append(("\n", ""))
        for line in _lines(_each_text(block, printable), width):
            page += [*line, ("\n", "")]
    if not terminal:
        sys.stdout.write("".join(text for text, _ in page))
        return
    from rich.console import Console
    from rich.text import Text

    Console(highlight=False, soft_wrap=True).print(Text.assemble(*page), end="")


def _lines(block: Block, width: int) -> Iterator[list[tuple[str, str]]]:
    if isinstance(block, Heading):
        yield [(block.text, "bold")]
    elif isinstance(block, Verbatim):
        yield [(textwrap.indent(block.text, "    "), "dim")]
    elif isinstance(block, Facts):
        indent = max(len(label) for label, _ in block.items) + 2
        for label, text in block.items:
            yield [(label.ljust(indent), _STYLES.get(label, "bold")), (_wrap(text, width, indent)[indent:], "")]
    elif isinstance(block, Lines):
        yield from ([(line, "")] for line in block.lines)
    elif isinstance(block, Table):
        yield from _table_lines(block.rows, width if block.wraps else sys.maxsize)
    else:
        yield [(_wrap(block, width, 0), "")]


def _wrap(text: str, width: int, indent: int) -> str:
    # Paths and commands stay whole, so that they can be copied.
    pad = " " * indent
    return textwrap.fill(
        text, width, initial_indent=pad, subsequent_indent=pad, break_long_words=False, break_on_hyphens=False
    ).replace(UNBROKEN, " ")


def _table_lines(rows: Sequence[Sequence[str]], width: int) -> Iterator[list[tuple[str, str]]]:
    """A table that is too wide goes on below, with its first column repeated."""
    widths = [max(len(row[column]) for row in rows) + 2 for column in range(len(rows[0]))]
    parts = [[0]]
    for column in range(1, len(widths)):
        if len(parts[-1]) > 1 and sum(widths[i] for i in parts[-1]) + widths[column] - 2 > width:
            parts.append([0])
        parts[-1].append(column)
    for part in parts:
        if part is not parts[0]:
            yield []
        for row in rows:
            cells = [row[i].ljust(widths[i]) for i in part[:-1]] + [row[part[-1]]]
            yield [(cell, "bold" if row is rows[0] else _STYLES.get(cell.strip(), "")) for cell in cells]


def counted(number: int, noun: str) -> str:
    ending = "es" if noun.endswith("ch") else "s"
    count = f"{number:,}" if number else "no"
    return f"{count} {noun}{'' if number == 1 else ending}"


def shown(value: object) -> str:
    return f"({','.join(map(shown, value))})" if isinstance(value, list) else str(value) or "''"
