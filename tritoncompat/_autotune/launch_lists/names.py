"""Name an object so that another process can find it, as "module:attribute". Finding one imports and calls nothing."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from types import ModuleType

from tritoncompat._triton import kernels
from tritoncompat._triton.protocols import Arguments, Kernel


class Unlistable(ValueError):
    """A launch cannot be written to a launch list."""


class Stale(ValueError):
    """An entry of a launch list does not match today's code."""


def find_module(name: str) -> ModuleType | None:
    """Return a module that has been imported. The main script goes by the name that would import it."""
    return sys.modules.get(name) or (sys.modules["__main__"] if name == _importable("__main__") else None)


def find(name: str) -> object:
    module, _, path = name.partition(":")
    value: object = find_module(module)
    for attribute in path.split("."):
        members = getattr(value, "__dict__", {})
        if attribute not in members:
            raise Stale(f"there is no {name}")
        value = _unwrapped(members[attribute])
    return value


def of_class(kind: type) -> str:
    name = f"{_importable(kind.__module__)}:{kind.__qualname__}"
    try:
        if find(name) is kind:
            return name
    except Stale:
        pass
    raise Unlistable(f"the class {kind.__qualname__} has no name at the top of a module")


def of_kernel(kernel: Kernel, kwargs: Arguments) -> str:
    """Name the outermost decorator that this launch has come through, by the keywords that heuristics have set.

    Where the program has gone around a decorator, ".fn" leads past it.
    """
    home = kernels.python_function(kernel).__module__
    for modules in ([home], list(sys.modules)):
        found = []
        for name, value in (pair for module in modules for pair in _kernels_of(module)):
            chain = _chain(value)
            start = next((index for index, layer in enumerate(chain) if layer is kernel), None)
            if start is None:
                continue
            position = start
            while start and _has_had_its_say(chain[start - 1], kwargs):
                start -= 1
            found.append((start, -position, name + ".fn" * start))
        if found:
            return min(found)[-1]
    raise Unlistable("the kernel has no name at the top of a module")


def _has_had_its_say(layer: object, kwargs: Arguments) -> bool:
    return kernels.is_heuristics(layer) and all(name in kwargs for name in vars(layer)["values"])


def _kernels_of(module_name: str) -> Iterator[tuple[str, object]]:
    """Yield a module's kernels, and those of its classes."""
    module, prefix = sys.modules.get(module_name), _importable(module_name)
    for name, value in list(vars(module).items()) if prefix and issubclass(type(module), ModuleType) else ():
        if kernels.is_kernel(value):
            yield f"{prefix}:{name}", value
        elif issubclass(type(value), type) and vars(value).get("__module__") == module_name:
            members = [(inner, _unwrapped(member)) for inner, member in vars(value).items()]
            yield from ((f"{prefix}:{name}.{inner}", member) for inner, member in members if kernels.is_kernel(member))


def _chain(kernel: object) -> list[object]:
    inner = getattr(kernel, "__dict__", {}).get("fn")
    return [kernel, *_chain(inner)] if kernels.is_kernel(inner) else [kernel]


def _unwrapped(member: object) -> object:
    return member.__func__ if type(member) is staticmethod else member


def _importable(module_name: str) -> str:
    """Return "" for a main module that nothing would import, such as a notebook's."""
    if module_name not in ("__main__", "__mp_main__"):
        return module_name
    main = vars(sys.modules[module_name])
    script = os.path.basename(main.get("__file__") or "")
    name: str = getattr(main.get("__spec__"), "name", script.removesuffix(".py") if script.endswith(".py") else "")
    return "" if name == "__main__" else name
