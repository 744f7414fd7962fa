"""Make an environment with conda-forge's CPU build of a torch, and a Triton from PyPI: FOLDER TORCH TRITON."""

import subprocess
import sys
from pathlib import Path

import conda

folder, torch, triton = sys.argv[1:]
python = Path(folder, "bin", "python")
conda.create(folder, ["python=3.11", f"pytorch={torch}.*=cpu_generic*", "pip"])
ours = ["packaging", "rich", "safetensors"]
packages = [f"triton=={triton}", "setuptools", "pytest>=8", "hypothesis", *ours]
subprocess.run([python, "-m", "pip", "install", "-q", "--no-compile", *packages], check=True)
