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
    module = sys.modules.get(name)
    if module is None and name == _importable("__main__"):
        return sys.modules["__main__"]
    return module


def find(name: str) -> object:
    """Return the object called `module:name`, or raise `Stale`. No property or `__getattr__` is run."""
    module, _, path = name.partition(":")
    value: object = find_module(module)
    for attribute in path.split("."):
        members = getattr(value, "__dict__", {})
        if attribute not in members:
            raise Stale(f"there is no {name}")
        value = _unwrapped(members[attribute])
    return value


def of_class(kind: type) -> str:
    """Return the name by which `find` gets a class, or raise `Unlistable`."""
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
    # Most kernels have a name in their own module. Searching all modules is slow.
    for modules in ([home], list(sys.modules)):
        found = []
        for module in modules:
            for name, value in _kernels_of(module):
                chain = _chain(value)
                position = next((index for index, layer in enumerate(chain) if layer is kernel), None)
                if position is None:
                    continue
                skipped = position
                while skipped and _has_set_its_keywords(chain[skipped - 1], kwargs):
                    skipped -= 1
                # The best name skips the fewest decorators, and then comes through the most.
                found.append((skipped, -position, name + ".fn" * skipped))
        if found:
            _, _, best = min(found)
            return best
    raise Unlistable("the kernel has no name at the top of a module")


def _has_set_its_keywords(layer: object, kwargs: Arguments) -> bool:
    return kernels.is_heuristics(layer) and all(name in kwargs for name in vars(layer)["values"])


def _kernels_of(module_name: str) -> Iterator[tuple[str, object]]:
    """Yield the name and the value of a module's kernels, and of those of its classes."""
    module = sys.modules.get(module_name)
    prefix = _importable(module_name)
    # Throughout, `isinstance` would load a lazy object.
    if not prefix or not issubclass(type(module), ModuleType):
        return
    for name, value in list(vars(module).items()):
        if kernels.is_kernel(value):
            yield f"{prefix}:{name}", value
        elif issubclass(type(value), type) and vars(value).get("__module__") == module_name:
            for member_name, member in list(vars(value).items()):
                if kernels.is_kernel(_unwrapped(member)):
                    yield f"{prefix}:{name}.{member_name}", _unwrapped(member)


def _chain(kernel: object) -> list[object]:
    """Return a kernel's decorators, a library's own too, from the outside in, and then its jitted function."""
    inner = getattr(kernel, "__dict__", {}).get("fn")
    return [kernel, *_chain(inner)] if kernels.is_kernel(inner) else [kernel]


def _unwrapped(member: object) -> object:
    return member.__func__ if type(member) is staticmethod else member


def _importable(module_name: str) -> str:
    """Return the name that would import a module. That is "" for a main module with no file, such as a notebook's."""
    if module_name not in ("__main__", "__mp_main__"):
        return module_name
    main = vars(sys.modules[module_name])
    script = os.path.basename(main.get("__file__") or "")
    script_name = script.removesuffix(".py") if script.endswith(".py") else ""
    name: str = getattr(main.get("__spec__"), "name", script_name)  # `python -m` gives it a spec
    return "" if name == "__main__" else name
