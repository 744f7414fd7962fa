"""Real virtual environments to break. Packages of the running one are linked into them, which is quick."""

import importlib.util
import shutil
import sysconfig
import venv
from importlib import metadata
from pathlib import Path

from tests.support import build, processes


class Environment:
    """At first it has only what the command line needs."""

    def __init__(self, folder):
        self.folder = Path(folder)
        venv.create(self.folder / "venv", symlinks=True)
        self.python = self.folder / "venv/bin/python"
        self.site = Path(sysconfig.get_path("purelib", "posix_prefix", {"base": self.folder / "venv"}))
        self.link("packaging", "rich")

    def link(self, *names):
        for name in names:
            (self.site / name).symlink_to(importlib.util.find_spec(name).submodule_search_locations[0])
        return self

    def with_triton(self):
        """A copy of the running Triton, with its big files linked."""
        source = Path(importlib.util.find_spec("triton").submodule_search_locations[0])

        def copy(original, target):
            small = original.endswith((".py", ".pyc"))
            return shutil.copy2(original, target) if small else Path(target).symlink_to(original)

        shutil.copytree(source, self.site / "triton", copy_function=copy)
        (info,) = source.parent.glob(f"{build.DISTRIBUTION.replace('-', '_')}-*.dist-info")
        shutil.copytree(info, self.site / info.name)
        return self if build.since(3, 4) else self.link("setuptools", "_distutils_hack")

    def with_torch(self):
        """Everything that lies beside the running torch, after this environment's own packages."""
        (self.site / "torch.pth").write_text(str(metadata.distribution("torch").locate_file("")))
        return self

    def with_package(self, *requirements):
        done = processes.run("-m", "pip", "install", "--no-deps", "--no-compile", "--target", self.site, *requirements)
        assert done.returncode == 0, done.stderr
        return self

    def with_metadata(self, name, version, requires=(), files=()):
        info = self.site / f"{name.replace('-', '_')}-{version}.dist-info"
        info.mkdir()
        lines = [
            "Metadata-Version: 2.1",
            f"Name: {name}",
            f"Version: {version}",
            *(f"Requires-Dist: {r}" for r in requires),
        ]
        (info / "METADATA").write_text("\n".join(lines))
        files = [*files, f"{info.name}/METADATA", f"{info.name}/RECORD"]
        (info / "RECORD").write_text("".join(f"{file},,\n" for file in files))
        return self

    def append(self, file, text):
        with open(self.site / file, "a") as stream:
            stream.write(text)

    def _options(self, env=None, cwd=None):
        return {"python": self.python, "cwd": cwd or self.folder, "env": {"PYTHONPATH": processes.ROOT, **(env or {})}}

    def command(self, *args, **options):
        return processes.command(*args, **self._options(**options))

    def script(self, source, **options):
        return processes.script(self.folder, source, **self._options(**options))
