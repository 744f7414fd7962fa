"""Draw a page with rich.

Every text reaches rich as a `Text`, in which it interprets no markup and no emoji, and only after `printable` has
replaced its control codes.
"""

from __future__ import annotations

import io
import shutil
import sys
from collections.abc import Iterator, Sequence

import rich.table
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from tritoncompat._base.messages import printable
from tritoncompat._tools.layout.blocks import Block, Facts, Heading, Lines, Table, Unbroken, Verbatim

_WIDTH_OF_A_LOG = 80
_WIDEST_PAGE = 120
_UNLIMITED = 1_000_000
_GAP = 2

# The styles of labels and of cells that hold exactly one of these words.
_STYLES = {
    **dict.fromkeys(("ok", "native", "on", "faster", "cured"), "green"),
    **dict.fromkeys(("FAULT", "wrong", "fails", "differs", "retyped"), "bold red"),
    **dict.fromkeys(("emulated", "slower", "lost", "redefined"), "yellow"),
    **dict.fromkeys(("unknown", "not compared"), "magenta"),
    **dict.fromkeys(("no", "off"), "dim"),
}


def show(blocks: Sequence[Block]) -> None:
    """Print a page on standard output, in colour on a terminal."""
    is_terminal = sys.stdout.isatty()
    width = min(shutil.get_terminal_size().columns, _WIDEST_PAGE) if is_terminal else _WIDTH_OF_A_LOG
    page = Text("\n").join(_Drawing(width).page(blocks))
    if not is_terminal:
        print(page.plain)
        return
    # rich would end the process itself if the reader had gone, so the writing is left to `print`.
    console = Console(soft_wrap=True)
    with console.capture() as capture:
        console.print(page)
    print(capture.get(), end="")


class _Drawing:
    """Turns blocks into lines for a page of this width. What must not be broken or cut may be wider."""

    def __init__(self, width: int) -> None:
        self._width = width
        self._console = Console(file=io.StringIO(), width=_UNLIMITED, height=_UNLIMITED)

    def page(self, blocks: Sequence[Block]) -> Iterator[Text]:
        previous: Block | None = None
        for block in blocks:
            belongs_to_previous = isinstance(previous, Heading) or isinstance(block, Verbatim)
            if previous is not None and not belongs_to_previous:
                yield Text()
            yield from self._block(block)
            previous = block

    def _block(self, block: Block) -> Iterator[Text]:
        if isinstance(block, Heading):
            yield Text(printable(block.text), "bold")
        elif isinstance(block, Verbatim):
            for line in printable(block.text, keep="\n\t").split("\n"):
                yield Text(f"    {line}" if line.strip() else line, "dim")
        elif isinstance(block, Lines):
            yield from (Text(printable(line)) for line in block.lines)
        elif isinstance(block, Facts):
            yield from self._facts(block)
        elif isinstance(block, Table):
            yield from self._tables(block)
        else:
            yield from self._wrap(block.replace("\n", " "), self._width)

    def _wrap(self, text: str, width: int) -> list[Text]:
        plain = printable(text)
        if isinstance(text, Unbroken):
            return [Text(plain)]
        # rich would cut or fold a word that is too long, but a path must stay whole so that it can be copied.
        longest_word = max(map(cell_len, plain.split()), default=1)
        lines = list(Text(plain).wrap(self._console, max(width, longest_word)))
        for line in lines:
            line.rstrip()
        return lines

    def _facts(self, facts: Facts) -> Iterator[Text]:
        indent = max(cell_len(printable(label)) for label, _ in facts.items) + _GAP
        for label, text in facts.items:
            start = Text(printable(label), _STYLES.get(label, "bold"))
            start.align("left", indent)
            for line in self._wrap(text, self._width - indent):
                yield Text.assemble(start, line)
                start = Text(" " * indent)

    def _tables(self, table: Table) -> Iterator[Text]:
        """Draw as many columns as fit, and the others in further tables that repeat the first column."""
        names, *others = ([printable(cell) for cell in column] for column in zip(*table.rows, strict=True))
        columns = [names]
        for column in others:
            width = sum(max(map(cell_len, each)) + _GAP for each in (*columns, column)) - _GAP
            if table.wraps and len(columns) > 1 and width > self._width:
                yield from self._table(columns)
                yield Text()
                columns = [names]
            columns.append(column)
        yield from self._table(columns)

    def _table(self, columns: Sequence[Sequence[str]]) -> Iterator[Text]:
        header, *rows = zip(*columns, strict=True)
        grid = rich.table.Table.grid(padding=(0, _GAP))
        grid.add_row(*(Text(cell, "bold") for cell in header))
        for row in rows:
            grid.add_row(*(Text(cell, _STYLES.get(cell, "")) for cell in row))
        for segments in self._console.render_lines(grid, pad=False):
            line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
            line.rstrip()
            yield line
