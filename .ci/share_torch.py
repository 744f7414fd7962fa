"""Give the running tox environment one torch that all of them share, and that brings no Triton of its own.

The shared folder comes after the environment's own packages, so the environment's Triton and numpy win.
"""

import fcntl
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

TORCH = "torch==2.13.0"
PACKAGES = "site-packages"  # under any other name, Hypothesis takes torch for our own code and parses all of it
# Hundreds of test processes import torch, and each would spend a tenth of its time looking for garbage in it.
FEWER_COLLECTIONS = "import gc; gc.set_threshold(20_000)"

shared = Path(sys.argv[1], f".{TORCH.replace('==', '-')}-{sys.implementation.cache_tag}").resolve()
with open(f"{shared}.lock", "w") as lock:
    fcntl.flock(lock, fcntl.LOCK_EX)
    if not (shared / PACKAGES).exists():
        partial = Path(f"{shared}.partial")
        shutil.rmtree(partial, ignore_errors=True)
        subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--target", partial, TORCH], check=True)
        for pinned in partial.glob("triton*"):
            shutil.rmtree(pinned)
        shared.mkdir(exist_ok=True)
        partial.rename(shared / PACKAGES)
Path(sysconfig.get_path("purelib"), "shared_torch.pth").write_text(f"{shared / PACKAGES}\n{FEWER_COLLECTIONS}\n")
