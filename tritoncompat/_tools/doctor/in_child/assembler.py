"""Which ptxas the loaded Triton runs. This runs in a child."""

from __future__ import annotations

import inspect

from triton.backends import backends

from tritoncompat._triton.rebinding import parameters


def ptxas_for(arch: int) -> str:
    """Return its path. From 3.3 a release may have two, and choose by the GPU."""
    # Up to 3.3 the backend's module cannot be imported by name.
    names = inspect.unwrap(backends["nvidia"].compiler.add_stages).__globals__
    if "get_ptxas" not in names:
        return str(names["_path_to_binary"]("ptxas")[0])
    tool = names["get_ptxas"](*[arch] * len(parameters(names["get_ptxas"])))
    return str(tool[0] if isinstance(tool, tuple) else tool.path)
