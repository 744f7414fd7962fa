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
from tritoncompat._tools.scan.uses import Function, Import

LANGUAGE = "tritoncompat.language"
_BUILTINS = frozenset(dir(builtins))


@dataclass(frozen=True, order=True)
class Edit:
    """`text` takes the place of what lies from `start` up to `end`."""

    start: Place
    end: Place
    text: str


@dataclass(frozen=True)
class NeededImport:
    """An import that a fix needs: `clause`, which is "name" or "name as alias", from `module`, after another import."""

    module: str
    clause: str
    after: Import


@dataclass(frozen=True)
class Fix:
    """The edits and imports that fix one finding. `copied` names a global of which kernels then read a copy."""

    edits: Sequence[Edit]
    needs: Sequence[NeededImport] = ()
    copied: str = ""


@dataclass(frozen=True)
class NoFix:
    """A fix that is not made, since it cannot be shown to keep the program's meaning."""

    reason: str


class Editor:
    """Makes the edits for one file. If it `exports_all` its names, those that are added start with an underscore."""

    def __init__(self, source: Source, scopes: Scopes, exports_all: Callable[[], bool]) -> None:
        self.source = source
        self._scopes = scopes
        self._exports_all = exports_all

    def replacing(self, node: Located, text: str) -> Edit:
        return Edit(self.source.start(node), self.source.end(node), text)

    def by_text(self, node: Located, text: str) -> Fix | NoFix:
        """Put another spelling, which needs no import, in the place of a dotted name."""
        if "#" in self.source.between(self.source.start(node), self.source.end(node)):
            return NoFix("a comment stands inside the name")
        return Fix([self.replacing(node, text)])

    def by_import(
        self, node: Located, module: str, name: str, imports: Sequence[Import], suffix: str = ""
    ) -> Fix | NoFix:
        """Put a member of `module` in the place of a dotted name. It is imported after each of `imports`."""
        if not imports:
            return NoFix("Triton may be absent here, so there is no place for the import")
        known = self._imported.get((module, name))
        if known is not None and known.lineno < node.lineno:
            return self.by_text(node, (known.asname or known.name) + suffix)
        local = self.free_name(name, f"tc_{name}")
        fix = self.by_text(node, local + suffix)
        if isinstance(fix, NoFix):
            return fix
        clause = name if local == name else f"{name} as {local}"
        return Fix(fix.edits, [NeededImport(module, clause, statement) for statement in imports])

    def free_name(self, preferred: str, fallback: str) -> str:
        """Return a name that means nothing yet, in this file or in Python."""
        if self._exports_all():
            fallback = "_" + fallback.lstrip("_")
            choices = [fallback]
        elif self._scopes.bindings("*"):
            choices = [fallback]  # a star import may bring the obvious name
        else:
            choices = [preferred, fallback]
        numbered = (f"{fallback}{number}" for number in itertools.count(2))
        taken = self._scopes.names
        return next(name for name in itertools.chain(choices, numbered) if name not in taken and name not in _BUILTINS)

    def without_argument(self, call: ast.Call, keyword: ast.keyword) -> list[Edit]:
        """Take a keyword argument out of a call."""
        arguments: list[Located] = [*call.args, *call.keywords]
        return self.without(sorted(arguments, key=self.source.start), [keyword])

    def without(self, items: Sequence[Located], unwanted: Sequence[Located]) -> list[Edit]:
        """Take items out of a list with commas. Comments between them stay, and a line that is left empty goes."""
        spans = [self._tokens.span(item) for item in items]
        last_kept = max((index for index, item in enumerate(items) if item not in unwanted), default=None)
        edits = []
        for index in map(items.index, unwanted):
            start, end = spans[index]
            if last_kept is not None and last_kept < index and self._are_adjacent(spans[last_kept][1], spans[-1][1]):
                # An item at the end goes with the comma before it, since a list without brackets may not end in one.
                edits.append(Edit(spans[index - 1][1], end, ""))
            else:
                edits += self._without_item_and_comma(start, end)
        return edits

    def _are_adjacent(self, first: Place, last: Place) -> bool:
        """Say whether two places are on one line, or on lines that a backslash joins, with no comment between."""
        is_continued = first.line == last.line or self.source.lines[first.line - 1].endswith("\\")
        return is_continued and self._tokens.comments.isdisjoint(range(first.line, last.line))

    def _without_item_and_comma(self, start: Place, end: Place) -> list[Edit]:
        before = self.source.lines[start.line - 1][: start.column - 1]
        after = self.source.lines[end.line - 1][end.column - 1 :]
        if not before.strip() and re.fullmatch(r"\s*,?\s*", after):
            edits = [Edit(Place(start.line, 1), Place(end.line + 1, 1), "")]
        else:
            separator = re.match(r"[ \t]*,[ \t]*", after)
            edits = [Edit(start, Place(end.line, end.column + (separator.end() if separator else 0)), "")]
        comma = self._tokens.comma_after(end)
        if comma is not None and not after.lstrip(" \t").startswith(","):  # it stands on a later line
            edits.append(Edit(comma, Place(comma.line, comma.column + 1), ""))
        return edits

    def before(self, statement: ast.stmt, text: str) -> Edit:
        """Put a statement above another, and above the comments and decorators of that."""
        decorators = statement.decorator_list if isinstance(statement, Function | ast.ClassDef) else []
        line = self._tokens.first_line(decorators[0] if decorators else statement)
        indent = self.source.lines[statement.lineno - 1][: statement.col_offset]
        gap = "\n" if indent else "\n\n"
        return Edit(Place(line, 1), Place(line, 1), f"{indent}{text}\n{gap}")

    def all_edits(self, fixes: Sequence[Fix]) -> list[Edit]:
        """Merge the edits and the imports of a file's fixes, and put them in the order of the text."""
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

    def _imports(self, needs: Iterable[NeededImport]) -> list[Edit]:
        """Return the edits that add imports. What the top of the file gets is not imported again further down."""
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
        """Return the edit that puts a statement right after an import."""
        start = self.source.start(statement)
        end = self.source.end(statement)
        indent = self.source.lines[start.line - 1][: start.column - 1]
        line = self.source.lines[end.line - 1]
        if indent.strip() or line[end.column - 1 :].lstrip().startswith((";", "\\")):  # it shares its line
            return Edit(end, end, f"; {text}")
        end = Place(end.line, len(line) + 1)
        return Edit(end, end, f"\n{indent}{text}")

    @functools.cached_property
    def _tokens(self) -> Tokens:
        return Tokens(self.source)

    @functools.cached_property
    def _imported(self) -> dict[tuple[str, str], ast.alias]:
        """The file's top-level `from` imports, by module and name, where nothing else binds the same variable."""
        found = {}
        for statement in self.source.tree.body:
            if not isinstance(statement, ast.ImportFrom) or statement.level or statement.module is None:
                continue
            # Our `libdevice` is the one in `triton.language.extra`.
            module = LANGUAGE if statement.module == "triton.language.extra" else statement.module
            if not module.startswith("triton"):
                continue
            for alias in statement.names:
                if self._scopes.times_bound(alias.asname or alias.name) == 1:
                    found[module, alias.name] = alias
        return found


def applied(source: Source, content: bytes, edits: Sequence[Edit]) -> bytes:
    """Return a file's bytes after the edits, in its own encoding and line endings, or raise ValueError."""
    encoding = tokenize.detect_encoding(io.BytesIO(content.replace(b"\r", b"\n")).readline)[0]
    text = content.decode(encoding)
    if text.encode(encoding) != content or re.sub(r"\r\n?", "\n", text) != source.text:
        raise ValueError("it has changed since it was read, or would not keep its encoding")
    endings = list(re.finditer(r"\r\n?|\n", text))
    starts = [0, *(ending.end() for ending in endings), len(text)]
    pieces = []
    position = 0
    for edit in edits:
        start = starts[edit.start.line - 1] + edit.start.column - 1
        end = starts[edit.end.line - 1] + edit.end.column - 1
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
