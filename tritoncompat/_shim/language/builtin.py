"""Functions that kernels call, which run as Triton builtins and still count in the kernel's cache key."""

from __future__ import annotations

import ast
import functools
import hashlib
import inspect
import sys
from collections.abc import Callable, Sequence
from importlib import resources
from types import FrameType
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import triton.language as tl
from triton.runtime.jit import JITFunction

from tritoncompat._base.messages import warn
from tritoncompat._triton.rebinding import parameters, rebind

if TYPE_CHECKING:
    from triton._C.libtriton import ir
    from triton.language.semantic import TritonSemantic

Function = TypeVar("Function", bound=Callable[..., object])

STATE = "_semantic" if "_semantic" in parameters(tl.load) else "_builder"
"""The keyword by which the compiler hands a builtin its state: `_builder` up to 3.3, then `_semantic`."""

Compiler: TypeAlias = "ir.builder | TritonSemantic"
"""The value of the keyword `STATE`, through which a builtin emits IR."""

State: TypeAlias = "dict[str, Compiler]"
"""The keyword `STATE` with its value, to pass on to other builtins. In the interpreter it is empty."""

Number: TypeAlias = "tl.tensor | tl.constexpr | int"
"""A number in a kernel, which is known either when the kernel is compiled or only when it runs."""

Numbers: TypeAlias = "Sequence[Number] | tl.constexpr"
"""A shape, strides or offsets, as a kernel writes them."""


def builtin(function: Function) -> Function:
    """Make a function into a Triton builtin. Its last parameter must be `**state`, which gets the compiler's state."""
    # From 3.5 the state is passed only to a signature that names it.
    signature = inspect.signature(function)
    *named, _ = signature.parameters.values()
    state = inspect.Parameter(STATE, inspect.Parameter.KEYWORD_ONLY, default=None)
    signature = signature.replace(parameters=[*named, state])
    vars(function).update(__triton_builtin__=True, __signature__=signature, signature=signature)
    return function


def plain(value: object) -> Any:
    """Return the value inside a `tl.constexpr`, or any other value as it is."""
    return value.value if isinstance(value, tl.constexpr) else value


@functools.cache
def source_digest() -> str:
    """Return a digest of the code that kernel functions run. It goes by content, so that machines can share a cache."""
    package = resources.files("tritoncompat")  # which may lie in an archive
    folder = sorted((package / "_shim" / "language").iterdir(), key=lambda file: file.name)
    files = [package / "language" / "__init__.py", *(file for file in folder if file.name.endswith(".py"))]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def in_kernels(function: Callable[..., object]) -> KernelFunction:
    """Make a function of `tritoncompat.language`. Inductor's generated code imports it from there."""
    function.__module__ = "tritoncompat.language"
    return KernelFunction(function, source_digest())


def _placeholder() -> None:
    pass


class KernelFunction(JITFunction, tl.constexpr):  # type: ignore[misc]
    """A builtin that also passes for a jitted helper and for a constexpr.

    No release hashes a builtin, so an upgrade of this library would reuse stale kernels. Nor will a jitted wrapper do:
    up to 3.2 it cannot take a list of tensors. So to Triton's hashing this is a jitted helper whose key is `digest`,
    and to its code generator a constexpr, which is unwrapped to the builtin before any call.
    """

    def __init__(self, function: Callable[..., object], digest: str) -> None:
        self._module = function.__module__
        self._digest = digest
        placeholder = rebind(_placeholder, {})
        placeholder.__name__ = placeholder.__qualname__ = self.__name__ = function.__name__
        JITFunction.__init__(self, placeholder)
        # torch 2.16 binds the kernel's name for a helper to this one, which must not hide another, such as `range`.
        placeholder.__name__ = f"tritoncompat_{function.__name__}"
        self.value = self.__wrapped__ = builtin(function)
        self.__doc__ = function.__doc__
        self.__module__ = f"_{self._module}"  # 3.0 and 3.1 hash no helper whose module starts with "triton"

    @property
    def cache_key(self) -> str:
        return self._digest

    @property
    def src(self) -> str:
        """The text that Inductor copies, under a `@triton.jit`, into its generated module and its own cache key.

        The definition is a dummy, and the imports after it bind the real function.
        """
        names = [self.fn.__name__, *self._names_in_kernels(sys._getframe(1))]
        imports = "".join(f"from {self._module} import {self.__name__} as {name}\n" for name in names)
        return f"def {self.fn.__name__}():\n    pass  # {self._digest}\n{imports}"

    @src.setter
    def src(self, text: str) -> None:
        pass

    def _names_in_kernels(self, reader: FrameType) -> list[str]:
        """Return the names by which the kernels that `reader` has in hand call this function.

        Inductor assumes that a helper goes by its own name, and does not say which kernel it is copying.
        """
        names = set()
        for value in reader.f_locals.values():
            if isinstance(value, JITFunction):
                function = value.fn
                names |= {name for name in function.__code__.co_names if function.__globals__.get(name) is self}
        if not names and str(reader.f_globals.get("__name__")).startswith("torch._inductor"):
            warn(
                f"With this torch, a compiled kernel can call tritoncompat.language.{self.__name__} only by that name. "
                "Import it without `as`, and please report this."
            )
        return sorted(names) or [self.__name__]

    def parse(self) -> ast.Module:
        return ast.parse(f"def {self.__name__}(): pass")

    def __call__(self, *args: object, **kwargs: object) -> Any:
        return self.value(*args, **kwargs)  # the interpreter calls it as Python

    # A constexpr would compare and test its value instead.
    def __eq__(self, other: object) -> bool:
        return self is other

    def __ne__(self, other: object) -> bool:
        return self is not other

    def __hash__(self) -> int:
        return id(self)

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        return f"{self._module}.{self.__name__}@{self._digest[:12]}"
