"""Triton links its C modules against NVIDIA's driver library, which an image that is being built does not have."""

from __future__ import annotations

import os
import shutil
import subprocess
import tempfile


def stand_in_libcuda(folder: str) -> dict[str, str]:
    """Build an empty library of that name in `folder`, and return the variable that leads Triton to it.

    Return none if the user has named a library, or if it cannot be built. `warm` then says why linking has failed.
    """
    compiler = os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")
    if os.environ.get("TRITON_LIBCUDA_PATH") or compiler is None:
        return {}
    with tempfile.NamedTemporaryFile("w", suffix=".c") as source:
        # Every module calls this, so the linker records that it needs the library.
        print("int cuGetErrorString(void) { return 0; }", file=source, flush=True)
        library = os.path.join(folder, "libcuda.so.1")
        command = [compiler, "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", source.name, "-o", library]
        if subprocess.run(command, capture_output=True).returncode:
            return {}
    os.symlink(library, os.path.join(folder, "libcuda.so"))
    return {"TRITON_LIBCUDA_PATH": folder}
