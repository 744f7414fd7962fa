"""Check that Triton's cache, Inductor's and ours can be written, and hold nothing that would make a launch fail."""

from __future__ import annotations

import itertools
import json
import os
import re
import shlex
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from tritoncompat._tools.doctor.checks import Check
from tritoncompat._tools.layout import counted
from tritoncompat._tools.program import inductor_cache
from tritoncompat._triton import cache, knobs

_SECONDS_FOR_A_CACHE = 10.0
_MOST_NAMED = 5
_BINARIES = (".cubin", ".hsaco", ".so", ".pyd")


def examine() -> Iterator[Check]:
    of_triton = Path(knobs.cache_directory())
    yield from _kernel_cache("Triton's cache", of_triton, "TRITON_CACHE_DIR", of_triton.glob("*/*"))
    of_inductor = inductor_cache.folder() / "triton"
    if os.path.isdir(of_inductor):
        # Inductor keeps a cache of Triton's for each device. One of them may be the cache that was examined above.
        files = itertools.chain(of_inductor.glob("*/*"), of_inductor.glob("*/*/*"))
        unseen = (file for file in files if file.parent.parent != of_triton)
        yield from _kernel_cache("Inductor's Triton cache", of_inductor, "TORCHINDUCTOR_CACHE_DIR", unseen)
    yield _writing(Path(cache.directory()), "TRITONCOMPAT_CACHE_DIR")


def _kernel_cache(title: str, folder: Path, variable: str, files: Iterable[Path]) -> Iterator[Check]:
    yield _writing(folder, variable)
    if not os.path.isdir(folder):
        return
    if hasattr(os, "ST_NOEXEC") and os.statvfs(folder).f_flag & os.ST_NOEXEC:
        message = f"The cache {folder} is on a noexec mount, so Triton cannot load the launchers that it builds there."
        yield Check("cache", "fault", message, f"Set {variable} to a folder on another mount.")
    yield from _contents(title, folder, files)


def _writing(folder: Path, variable: str) -> Check:
    try:
        os.makedirs(folder, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
            file.write(bytes(4096))
    except OSError as error:
        cure = f"Set {variable} to a writable folder."
        return Check("cache", "fault", f"The cache {folder} cannot be written: {error.strerror}.", cure)
    return Check("cache", "ok", f"{folder} is writable.")


def _contents(title: str, folder: Path, files: Iterable[Path]) -> Iterator[Check]:
    damaged = {}
    deadline = time.monotonic() + _SECONDS_FOR_A_CACHE
    for file in files:
        if time.monotonic() > deadline:
            yield Check("cache", "remark", f"{folder} is so large that only part of it was read.")
            break
        # Triton names its folders by a digest. The cure must never remove another.
        if re.fullmatch(r"[\w-]{32,64}", file.parent.name) and (damage := _damage(file)):
            damaged[file] = damage
    if damaged:
        named = [f"{file} {damaged[file]}" for file in sorted(damaged)[:_MOST_NAMED]]
        if len(damaged) > _MOST_NAMED:
            named.append(f"and {len(damaged) - _MOST_NAMED} more")
        cure = shlex.join(["rm", "-r", *sorted({str(file.parent.absolute()) for file in damaged})])
        yield Check("cache", "fault", f"{title} has {counted(len(damaged), 'damaged file')}: {'; '.join(named)}.", cure)


def _damage(file: Path) -> str:
    """Say what is wrong with a file that Triton would load, or return ""."""
    try:
        if file.suffix in (".json", *_BINARIES) and not file.stat().st_size:
            return "is empty"
        if file.suffix == ".json" and not isinstance(json.loads(file.read_text(encoding="utf-8")), dict | list):
            return "holds no JSON object"
    except FileNotFoundError:  # another process has removed it
        return ""
    except OSError as error:
        return f"cannot be read ({error.strerror})"
    except (ValueError, RecursionError) as error:
        return f"is not valid JSON ({error})"
    return ""
