"""`--exclude`: the files and folders that a scan passes over, by patterns that work as ruff's do."""

from __future__ import annotations

import fnmatch
import glob
import os
from collections.abc import Sequence

from tritoncompat.errors import InputError


class Exclusions:
    """A pattern matches the name of a file or folder anywhere, or its path from the current folder."""

    def __init__(self, options: Sequence[str] = ()) -> None:
        patterns = [pattern for option in options for pattern in option.split(",")]
        if "" in patterns:
            raise InputError("--exclude has an empty pattern. Give a name, a path or a glob, or leave the option out.")
        self._names = [pattern.rstrip("/") for pattern in patterns]
        here = glob.escape(os.getcwd()) if patterns else ""
        self._paths = [os.path.normpath(os.path.join(here, pattern)) for pattern in patterns]
        # `**` also stands for no folder at all.
        self._paths += [pattern.replace("/**/", "/") for pattern in self._paths if "/**/" in pattern]

    def match(self, path: str) -> bool:
        """Say whether a file or folder is to be passed over."""
        if any(fnmatch.fnmatch(os.path.basename(path), pattern) for pattern in self._names):
            return True
        return any(fnmatch.fnmatch(os.path.abspath(path), pattern) for pattern in self._paths)
