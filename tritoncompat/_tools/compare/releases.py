"""Find or install the Triton that a `--triton` names. The user's environment is never changed."""

from __future__ import annotations

import contextlib
import importlib.util
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import urllib.parse
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib import metadata
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from tritoncompat._base.processes.child import Child
from tritoncompat._tools.program import children
from tritoncompat._triton import cache, install
from tritoncompat.errors import InputError

_FORMS = (
    "Give a version such as 3.9.0, a requirement such as fbtriton==3.7.4, or a folder that holds a `triton` package."
)
_BY_HAND = (
    "With no index, run `pip install --no-deps --target DIR {}` on a machine that has one, copy DIR here, and pass "
    "--triton DIR."
)


@dataclass(frozen=True)
class Release:
    """A Triton, whose `package` is imported once the folders of `path` come first on Python's."""

    label: str
    package: str
    path: Sequence[str] = ()

    @property
    def environment(self) -> dict[str, str]:
        folders = [*self.path, os.environ.get("PYTHONPATH")]
        path = os.pathsep.join(filter(None, folders))
        return {**os.environ, "PYTHONPATH": path, children.FIRST_ON_PATH: os.pathsep.join(self.path)}

    def reads(self, variable: str) -> bool:
        """Say whether any code of this release names an environment variable."""
        with Child(self.environment, {"triton": self.package}, first_on_path=self.path) as child:
            outcome = child.call("tritoncompat._triton.names:unread", [variable])
        return outcome.kind == "returned" and not outcome.value

    def confirm(self, imported: str | None) -> None:
        """Raise unless a process that was given this release has found it."""
        if imported is None or os.path.realpath(imported) != os.path.realpath(self.package):
            raise InputError(
                f"Python finds the Triton at {imported} in place of {self.label}. Take that one out of the current "
                "folder or the script's, or run the command from another."
            )


def parse(text: str) -> Path | Requirement:
    """Return a package's folder, or a requirement. That starts with a name, so no installer takes it for a flag."""
    for package in (Path(text, "triton"), Path(text)):
        if text and os.path.isfile(package / "__init__.py") and any(package.glob("_C/libtriton*")):
            return package.absolute()
    with contextlib.suppress(InvalidVersion):
        return Requirement(f"triton=={Version(text)}")
    if os.path.isdir(text):
        raise InputError(f"The folder {text} holds no `triton` package that is built. {_FORMS}")
    with contextlib.suppress(InvalidRequirement):
        # Any other name is more likely a misspelt folder, and must not be fetched.
        if "triton" in (requirement := Requirement(text)).name.lower():
            return requirement
    raise InputError(f"--triton {text!r} names no Triton. {_FORMS}")


def provide(wanted: Sequence[Path | Requirement], scratch: str) -> list[Release]:
    """Return the releases, with the installed one first if only one is wanted. `scratch` outlasts their use."""
    found = [_installed()] if len(wanted) == 1 else []
    for each in wanted:
        folder = Path(tempfile.mkdtemp(prefix="release-", dir=scratch))
        release = _linked(each, folder) if isinstance(each, Path) else _required(each, folder)
        # A release may be compared with itself, and each needs a label of its own.
        same = sum(other.label.partition(" #")[0] == release.label for other in found)
        found.append(replace(release, label=f"{release.label} #{same + 1}") if same else release)
    return found


def _installed() -> Release:
    triton = install.locate()
    if triton.problem or triton.path is None:
        raise InputError(f"With one --triton the baseline is the installed one, but {triton.problem}. Name two.")
    return Release(_label(Path(triton.path)), triton.path)


def _linked(package: Path, folder: Path) -> Release:
    """Link Triton alone into `folder`, since it may lie in a whole environment. Its metadata has its entry points."""
    (folder / "triton").symlink_to(package)
    for info in package.parent.glob("*triton*.*-info"):
        (folder / info.name).symlink_to(info)
    return _in_folder(folder, _label(package))


def _required(requirement: Requirement, scratch: Path) -> Release:
    triton = install.locate()
    if not triton.problem and _satisfies(_owner(Path(str(triton.path))), requirement):
        return _installed()
    if requirement.url:  # what lies there may change
        _install(requirement, scratch)
        _confirm_installed(_owner(scratch / "triton"), requirement)
    folder = scratch if requirement.url else _cached(requirement, "triton")
    if not (folder / "triton" / "__init__.py").is_file():
        raise InputError(f"{requirement.name} has no `triton` package. {_FORMS}")
    return _in_folder(folder, _label(folder / "triton"))


def _in_folder(folder: Path, label: str) -> Release:
    path = [str(folder)]
    # Early releases import setuptools without declaring it.
    builder = folder / "triton" / "runtime" / "build.py"
    needs_setuptools = builder.is_file() and b"import setuptools" in builder.read_bytes()
    if needs_setuptools and importlib.util.find_spec("setuptools") is None:
        path.append(str(_cached(Requirement("setuptools"), "setuptools", takes_any=True)))
    return Release(label, str(folder / "triton"), path)


