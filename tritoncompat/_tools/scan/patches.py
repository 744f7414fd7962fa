"""A file's change as a unified diff that `patch -p0` and `git apply -p0` take."""

from __future__ import annotations

import difflib
import io
import os
import re
from pathlib import Path


def unified(path: str, old: bytes, new: bytes) -> bytes:
    """Return the patch that turns a file's old bytes into its new ones."""
    name = _header(path)
    # To those tools only "\n" ends a line.
    lines = difflib.diff_bytes(
        difflib.unified_diff, io.BytesIO(old).readlines(), io.BytesIO(new).readlines(), name, name
    )
    return b"".join(line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n" for line in lines)


def _header(path: str) -> bytes:
    """Spell a path for a patch's header. Both tools refuse an absolute path, and one through a symbolic link."""
    real = Path(path).resolve()
    here = Path.cwd().resolve()
    name = os.fsencode(real.relative_to(here).as_posix() if real.is_relative_to(here) else path)
    if re.search(rb'[\x00-\x1f"\\]|^ | $', name):
        return b'"%s"' % re.sub(rb'[\x00-\x1f"\\]', lambda found: b"\\%03o" % ord(found[0]), name)
    # Without a tab after it, a name ends at its first space.
    return name + b"\t" if b" " in name else name
