"""Check that Triton is installed, complete and not shadowed, and that torch goes with it."""

from __future__ import annotations

import csv
import importlib.util
import os
import sys
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from importlib import metadata
from importlib.machinery import PathFinder
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from tritoncompat._base import packages
from tritoncompat._base.processes.child import Child, Outcome
from tritoncompat._tools.doctor import broken_import
from tritoncompat._tools.doctor.checks import UNKNOWN, Check, pip
from tritoncompat._tools.layout import counted
from tritoncompat._triton import install, knobs
from tritoncompat._triton.targets import Target

_WINDOWS_PORT = "triton-windows"


@dataclass(frozen=True)
class Damage:
    """Says which of Triton's installed files are lost, and how to get them back."""

    problem: str
    cure: str


class Installation:
    """The Triton that Python finds, the distributions that own its folder, and the release that torch pins."""

    def __init__(self) -> None:
        self.found = install.locate()
        self.owners = packages.triton_owners(self.found.path) if self.found.path else _owners_of_missing_folder()
        self.pin = _torch_pin()
        usual = _WINDOWS_PORT if sys.platform == "win32" else "triton"
        self.name: str = self.owners[0].metadata["Name"] if self.owners else usual

    def child(self, unset: Collection[str] = (), **variables: str) -> Child:
        """Return a process that imports this Triton, with some variables unset and others set."""
        kept = {name: value for name, value in knobs.child_environment().items() if name not in unset}
        return Child(kept | variables, {"triton": str(self.found.path)})

    def ask(self, job: str, gpu: Target | None, *args: object, unset: Collection[str] = ()) -> Outcome:
        """Have a new child do one job of the probes' worker. Nothing is cached."""
        target = None if gpu is None else [gpu.backend, gpu.arch, gpu.warp_size]
        with self.child(unset) as child:
            return child.call("tritoncompat._shim.probes.worker:run", job, {}, target, *args)

    def upgrade(self) -> str:
        """Return the cure for a Triton that is too old."""
        if self.pin is not None:
            return f"Upgrade torch, which pins {self.pin}."
        return pip("install", "--upgrade", self.name)

    def damage(self) -> Damage | None:
        """Look for installed files that are missing or cut short, as after a second owner was uninstalled."""
        if len(self.owners) != 1:
            return None
        (owner,) = self.owners
        lost = list(_lost_files(owner))
        if not lost:
            return None
        return Damage(
            f"{self.name} {owner.version} has {counted(len(lost), 'file')} missing or cut short, such as {lost[0]}.",
            pip("install", "--force-reinstall", "--no-deps", f"{self.name}=={owner.version}"),
        )

    def triton(self) -> Check:
        """Check that Triton imports."""
        check = self._import()
        if check.level == "fault" and (damage := self.damage()):
            return Check("triton", "fault", f"{damage.problem} {check.message}", damage.cure)
        return check

    def _import(self) -> Check:
        found = self.found
        if found.state == "missing":
            message = "Triton does not import." if self.owners else "Triton is not installed."
            return Check("triton", "fault", message, pip("install", self.pin or self.name))
        if found.state == "stand-in" and not self.owners:
            cure = (
                f"Rename or remove {found.path}." if found.path else "Import Triton before the library that does this."
            )
            return Check("shadow", "fault", f"In place of Triton, {found.problem}.", cure)
        # Never from the cache: what breaks an import may lie outside Triton's folder.
        with self.child(PYTHONFAULTHANDLER="1") as child:  # so that a crash shows its place too
            outcome = child.call("tritoncompat._shim.probes.worker:run", "build", {}, None)
        if outcome.kind != "returned":
            return self._failed_import(outcome)
        if found.state == "stand-in":
            return Check("triton", "fault", f"Triton is not whole: {found.problem}.", self._single_owner())
        if problem := outcome.value["problem"]:
            return Check("triton", "fault", f"At {found.path}, {problem}.", self.upgrade())
        return Check("triton", "ok", f"Triton {outcome.value['version']} imports from {found.path}")

    def _failed_import(self, outcome: Outcome) -> Check:
        message = f"The Triton at {self.found.path} does not import: {outcome.problem}"
        if "No module named 'setuptools'" in outcome.problem:
            return Check("triton", "fault", message, pip("install", "setuptools"))
        if len(self.owners) > 1:
            return Check("triton", "fault", message, self._single_owner())
        if cause := broken_import.cause(outcome, Path(str(self.found.path)), self.owners, self.child):
            return Check("triton", "fault", f"{message.rstrip('.')}. {cause.message}", cause.cure)
        return Check("triton", "fault", message, UNKNOWN)

    def _single_owner(self) -> str:
        """Return the command that leaves one distribution as the owner of `triton/`."""
        names = dict.fromkeys(owner.metadata["Name"] for owner in self.owners)
        wanted = self.pin or ("triton" if "triton" in names else self.name)
        return f"{pip('uninstall', '-y', *names)} && {pip('install', wanted)}"

    def conflicts(self) -> Iterator[Check]:
        """Look for something in the current folder that shadows Triton, and for several owners of its folder."""
        # The `tritoncompat` script does not import from the current folder, as the user's own scripts there will.
        spec = PathFinder.find_spec("triton", [os.getcwd()])
        if spec and spec.origin:
            path = os.path.dirname(spec.origin) if spec.submodule_search_locations else spec.origin
            if path != self.found.path:
                yield Check("shadow", "fault", f"{path} shadows Triton for scripts in this folder.", f"Rename {path}.")
        if len(self.owners) > 1:
            names = " and ".join(sorted(f"{owner.metadata['Name']} {owner.version}" for owner in self.owners))
            yield Check("owners", "fault", f"{names} all own triton/, so its files are mixed.", self._single_owner())

    def torch(self, *, triton_imports: bool) -> Iterator[Check]:
        torch = packages.torch()
        pin = self.pin
        if torch is None:
            yield Check("torch", "ok", "torch is not installed.")
        elif pin is None or not self.owners:
            if triton_imports:
                yield self._inductor(torch.version)
        elif any(_satisfies(owner, pin) for owner in self.owners):
            yield Check("torch", "ok", f"torch {torch.version} has the {pin} that it pins.")
        else:
            have = f"{self.name} {self.owners[0].version}"
            message = (
                f"torch {torch.version} pins {pin}, but {have} is installed. torch.compile may fail deep in Inductor."
            )
            is_same_package = canonicalize_name(self.name) == canonicalize_name(pin.name)
            yield Check("torch", "fault", message, pip("install", pin) if is_same_package else self._single_owner())

    def _inductor(self, version: str) -> Check:
        """Without a pin to compare with, try what Inductor takes from Triton."""
        if importlib.util.find_spec("torch") is None:
            return Check("torch", "remark", f"torch {version} has metadata and no package.")
        with self.child() as child:
            outcome = child.call("tritoncompat._tools.doctor.in_child.inductor:triton_problem")
        if outcome.kind != "returned":
            return Check("torch", "remark", f"Whether torch {version} takes this Triton is unknown: {outcome.problem}")
        if outcome.value:
            cure = (
                f"Install the Triton that PyPI's torch {version.partition('+')[0]} pins, or a torch made for this one."
            )
            return Check("torch", "fault", f"Inductor of torch {version} cannot use this Triton: {outcome.value}", cure)
        return Check("torch", "ok", f"Inductor of torch {version} imports what it needs from this Triton.")


