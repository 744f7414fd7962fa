"""Make an environment with conda-forge's CPU build of a torch, and a Triton from PyPI: FOLDER TORCH TRITON."""

import shutil
import subprocess
import sys
from pathlib import Path

folder, torch, triton = sys.argv[1:]
python = Path(folder, "bin", "python")
if not python.exists():
    if shutil.which("micromamba") is None:
        sys.exit("This environment needs micromamba, to install torch from conda-forge. Put it on PATH.")
    packages = ["python=3.11", f"pytorch={torch}.*=cpu_generic*", "pip"]
    subprocess.run(["micromamba", "create", "-q", "-y", "-p", folder, "-c", "conda-forge", *packages], check=True)
packages = [f"triton=={triton}", "setuptools", "pytest>=8", "hypothesis", "fasteners", "packaging", "rich"]
subprocess.run([python, "-m", "pip", "install", "-q", "--no-compile", *packages], check=True)
