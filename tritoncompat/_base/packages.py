"""What the installed distributions say about themselves. Nothing here imports them."""

from __future__ import annotations

from importlib import metadata
from pathlib import Path


def triton_owners(path: str | None, *, quick: bool = False) -> list[metadata.Distribution]:
    """Return the distributions that claim the `triton/` folder at `path`. Forks have other names, such as fbtriton.

    `quick` reads only those with "triton" in their name.
    """
    if path is None:
        return []
    pattern = "*triton*.dist-info" if quick else "*.dist-info"
    beside = [metadata.PathDistribution(folder) for folder in sorted(Path(path).parent.glob(pattern))]
    owners: list[metadata.Distribution] = [found for found in beside if _lists_triton(found)]
    # An editable install keeps its metadata away from its files.
    return owners or [found for found in metadata.distributions(name="triton") if _is_editable(found)][:1]


def torch() -> metadata.Distribution | None:
    return next(iter(metadata.distributions(name="torch")), None)


def has_installed(distribution: metadata.Distribution, path: Path) -> bool:
    """Say whether a distribution's record lists this file, or one in this folder."""
    site = Path(str(distribution.locate_file("")))
    if not path.is_relative_to(site):
        return False
    name = path.relative_to(site).as_posix()
    record = "\n" + (distribution.read_text("RECORD") or "")
    return f"\n{name}," in record or f"\n{name}/" in record


def _lists_triton(distribution: metadata.Distribution) -> bool:
    if (top_level := distribution.read_text("top_level.txt")) is not None and "triton" not in top_level.split():
        return False
    return "\ntriton/__init__.py," in "\n" + (distribution.read_text("RECORD") or "")


def _is_editable(distribution: metadata.Distribution) -> bool:
    return '"editable": true' in (distribution.read_text("direct_url.json") or "")
