"""Which other package, file or variable keeps Triton from importing."""

from __future__ import annotations

import importlib.util
import os
import re
import sys
import sysconfig
from collections.abc import Callable, Collection, Iterator, Sequence
from importlib import metadata
from pathlib import Path

from tritoncompat._base import packages
from tritoncompat._base.processes.child import PACKAGE, Child, Outcome
from tritoncompat._tools.doctor.checks import fewest, pip, unsetting
from tritoncompat._triton import knobs

Cause = tuple[str, str]
"""A sentence, and the cure."""

_FRAME = re.compile(r'^\s*File "(.+)", line \d+', re.MULTILINE)
_MODULE = re.compile(r"(?:module|from) '([\w.]+)'")


def cause(
    failure: Outcome, triton: Path, owners: Sequence[metadata.Distribution], child: Callable[[Collection[str]], Child]
) -> Cause | None:
    """`child(names)` gives one that lacks those variables. Trials come first, since they prove what they name."""
    own = {owner.metadata["Name"] for owner in owners} or {"triton"}
    others = [each for each in metadata.distributions() if each.metadata["Name"] not in own]

    def imports(hidden: Collection[str], unset: Collection[str]) -> bool:
        with child(unset) as new:
            return (
                new.call("tritoncompat._tools.doctor.in_child.plugins:import_without", list(hidden)).kind == "returned"
            )

    plugins = {each.metadata["Name"]: each for each in others if _entry_points(each)}
    if names := fewest(list(plugins), lambda hidden: imports(hidden, ())):
        listed = " and ".join(f"{_title(plugins[name])} ({_entry_points(plugins[name])})" for name in names)
        return f"It imports without the entry points of {listed}.", pip("uninstall", "-y", *names)
    if names := fewest(list(knobs.variables()), lambda unset: imports((), unset)):
        return f"It imports without {' and '.join(names)}.", unsetting(" and ".join(names))
    for file in dict.fromkeys(_files_in(failure, triton)):
        if found := _blame(file, triton, owners, others):
            return found
    return None


def _entry_points(distribution: metadata.Distribution) -> str:
    found = [each for each in distribution.entry_points if each.group.partition(".")[0] == "triton"]
    return ", ".join(f"{each.group}: {each.name} = {each.value}" for each in found)


def _files_in(failure: Outcome, triton: Path) -> Iterator[Path]:
    """Yield the files that a failure points at, the nearest to its cause first."""
    for module in _MODULE.findall(failure.problem):
        top = module.partition(".")[0]
        if top not in ("triton", "__main__") and (spec := importlib.util.find_spec(top)) and spec.has_location:
            yield Path(str(spec.origin))
    frames = _FRAME.findall(failure.output)
    # Python lists the innermost frame last, and its handler of crashes first.
    yield from map(Path, frames if failure.kind == "crashed" else reversed(frames))
    # Up to 3.3, Triton loads each folder in `backends`, also one that has no code.
    yield from (folder for folder in triton.glob("backends/*") if f"{folder}{os.sep}" in failure.problem)


def _blame(
    file: Path, triton: Path, owners: Sequence[metadata.Distribution], others: Sequence[metadata.Distribution]
) -> Cause | None:
    if not file.is_absolute() or file.is_relative_to(PACKAGE) or _is_pythons(file):
        return None
    is_inside = file.is_relative_to(triton)
    for other in others:
        if packages.has_installed(other, file):
            name = other.metadata["Name"]
            if is_inside:
                cure = f"Uninstall {name}, and then reinstall Triton."
                return f"The error arises in {file}, which {_title(other)} has put into Triton's folder.", cure
            if (module := file.parent.name if file.stem == "__init__" else file.stem) in sys.stdlib_module_names:
                return f"{_title(other)} takes the place of Python's own {module}.", pip("uninstall", "-y", name)
            return f"The error arises in {_title(other)}, at {file}.", f"Upgrade, reinstall or uninstall {name}."
    if not is_inside:
        return f"The error arises in {file}, which is no part of Triton.", f"Mend, rename or remove {file}."
    is_listed = any(packages.has_installed(owner, triton / "__init__.py") for owner in owners)
    if is_listed and not any(packages.has_installed(owner, file) for owner in owners):
        backend = next((each for each in file.parents if each.parent == triton / "backends"), file)
        stray = file if any(packages.has_installed(owner, backend) for owner in owners) else backend
        return f"The error arises in {stray}, which no installed package owns.", f"Remove {stray}."
    return None


def _is_pythons(file: Path) -> bool:
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(file.parts)
    return not is_installed and file.is_relative_to(sysconfig.get_path("stdlib"))


def _title(distribution: metadata.Distribution) -> str:
    return f"{distribution.metadata['Name']} {distribution.version}"
