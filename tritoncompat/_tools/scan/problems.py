"""What the rules are given, and what they give back."""

from __future__ import annotations

import ast
import functools
from dataclasses import dataclass
from typing import Literal

from tritoncompat._tools.scan.constants import Global
from tritoncompat._tools.scan.edits import Editor, Fix, Left
from tritoncompat._tools.scan.scopes import Scopes
from tritoncompat._tools.scan.sources import Located, Source
from tritoncompat._tools.scan.uses import Found, Function


@dataclass(frozen=True)
class File:
    source: Source
    globals: dict[str, Global]
    found: Found
    scopes: Scopes
    editor: Editor

    @functools.cached_property
    def jitted(self) -> set[Function]:
        return {kernel.node for kernel in self.found.kernels}

    @staticmethod
    def assigns_none(statement: ast.stmt) -> bool:
        """Say whether this only marks a missing package, as `except ImportError: tl = None` does."""
        is_assignment = isinstance(statement, ast.Assign | ast.AnnAssign)
        return is_assignment and getattr(getattr(statement, "value", None), "value", ...) is None


@dataclass(frozen=True)
class Problem:
    """`replacement` completes the advice "Use ...". A comment on the line of `call` silences it too."""

    node: Located
    kind: Literal["missing", "keyword", "broken", "language", "key", "vendor"]
    cause: str
    replacement: str | None = None
    fix: Fix | Left | None = None
    call: Located | None = None
