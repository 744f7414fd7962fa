"""What the rules are given, and what they give back."""

from __future__ import annotations

import ast
import functools
from dataclasses import dataclass

from tritoncompat._tools.scan.constants import Global
from tritoncompat._tools.scan.edits import Editor, Fix, NoFix
from tritoncompat._tools.scan.output import Kind
from tritoncompat._tools.scan.scopes import Scopes
from tritoncompat._tools.scan.sources import Located, Source
from tritoncompat._tools.scan.uses import FileUses, Function


@dataclass(frozen=True)
class File:
    """One scanned file: its text, what was found in it, and the means to edit it."""

    source: Source
    globals: dict[str, Global]
    found: FileUses
    scopes: Scopes
    editor: Editor

    @functools.cached_property
    def jitted(self) -> set[Function]:
        return {kernel.node for kernel in self.found.kernels}

    @staticmethod
    def assigns_none(statement: ast.stmt) -> bool:
        """Say whether this only marks a missing package, as `except ImportError: tl = None` does."""
        if not isinstance(statement, ast.Assign | ast.AnnAssign):
            return False
        return isinstance(statement.value, ast.Constant) and statement.value.value is None


@dataclass(frozen=True)
class Problem:
    """One finding, as a rule reports it.

    `replacement` completes the advice "Use ...". A comment on the line of `call` silences the finding too.
    """

    node: Located
    kind: Kind
    cause: str
    replacement: str | None = None
    fix: Fix | NoFix | None = None
    call: Located | None = None
    run_cures: bool = False
