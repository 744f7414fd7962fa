"""Install a snapshot of Triton's main branch into the running environment, as `triton`: REQUIREMENT.

The snapshots are the wheels of tokenspeed-triton, a fork that follows main under another package name.
"""

import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

FORK = "tokenspeed_triton"
# The compiled library has the fork's name built in, and imports its Python side by that.
FORWARDER = f'''"""Forwards each import of `{FORK}.*` to `triton.*`."""

import importlib
import importlib.abc
import importlib.util
import sys


class Forwarder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(self, name, path, target=None):
        return importlib.util.spec_from_loader(name, self, is_package=True) if name.startswith("{FORK}.") else None

    def exec_module(self, module):
        sys.modules[module.__name__] = importlib.import_module(module.__name__.replace("{FORK}", "triton", 1))


__path__ = []
sys.meta_path.insert(0, Forwarder())
'''


def rename(folder: Path) -> None:
    (folder / FORK).rename(folder / "triton")
    package_name = re.compile(rf"\b{FORK}\b(?!-)".encode())  # not the distribution's, which has its version after it
    for file in folder.rglob("*"):
        if file.suffix in (".py", ".pyi", ".txt", ".c") or file.name == "RECORD":
            file.write_bytes(package_name.sub(b"triton", file.read_bytes()))
    (folder / f"{FORK}.py").write_text(FORWARDER)


site, requirement = Path(sysconfig.get_path("purelib")), sys.argv[1]
if not (site / f"{FORK}.py").exists():
    with tempfile.TemporaryDirectory(dir=site) as name:
        pip = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-compile", "--target", name]
        subprocess.run([*pip, requirement], check=True)
        rename(Path(name))
        for item in sorted(Path(name).iterdir(), key=lambda item: item.name == f"{FORK}.py"):
            if item.name != "bin":
                shutil.move(item, site)
