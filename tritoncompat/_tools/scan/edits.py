"""Edits of exact spans, so that all else in a file stays as it is, and the imports that they need."""

from __future__ import annotations

import ast
import builtins
import functools
import io
import itertools
import re
import tokenize
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from tritoncompat._tools.scan import sources
from tritoncompat._tools.scan.scopes import Scopes
from tritoncompat._tools.scan.sources import Located, Place, Source
from tritoncompat._tools.scan.tokens import Tokens
from tritoncompat._tools.scan.uses import Import

LANGUAGE = "tritoncompat.language"


@dataclass(frozen=True, order=True)
class Edit:
    """`text` takes the place of what lies from `start` up to `end`."""

    start: Place
    end: Place
    text: str


@dataclass(frozen=True)
class Need:
    """`clause` is "name" or "name as alias", to be imported from `module` right after another import."""

    module: str
    clause: str
    after: Import


@dataclass(frozen=True)
class Fix:
    """`copied` is a global of which kernels then read a copy."""

    edits: Sequence[Edit]
    needs: Sequence[Need] = ()
    copied: str = ""


@dataclass(frozen=True)
class Left:
    """Stands for a fix that is not made, since it cannot be shown to keep the program's meaning."""

    reason: str


class Editor:
    """Makes the edits for one file. If it `exports_all` its names, those that are added start with an underscore."""

    def __init__(self, source: Source, scopes: Scopes, exports_all: Callable[[], bool]) -> None:
        self.source, self._scopes, self._exports_all = source, scopes, exports_all

    def replacing(self, node: Located, text: str) -> Edit:
        return Edit(self.source.start(node), self.source.end(node), text)

    def by_ours(self, node: Located, name: str, imports: Sequence[Import], suffix: str = "") -> Fix | Left:
        """Put a name of `tritoncompat.language` in a node's place. It is imported after each of `imports`."""
        if not imports:
            return Left("Triton may be absent here, so there is no place for the import")
        if "#" in self.source.between(self.source.start(node), self.source.end(node)):
            return Left("a comment stands inside the name")
        local, line = self._imported.get(name, ("", node.lineno))
        if line < node.lineno:
            return Fix([self.replacing(node, local + suffix)])
        local = self.free_name(name, f"tc_{name}")
        needs = [Need(LANGUAGE, name if local == name else f"{name} as {local}", each) for each in imports]
        return Fix([self.replacing(node, local + suffix)], needs)

    def free_name(self, first: str, second: str) -> str:
        """Return one that means nothing yet, here or in Python. A star import may bring the most obvious."""
        if self._exports_all():
            first = second = "_" + second.lstrip("_")
        numbered = (f"{second}{number}" for number in itertools.count(2))
        choices = itertools.chain([first] * (not self._scopes.bindings("*")), [second], numbered)
        return next(name for name in choices if name not in self._scopes.names and not hasattr(builtins, name))

    def without(self, items: Sequence[Located], unwanted: Sequence[Located]) -> list[Edit]:
        """Take items out of a list with commas. Comments between them stay, and a line that is left empty goes."""
        lines, tokens, edits = self.source.lines, self._tokens, []
        spans = [tokens.span(item) for item in items]
        last_kept = max((index for index, item in enumerate(items) if item not in unwanted), default=None)
        for index in map(items.index, unwanted):
            start, end = spans[index]
            before, after = lines[start.line - 1][: start.column - 1], lines[end.line - 1][end.column - 1 :]
            comma = tokens.comma_after(end)
            if last_kept is not None and last_kept < index:
                # Without brackets no comma may be left at the end, and the last item ends the statement.
                kept_end = spans[last_kept][1]
                is_continued = kept_end.line == spans[-1][1].line or lines[kept_end.line - 1].endswith("\\")
                if is_continued and tokens.comments.isdisjoint(range(kept_end.line, spans[-1][1].line)):
                    edits.append(Edit(spans[index - 1][1], end, ""))
                    continue
            if not before.strip() and re.fullmatch(r"\s*,?\s*", after):
                edits.append(Edit(Place(start.line, 1), Place(end.line + 1, 1), ""))
            else:
                rest = re.match(r"[ \t]*,[ \t]*", after)
                edits.append(Edit(start, Place(end.line, end.column + (rest.end() if rest else 0)), ""))
            if comma is not None and not after.lstrip(" \t").startswith(","):
                edits.append(Edit(comma, Place(comma.line, comma.column + 1), ""))
        return edits

    def before(self, statement: ast.stmt, text: str) -> Edit:
        """Put a statement above another, and above the comments and decorators of that."""
        line = self._tokens.first_line([*getattr(statement, "decorator_list", ()), statement][0])
        indent = self.source.lines[statement.lineno - 1][: statement.col_offset]
        gap = "\n" if indent else "\n\n"
        return Edit(Place(line, 1), Place(line, 1), f"{indent}{text}\n{gap}")

    def all_edits(self, fixes: Sequence[Fix]) -> list[Edit]:
        edits = {edit for fix in fixes for edit in fix.edits}
        edits.update(self._imports({need for fix in fixes for need in fix.needs}))
        ordered: list[Edit] = []
        # An insertion comes first, then a removal, and then what that removal makes needless.
        for edit in sorted(edits, key=lambda edit: (edit.start, edit.start != edit.end, edit.text, edit.end)):
            last = ordered[-1] if ordered else edit
            if last is not edit and not last.text and edit.start < last.end:
                ordered[-1] = Edit(last.start, max(last.end, edit.end), "")
                continue
            if last is not edit and last.start == edit.start and last.text[-2:] == edit.text[-2:] == "\n\n":
                # New statements in one place stand together, with one gap below.
                ordered[-1] = Edit(last.start, last.end, last.text.rstrip("\n") + "\n")
            ordered.append(edit)
        return ordered

    def _imports(self, needs: Iterable[Need]) -> list[Edit]:
        """A name that the top of the file imports is not imported again further down."""
        clauses: dict[tuple[Import, str], set[str]] = {}
        at_top = set()
        for need in sorted(needs, key=lambda need: self.source.start(need.after)):
            if (need.module, need.clause) not in at_top:
                clauses.setdefault((need.after, need.module), set()).add(need.clause)
            if self._scopes.links[need.after].parent is self.source.tree:
                at_top.add((need.module, need.clause))
        return [
            self._after(statement, f"from {module} import {', '.join(sorted(names))}")
            for (statement, module), names in clauses.items()
        ]

    def _after(self, statement: Import, text: str) -> Edit:
        start, end = self.source.start(statement), self.source.end(statement)
        indent, line = self.source.lines[start.line - 1][: start.column - 1], self.source.lines[end.line - 1]
        if indent.strip() or line[end.column - 1 :].lstrip().startswith((";", "\\")):  # it shares its line
            return Edit(end, end, f"; {text}")
        end = Place(end.line, len(line) + 1)
        return Edit(end, end, f"\n{indent}{text}")

    @functools.cached_property
    def _tokens(self) -> Tokens:
        return Tokens(self.source)

    @functools.cached_property
    def _imported(self) -> dict[str, tuple[str, int]]:
        """The file's own names for ours, where it binds them just once and for all of itself, and on which line."""
        found = {}
        for statement in self.source.tree.body:
            if isinstance(statement, ast.ImportFrom) and statement.module in (LANGUAGE, "triton.language.extra"):
                for alias in statement.names:
                    if self._scopes.times_bound(local := alias.asname or alias.name) == 1:
                        found[alias.name] = local, statement.lineno
        return found


def applied(source: Source, content: bytes, edits: Sequence[Edit]) -> bytes:
    """A file's bytes after the edits, in its own encoding and line endings. ValueError if that is not safe."""
    encoding = tokenize.detect_encoding(io.BytesIO(content.replace(b"\r", b"\n")).readline)[0]
    text = content.decode(encoding)
    if text.encode(encoding) != content or re.sub(r"\r\n?", "\n", text) != source.text:
        raise ValueError("it has changed since it was read, or would not keep its encoding")
    endings = list(re.finditer(r"\r\n?|\n", text))
    starts = [0, *(ending.end() for ending in endings), len(text)]
    pieces, position = [], 0
    for edit in edits:
        start, end = (starts[place.line - 1] + place.column - 1 for place in (edit.start, edit.end))
        if start < position:
            raise ValueError("two fixes overlap")
        newline = endings[min(edit.start.line, len(endings)) - 1][0] if endings else "\n"
        pieces += [text[position:start], edit.text.replace("\n", newline)]
        position = end
    changed = "".join([*pieces, text[position:]])
    try:
        sources.parse(changed)
    except SyntaxError as error:
        raise ValueError(f"the result would not parse ({error.msg})") from error
    return changed.encode(encoding)
