"""The version of the Triton that would be imported. It is for callers: nothing in this library goes by it."""

from __future__ import annotations

import ast
import functools
import re
import sys
from pathlib import Path

from packaging.version import InvalidVersion, Version

from tritoncompat._shim.tracing import constant
from tritoncompat._triton import install
from tritoncompat.errors import UnsupportedError


@constant
def triton_version() -> Version | None:
    """Return the version that `import triton` would report, or None with no Triton.

    Use it for a bug that no probe sees. It comes from the package itself, since a fork's distribution has another
    name, and a local build may hide the installed one.
    """
    if install.is_absent():
        return None
    text = None if "triton" in sys.modules else _assigned_in(str(install.locate().path))
    if text is None:
        if "triton" not in sys.modules:
            install.load()
        text = str(getattr(sys.modules["triton"], "__version__", ""))
    return _parsed(text)


@functools.cache
def _assigned_in(folder: str) -> str | None:
    """Return the package's `__version__`, if its source shows that without being run."""
    try:
        source = Path(folder, "__init__.py").read_text(encoding="utf-8")
        statements = ast.parse(source).body
    except (OSError, SyntaxError, ValueError):
        return None  # the import says what is wrong
    if source.count("__version__") == 1:
        for statement in statements:
            match statement:
                case ast.Assign(targets=[ast.Name(id="__version__")], value=ast.Constant(value=str(text))):
                    return text
    return None


@functools.cache
def _parsed(text: str) -> Version:
    try:
        return Version(text)
    except InvalidVersion:
        # A vendor's suffix, as in "3.2.0-rocm6.4", becomes the local part.
        if not (match := re.fullmatch(r"(\d+(?:\.\d+)+)(.*)", text.strip())):
            raise UnsupportedError(
                f"The Triton at {install.locate().path} gives {text!r} as its version. Run `tritoncompat doctor`."
            ) from None
        local = ".".join(re.findall(r"[A-Za-z0-9]+", match[2]))
        return Version(f"{match[1]}+{local}" if local else match[1])
