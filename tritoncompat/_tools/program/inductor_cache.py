"""Where Inductor keeps its cache, found without importing torch."""

from __future__ import annotations

import getpass
import os
import re
import tempfile
from pathlib import Path


def folder() -> Path:
    """Return what `torch._inductor`'s `cache_dir` would, and do not make the folder."""
    if (chosen := os.environ.get("TORCHINDUCTOR_CACHE_DIR")) is not None:
        return Path(chosen).absolute()
    try:
        user = getpass.getuser()
    except (KeyError, ImportError, OSError):
        user = f"uid_{os.getuid()}" if hasattr(os, "getuid") else "unknown_user"
    return Path(tempfile.gettempdir(), "torchinductor_" + re.sub(r'[\\/:*?"<>|]', "_", user))
