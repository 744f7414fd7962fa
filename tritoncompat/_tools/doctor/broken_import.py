"""Find which other package, file or variable keeps Triton from importing."""

from __future__ import annotations

import importlib.util
import os
import re
import sys
import sysconfig
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from tritoncompat._base import packages
from tritoncompat._base.processes.child import PACKAGE, Child, Outcome
from tritoncompat._tools.doctor.checks import culprits, pip, unsetting
from tritoncompat._triton import knobs

_FRAME = re.compile(r'^\s*File "(.+)", line \d+', re.MULTILINE)
_MODULE = re.compile(r"(?:module|from) '([\w.]+)'")


@dataclass(frozen=True)
class Cause:
    """A sentence that names what breaks the import, and the cure."""

    message: str
    cure: str


def cause(
    failure: Outcome, triton: Path, owners: Sequence[metadata.Distribution], child: Callable[[Collection[str]], Child]
) -> Cause | None:
    """Try the import without each suspect, which proves a cause. Failing that, go by the files in the traceback.

    `child(names)` returns a process in which those variables are unset.
    """
    own = {owner.metadata["Name"] for owner in owners} or {"triton"}
    others = [each for each in metadata.distributions() if each.metadata["Name"] not in own]

    def imports(hidden: Collection[str], unset: Collection[str]) -> bool:
        with child(unset) as process:
            outcome = process.call("tritoncompat._tools.doctor.in_child.plugins:import_without", list(hidden))
        return outcome.kind == "returned"

    plugins = {each.metadata["Name"]: each for each in others if _entry_points(each)}
    if names := culprits(list(plugins), lambda hidden: imports(hidden, ())):
        listed = " and ".join(f"{_title(plugins[name])} ({_entry_points(plugins[name])})" for name in names)
        return Cause(f"It imports without the entry points of {listed}.", pip("uninstall", "-y", *names))
    if names := culprits(list(knobs.variables()), lambda unset: imports((), unset)):
        listed = " and ".join(names)
        return Cause(f"It imports without {listed}.", unsetting(listed))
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
    """Name whoever put a file there. Return None if it is part of Triton, of Python or of this library."""
    if not file.is_absolute() or file.is_relative_to(PACKAGE) or _is_standard_library(file):
        return None
    for other in others:
        if packages.has_installed(other, file):
            return _blame_package(other, file, triton)
    if not file.is_relative_to(triton):
        return Cause(f"The error arises in {file}, which is no part of Triton.", f"Fix, rename or remove {file}.")

    def is_owned(path: Path) -> bool:
        return any(packages.has_installed(owner, path) for owner in owners)

    # Without a list of Triton's own files, a stray one cannot be told from them.
    if not is_owned(triton / "__init__.py") or is_owned(file):
        return None
    backend = next((each for each in file.parents if each.parent == triton / "backends"), file)
    stray = file if is_owned(backend) else backend
    return Cause(f"The error arises in {stray}, which no installed package owns.", f"Remove {stray}.")


def _blame_package(package: metadata.Distribution, file: Path, triton: Path) -> Cause:
    name = package.metadata["Name"]
    if file.is_relative_to(triton):
        message = f"The error arises in {file}, which {_title(package)} has put into Triton's folder."
        return Cause(message, f"Uninstall {name}, and then reinstall Triton.")
    module = file.parent.name if file.stem == "__init__" else file.stem
    if module in sys.stdlib_module_names:
        return Cause(f"{_title(package)} takes the place of Python's own {module}.", pip("uninstall", "-y", name))
    return Cause(f"The error arises in {_title(package)}, at {file}.", f"Upgrade, reinstall or uninstall {name}.")


def _is_standard_library(file: Path) -> bool:
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(file.parts)
    return not is_installed and file.is_relative_to(sysconfig.get_path("stdlib"))


def _title(distribution: metadata.Distribution) -> str:
    return f"{distribution.metadata['Name']} {distribution.version}"
