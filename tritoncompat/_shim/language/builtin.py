"""Functions that kernels call, which run as Triton builtins and still count in the kernel's cache key."""

from __future__ import annotations

import ast
import functools
import hashlib
import inspect
import sys
from collections.abc import Callable
from importlib import resources
from typing import Any

import triton.language as tl
from triton.runtime.jit import JITFunction

from tritoncompat._triton.rebinding import parameters, rebind

# The keyword by which the compiler hands a builtin its state: `_builder` up to 3.3, then `_semantic`.
STATE = "_semantic" if "_semantic" in parameters(tl.load) else "_builder"
State = dict[str, Any]


def builtin(function: Callable[..., Any]) -> Any:
    """Mark a function that takes the compiler's state as `**state`. In the interpreter that is empty."""
    # From 3.5 the state is passed only to a signature that names it.
    signature = inspect.signature(function)
    *named, _ = signature.parameters.values()
    signature = signature.replace(
        parameters=[*named, inspect.Parameter(STATE, inspect.Parameter.KEYWORD_ONLY, default=None)]
    )
    vars(function).update(__triton_builtin__=True, __signature__=signature, signature=signature)
    return function


def plain(value: Any) -> Any:
    return value.value if isinstance(value, tl.constexpr) else value


@functools.cache
def source_digest() -> str:
    """A digest of the code that kernel functions run. It goes by content, so that machines can share a cache."""
    package = resources.files("tritoncompat")  # which may lie in an archive
    folder = sorted((package / "_shim" / "language").iterdir(), key=lambda file: file.name)
    files = [package / "language" / "__init__.py", *(file for file in folder if file.name.endswith(".py"))]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def in_kernels(function: Callable[..., Any]) -> Any:
    """Make a function of `tritoncompat.language`. Inductor's generated code imports it from there."""
    function.__module__ = "tritoncompat.language"
    return KernelFunction(function, source_digest())


def _placeholder() -> None:
    pass


class KernelFunction(JITFunction, tl.constexpr):  # type: ignore[misc]
    """A builtin with two more faces.

    No release hashes a builtin, so an upgrade of this library would reuse stale kernels. Nor will a jitted wrapper do:
    up to 3.2 it cannot take a list of tensors. So to Triton's hashing this is a jitted helper whose key is `digest`,
    and to its code generator a constexpr, which is unwrapped to the builtin before any call.
    """

    def __init__(self, function: Callable[..., Any], digest: str) -> None:
        self._home, self._digest = function.__module__, digest
        placeholder = rebind(_placeholder, {})
        placeholder.__name__ = placeholder.__qualname__ = self.__name__ = function.__name__
        JITFunction.__init__(self, placeholder)
        # torch 2.16 binds the kernel's name for a helper to this one, which must not hide another, such as `range`.
        placeholder.__name__ = f"tritoncompat_{function.__name__}"
        self.value = self.__wrapped__ = builtin(function)
        self.__doc__ = function.__doc__
        self.__module__ = f"_{self._home}"  # 3.0 and 3.1 hash no helper whose module starts with "triton"

    @property
    def cache_key(self) -> str:
        return self._digest

    @property
    def src(self) -> str:
        """What Inductor copies, under a `@triton.jit`, into the module that it generates and into its own cache key."""
        # It assumes that a helper goes by its own name, so take the kernel's name for it from its loop.
        alias = sys._getframe(1).f_locals.get("symbol_name", self.__name__)
        imports = "".join(f"from {self._home} import {self.__name__} as {name}\n" for name in (alias, self.fn.__name__))
        return f"def {alias}():\n    pass  # {self._digest}\n{imports}"

    @src.setter
    def src(self, text: str) -> None:
        pass

    def parse(self) -> ast.Module:
        return ast.parse(f"def {self.__name__}(): pass")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.value(*args, **kwargs)  # the interpreter calls it as Python

    def __eq__(self, other: object) -> bool:
        return self is other

    def __ne__(self, other: object) -> bool:
        return self is not other

    def __hash__(self) -> int:
        return id(self)

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        return f"{self._home}.{self.__name__}@{self._digest[:12]}"