def _owners_of_missing_folder() -> list[metadata.Distribution]:
    """Return the distributions that say that they have installed `triton/`, although there is no such folder."""
    if "triton" in sys.modules:
        return []
    for folder in filter(os.path.isdir, sys.path):
        if owners := packages.triton_owners(os.path.join(folder, "triton"), quick=True):
            return owners
    return []


def _lost_files(owner: metadata.Distribution) -> Iterator[str]:
    """Yield the files of `triton/` that are missing, or shorter than the distribution's record says."""
    for row in csv.reader((owner.read_text("RECORD") or "").splitlines()):
        if len(row) != 3:
            continue
        name, _digest, size = row
        if not name.startswith("triton/") or name.endswith(".pyc"):
            continue
        path = str(owner.locate_file(name))
        if not os.path.exists(path) or (size.isdecimal() and os.path.getsize(path) < int(size)):
            yield name


def _satisfies(owner: metadata.Distribution, pin: Requirement) -> bool:
    name = canonicalize_name(owner.metadata["Name"])
    if name == _WINDOWS_PORT:  # it adds a number of its own to the release that it ports
        return pin.specifier.contains(Version(owner.version).base_version)
    return name == canonicalize_name(pin.name) and pin.specifier.contains(owner.version, prereleases=True)


def _torch_pin() -> Requirement | None:
    """Return the Triton that torch requires on this platform, if any."""
    torch = packages.torch()
    if torch is None:
        return None
    for text in torch.requires or ():
        try:
            pin = Requirement(text)
        except InvalidRequirement:
            continue
        if "triton" in pin.name.lower() and (pin.marker is None or pin.marker.evaluate({"extra": ""})):
            pin.marker = None
            return pin
    return None
