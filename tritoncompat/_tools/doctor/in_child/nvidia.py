"""Ask the loaded Triton where it finds NVIDIA's tools and driver. This runs in a child."""

from __future__ import annotations

import inspect
from typing import TypedDict

from triton.backends import backends

from tritoncompat._base.messages import summary
from tritoncompat._triton.rebinding import parameters


class LibcudaSearch(TypedDict):
    """Why Triton's search for libcuda fails, or "", and whether that is because it cannot start a program."""

    error: str
    lacks_program: bool


def ptxas_for(arch: int) -> str:
    """Return the path of the ptxas that Triton runs for a GPU. From 3.3 a release may have two."""
    # Up to 3.3 the backend's modules cannot be imported by name, so they are reached through a function's globals.
    names = inspect.unwrap(backends["nvidia"].compiler.add_stages).__globals__
    if "get_ptxas" not in names:
        path, _version = names["_path_to_binary"]("ptxas")
        return str(path)
    get_ptxas = names["get_ptxas"]
    tool = get_ptxas(arch) if parameters(get_ptxas) else get_ptxas()
    return str(tool[0] if isinstance(tool, tuple) else tool.path)


def search_for_libcuda() -> LibcudaSearch:
    """Run the search by which Triton finds the library that it links its launcher with."""
    search = inspect.unwrap(backends["nvidia"].driver.__init__).__globals__["libcuda_dirs"]
    try:
        search()
    except Exception as error:
        return {"error": summary(error), "lacks_program": isinstance(error, FileNotFoundError)}
    return {"error": "", "lacks_program": False}
