"""What the catalogue of polyfills says about this Triton: the rewrites for `--fix`, and what `run` fills in.

The catalogue's entries import Triton, so a child process reads them and hands back plain tables.
"""

from __future__ import annotations

import functools
import inspect
import pkgutil
import warnings
from collections.abc import Iterator, Sequence
from typing import TypedDict

from tritoncompat._base.processes.child import Child
from tritoncompat._triton import cache, install, knobs
from tritoncompat.errors import UnsupportedError


class NewName(TypedDict):
    """A dotted name that exists here and means what an old one meant, with the keywords that it takes."""

    name: str
    keywords: list[str]


class _Tables(TypedDict):
    renames: dict[str, NewName]
    """By the old dotted name."""
    keywords: dict[str, str | None]
    """By "function(keyword)": the keyword's new name, or None if it can be left out."""
    supplied: list[str]
    """The names, keywords and forms that `run` fills in on this Triton."""


class Polyfills:
    """The catalogue's answers. It is read at the first question, so a scan that finds nothing never reads it."""

    def new_name(self, dotted: str) -> NewName | None:
        """Return the name that can take the place of one that is missing or broken."""
        return self._tables["renames"].get(dotted)

    def can_drop(self, function: str, keyword: str) -> bool:
        """Say whether a call gives the same result without a keyword."""
        return self._tables["keywords"].get(f"{function}({keyword})", keyword) is None

    def new_keyword(self, function: str, keyword: str) -> str | None:
        """Return the other name of a keyword, if it has one."""
        return self._tables["keywords"].get(f"{function}({keyword})")

    def supplies_name(self, dotted: str) -> bool:
        """Say whether `run` fills in a dotted name, or a module that holds it."""
        parts = dotted.split(".")
        if self.new_name(".".join(parts[:-1])) and not self.new_name(dotted):
            return False  # the module has moved, and has no such member in its new place
        return any(".".join(parts[:length]) in self._supplied for length in range(1, len(parts) + 1))

    def supplies_keyword(self, function: str, keyword: str) -> bool:
        """Say whether a function takes a keyword under `run`."""
        return f"{function}({keyword})" in self._supplied

    def supplies_form(self, form: str) -> bool:
        """Say whether one of the forms in `_shim/probes/forms.py` works under `run`."""
        return f"form:{form}" in self._supplied

    @functools.cached_property
    def _supplied(self) -> frozenset[str]:
        return frozenset(self._tables["supplied"])

    @functools.cached_property
    def _tables(self) -> _Tables:
        key = cache.key(cache.build_key(), "polyfills for scan")
        tables: _Tables | None = cache.get(key)
        if tables is None:
            tables = _ask_a_child()
            cache.put(key, tables)
        return tables


def _ask_a_child() -> _Tables:
    with Child(knobs.child_environment(), {"triton": str(install.locate().path)}) as child:
        outcome = child.call(f"{__name__}:read_catalogue")
    if outcome.kind != "returned":
        problem = f"the polyfills do not load on this Triton ({outcome.problem})"
        raise UnsupportedError(f"Cannot scan: {problem}. `tritoncompat doctor` may give the cure.")
    tables: _Tables = outcome.value
    return tables


def read_catalogue() -> _Tables:
    """In the child: turn the catalogue into tables."""
    from tritoncompat._install.polyfills import catalogue
    from tritoncompat._install.polyfills.entry import DropKeyword, Rename, RenameKeyword

    warnings.simplefilter("ignore")  # PYTHONWARNINGS=error must not turn a deprecation into a failed scan
    tables: _Tables = {"renames": {}, "keywords": {}, "supplied": []}
    for entry in catalogue.entries():
        by_pattern: dict[str, NewName] = {}
        by_name: dict[str, NewName] = {}
        for rewrite in entry.rewrites:
            if isinstance(rewrite, Rename):
                table = by_pattern if rewrite.old.endswith(".*") else by_name
                table.update(_renames(rewrite.old, rewrite.new))
            elif isinstance(rewrite, DropKeyword):
                tables["keywords"][f"{rewrite.function}({rewrite.keyword})"] = None
            elif isinstance(rewrite, RenameKeyword):
                tables["keywords"][f"{rewrite.function}({rewrite.old})"] = rewrite.new
        # A rename of one name wins over a pattern that covers it.
        tables["renames"] = by_pattern | tables["renames"] | by_name
        if entry.supplies and entry.is_needed():
            tables["supplied"] += _spelt_out(entry.supplies, [*by_pattern, *by_name])
    return tables


def _spelt_out(supplies: Sequence[str], renamed: Sequence[str]) -> Iterator[str]:
    """Yield the names that an entry supplies. A pattern would also claim misspelt ones, so it covers only `renamed`."""
    for name in supplies:
        if name.endswith(".*"):
            yield from (old for old in renamed if old.startswith(name[:-1]))
        else:
            yield name


def _renames(old: str, new: str) -> Iterator[tuple[str, NewName]]:
    """Yield each old name that a rename covers, if its new name exists on this Triton."""
    try:
        value = pkgutil.resolve_name(new.removesuffix(".*"))
    except (ImportError, AttributeError):
        return
    if not old.endswith(".*"):
        yield old, {"name": new, "keywords": _keywords(value)}
        return
    for member in dir(value):
        function = getattr(value, member)
        if not member.startswith("_") and callable(function):
            yield old[:-1] + member, {"name": new[:-1] + member, "keywords": _keywords(function)}


def _keywords(value: object) -> list[str]:
    """Return the named parameters of a function, also of one that is jitted or a builtin of Triton's."""
    function = getattr(value, "__wrapped__", None) or getattr(value, "fn", value)
    if not callable(function):
        return []
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):  # it is written in C++
        return []
    return [each.name for each in parameters if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)]
