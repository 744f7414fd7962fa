"""The files to scan, as syntax trees: Python files, and the code cells of notebooks."""

from __future__ import annotations

import ast
import bisect
import importlib.util
import json
import os
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from tritoncompat._tools.scan.exclusions import Exclusions
from tritoncompat.errors import InputError

LARGEST_CODE = 2 * 2**20
UNREADABLE = (OSError, ValueError, LookupError, RecursionError, MemoryError)
_LARGEST_NOTEBOOK = 64 * 2**20  # most of it is outputs
_SILENCED = re.compile(r"#.*\btritoncompat: *ignore\b")
_PYTHON_CELL_MAGICS = ("time", "timeit", "capture", "prun", "writefile", "file")
_LINE_MAGIC = re.compile(r"(\s*)(?:[\w, ]+=\s*)?(?:[!?]|%+[a-zA-Z])|(\s*)[\w.]+\?+\s*$")

Located = ast.expr | ast.stmt | ast.alias | ast.keyword


class Place(NamedTuple):
    """A position in a file. The line and the column count from 1, and the column counts characters."""

    line: int
    column: int


@dataclass(eq=False)
class Source:
    """A file's text and its syntax tree.

    For a notebook, `cells` has the line on which each cell starts, and `broken` the errors of cells that do not parse.
    """

    path: str
    text: str
    tree: ast.Module
    cells: list[int] | None = None
    broken: list[SyntaxError] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.lines = self.text.split("\n")

    def start(self, node: Located) -> Place:
        return self._place(node.lineno, node.col_offset)

    def end(self, node: Located) -> Place:
        assert node.end_lineno is not None
        assert node.end_col_offset is not None
        return self._place(node.end_lineno, node.end_col_offset)

    def _place(self, line: int, offset: int) -> Place:
        # Python's parser counts columns in bytes of UTF-8.
        return Place(line, len(self.lines[line - 1].encode()[:offset].decode()) + 1)

    def between(self, start: Place, end: Place) -> str:
        lines = self.lines[start.line - 1 : end.line]
        lines[-1] = lines[-1][: end.column - 1]
        return "\n".join(lines)[start.column - 1 :]

    def is_silenced(self, node: Located) -> bool:
        return _SILENCED.search(self.lines[node.lineno - 1]) is not None

    def cell_of(self, line: int) -> tuple[int | None, int]:
        """Return the cell that holds a line, from 1, and the count of lines before that cell."""
        if self.cells is None:
            return None, 0
        number = bisect.bisect_right(self.cells, line)
        return number, self.cells[number - 1] - 1


def files_in(path: str, exclusions: Exclusions | None = None) -> Iterator[str]:
    """Yield the Python files and notebooks below a folder, or the file that `path` names, which is never excluded."""
    if not os.path.exists(path):
        raise InputError(f"There is no file or folder {path}. Check the path.")
    if not os.path.isdir(path):
        yield os.path.normpath(path)
    for folder, folders, files in os.walk(path):
        if exclusions is not None:
            folders[:] = [name for name in folders if not exclusions.match(os.path.join(folder, name))]
            files[:] = [name for name in files if not exclusions.match(os.path.join(folder, name))]
        folders[:] = sorted(name for name in folders if not _is_skipped(os.path.join(folder, name)))
        for name in sorted(files):
            if name.endswith((".py", ".ipynb")):
                yield os.path.normpath(os.path.join(folder, name))


def _is_skipped(folder: str) -> bool:
    """Say whether a folder is hidden, or holds other people's packages."""
    name = os.path.basename(folder)
    if name.startswith(".") or name in ("__pycache__", "site-packages", "node_modules"):
        return True
    return any(os.path.exists(os.path.join(folder, mark)) for mark in ("pyvenv.cfg", "conda-meta"))


def read(path: str) -> Source:
    """Read and parse a file. Raise SyntaxError, or one of `UNREADABLE`, if that cannot be done."""
    is_notebook = path.endswith(".ipynb")
    largest = _LARGEST_NOTEBOOK if is_notebook else LARGEST_CODE
    if not os.path.isfile(path):
        raise ValueError("it is not a regular file")
    if os.path.getsize(path) > largest:
        raise ValueError(f"it is over the limit of {largest // 2**20} MiB. Split it, or leave it out")
    with open(path, "rb") as stream:
        content = stream.read()
    if is_notebook:
        return _notebook(path, content)
    # Decoded first, so that columns count in UTF-8 whatever the file's encoding.
    text = importlib.util.decode_source(content)
    return Source(path, text, parse(text))


def parse(text: str) -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about the scanned code's escape sequences, for one
        return ast.parse(text)


def _notebook(path: str, content: bytes) -> Source:
    """Parse all cells as one module, since later ones see the imports of earlier ones."""
    try:
        cells = [
            "".join(cell["source"]) if cell["cell_type"] == "code" else "" for cell in json.loads(content)["cells"]
        ]
    except (KeyError, TypeError):
        raise ValueError("it is no notebook of format 4. Open and save it in Jupyter") from None
    lines: list[str] = []
    starts = []
    statements = []
    broken = []
    for cell in cells:
        starts.append(len(lines) + 1)
        own = re.split(r"\r\n?|\n", cell)
        try:
            statements += ast.increment_lineno(_parse_cell(own), len(lines)).body
        except SyntaxError as error:
            error.lineno = len(lines) + (error.lineno or 1)
            broken.append(error)
        lines += own
    return Source(path, "\n".join(lines), ast.Module(statements, []), starts, broken)


def _parse_cell(lines: list[str]) -> ast.Module:
    """Parse a cell, leaving out the magics and shell commands that only IPython understands."""
    magic = re.match(r"\s*%%(\w+)", "\n".join(lines))
    writes_other_text = magic and "file" in magic[1] and not lines[0].rstrip().endswith(".py")
    if magic and (magic[1] not in _PYTHON_CELL_MAGICS or writes_other_text):
        return parse("")
    try:
        return parse("\n".join(lines))
    except SyntaxError:
        pass
    plain = []
    is_continued = False
    for line in lines:
        match = _LINE_MAGIC.match(line)
        if is_continued:
            plain.append("")
        elif match:
            indent = match[1] or match[2] or ""
            plain.append(f"{indent}pass")
        else:
            plain.append(line)
        is_continued = bool(match or is_continued) and line.endswith("\\")
    return parse("\n".join(plain))
