"""Make a folder with packages from conda-forge, unless it is there: FOLDER PACKAGE..."""

import shutil
import subprocess
import sys
from pathlib import Path

MANUAL = "https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html"


def create(folder: str, packages: list[str]) -> None:
    if Path(folder, "bin").exists():
        return
    if shutil.which("micromamba") is None:
        sys.exit(f"This environment needs micromamba on PATH, for {' '.join(packages)}. To install it, see {MANUAL}")
    subprocess.run(["micromamba", "create", "-q", "-y", "-p", folder, "-c", "conda-forge", *packages], check=True)


if __name__ == "__main__":
    create(sys.argv[1], sys.argv[2:])