def _cached(requirement: Requirement, package: str, *, takes_any: bool = False) -> Path:
    """Return the folder in our cache that has a distribution, which is installed there first if need be.

    Only the installer knows which version is the newest, so it is asked unless one is pinned or the caller `takes_any`.
    """
    root = Path(cache.directory(), "releases", f"{sys.implementation.cache_tag}-{sysconfig.get_platform()}")
    name = canonicalize_name(requirement.name)
    for folder in sorted(root.glob(f"{name}-[0-9]*")):
        if takes_any or _satisfies(_owner(folder / package), requirement):
            return folder
    try:
        root.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=root) as partial:
            fresh = Path(partial, "site")
            _install(requirement, fresh)
            if (owner := _owner(fresh / package)) is None:
                raise InputError(f"{requirement} gives no `{package}` package here. {_FORMS}")
            _confirm_installed(owner, requirement)
            folder = root / f"{name}-{owner.version}"
            if not folder.exists():
                fresh.rename(folder)
    except OSError as error:
        raise InputError(f"Cannot install into {root}: {error.strerror}. Set TRITONCOMPAT_CACHE_DIR.") from error
    return folder


def _install(requirement: Requirement, folder: Path) -> None:
    """Run pip or uv, which reads its own settings, such as the index, and shows its progress on standard error."""
    wanted = f"{requirement.name}{requirement.specifier}"  # without a URL, which may hold a password
    by_hand = _BY_HAND.format(f"'{wanted}'")
    if importlib.util.find_spec("pip") is not None:
        command = [sys.executable, "-m", "pip", "install", "--disable-pip-version-check", "--no-user"]
    elif uv := shutil.which("uv") or shutil.which("uv", path=os.path.dirname(sys.executable)):
        command = [uv, "pip", "install", "--python", sys.executable]
    else:
        raise InputError(f"There is neither pip nor uv to install {requirement.name} with. Install one. {by_hand}")
    command += ["--no-deps", "--target", str(folder)]
    if not requirement.url:
        command += ["--only-binary", ":all:"]
    print(f"Installing {wanted} into tritoncompat's cache.", file=sys.stderr, flush=True)
    done = subprocess.run([*command, "--", str(requirement)], stdin=subprocess.DEVNULL, stdout=sys.stderr, check=False)
    if done.returncode:
        raise InputError(f"{wanted} was not installed, for the reason above. {by_hand}")


def _confirm_installed(owner: metadata.Distribution | None, requirement: Requirement) -> None:
    """Raise if the installer's settings have replaced what was asked for, as uv's `override-dependencies` does."""
    if owner is None:
        return
    is_named = canonicalize_name(owner.name) == canonicalize_name(requirement.name)
    if requirement.url:
        source = json.loads(owner.read_text("direct_url.json") or "{}").get("url", "")
        is_met = _last_part(source) == _last_part(requirement.url)
    else:
        is_met = requirement.specifier.contains(owner.version, prereleases=True)
    if not (is_named and is_met):
        raise InputError(
            f"The installer was asked for {requirement}, and gave {owner.name} {owner.version}. One of its settings "
            "replaces the request, such as uv's override-dependencies or UV_OVERRIDE. Run the command outside that "
            "project, or install the release into a folder yourself and pass --triton DIR."
        )


def _last_part(url: str) -> str:
    """Return the name of the file or the repository, which an installer records without a revision or a password."""
    path = urllib.parse.unquote(urllib.parse.urlsplit(url).path)
    if url.startswith("git+") and "@" in path:
        path = path.rpartition("@")[0]
    return os.path.basename(path.rstrip("/")).removesuffix(".git")


def _owner(package: Path) -> metadata.Distribution | None:
    """Return the distribution beside a package that has installed it."""
    for info in sorted(package.parent.glob(f"*{package.name}*.dist-info")):
        distribution = metadata.PathDistribution(info)
        record = (distribution.read_text("RECORD") or "").splitlines()
        if any(line.startswith(f"{package.name}/__init__.py,") for line in record):
            return distribution
    return None


def _satisfies(owner: metadata.Distribution | None, requirement: Requirement) -> bool:
    """Say whether this is the one version that a requirement pins."""
    is_pinned = any(each.operator in ("==", "===") and "*" not in each.version for each in requirement.specifier)
    if owner is None or not is_pinned or canonicalize_name(owner.name) != canonicalize_name(requirement.name):
        return False
    return requirement.specifier.contains(owner.version, prereleases=True)


def _label(package: Path) -> str:
    owner = _owner(package)
    if owner is None:
        return package.parent.name
    return owner.version if owner.name == "triton" else f"{owner.name} {owner.version}"
