"""Placeholders for Triton's objects where there is no Triton, so that a module of kernels still imports.

They allow what such a module does while it loads. Whatever needs Triton itself raises `UnsupportedError`.
"""

from __future__ import annotations

import builtins
import functools
import inspect
from collections.abc import Callable, Mapping
from typing import NoReturn

from tritoncompat._triton import install
from tritoncompat.errors import UnsupportedError

Function = Callable[..., object]


def _needs_triton(what: str) -> str:
    problem = install.locate().problem or "it was not there when this module was imported"
    return f"{what} needs Triton, but {problem}. Install it, or branch on tritoncompat.optional.HAS_TRITON."


class Name:
    """One of Triton's dotted names. It has every attribute, and serves as an annotation, a default or a key."""

    def __init__(self, path: str) -> None:
        self._path = path

    def __getattr__(self, name: str) -> Name:
        if name.startswith("__"):  # `__version__`, and what Python's own tools look for
            raise AttributeError(_needs_triton(f"{vars(self).get('_path')}.{name}"))
        return vars(self).setdefault(name, Name(f"{self._path}.{name}"))  # type: ignore[no-any-return]

    def __call__(self, *args: object, **kwargs: object) -> object:
        name = self._path.rpartition(".")[2]
        if name in _TYPES:
            return Name(f"{self._path}({', '.join(map(repr, (*args, *kwargs.values())))})")
        if name not in _CALLS:
            raise UnsupportedError(_needs_triton(f"Calling {self._path}"))
        return _CALLS[name](*args, **kwargs)

    def __bool__(self) -> NoReturn:
        raise UnsupportedError(_needs_triton(f"The value of {self._path}"))

    def __or__(self, other: object) -> Name:
        return self

    __ror__ = __or__

    def __instancecheck__(self, value: object) -> bool:
        return False

    def __mro_entries__(self, bases: tuple[object, ...]) -> tuple[type, ...]:
        return (Autotuner,) if self._path.endswith(".Autotuner") else (_Base,)

    def __repr__(self) -> str:
        return self._path


class _Base:
    """What a subclass of any other class of Triton's derives from."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        pass


class Kernel:
    """A decorated function that cannot be launched. `fn` is what the decorator was given, as in Triton."""

    def __init__(self, fn: Function, **attributes: object) -> None:
        functools.update_wrapper(self, fn, updated=())
        self.fn = fn
        self.arg_names = list(getattr(fn, "arg_names", None) or inspect.signature(fn).parameters)
        vars(self).update(attributes)

    def __getitem__(self, grid: object) -> Callable[..., NoReturn]:
        return functools.partial(Kernel.run, self)  # a subclass's `run` would read what only Triton sets

    def run(self, /, *args: object, **kwargs: object) -> NoReturn:
        raise UnsupportedError(_needs_triton(f"Running {vars(self).get('__name__', 'a kernel')}"))

    warmup = __call__ = run
    __iter__ = None  # or Python would iterate through `__getitem__` for ever


class Autotuner(Kernel):
    """Triton's `Autotuner`, which libraries derive their own from. It has no hooks, and has tuned nothing."""

    reset_to_zero = restore_value = ()
    pre_hook = post_hook = early_config_prune = perf_model = None
    user_defined_pre_hook = user_defined_post_hook = False

    def __init__(
        self, fn: Function, arg_names: object, configs: object, key: object, *args: object, **options: object
    ) -> None:
        super().__init__(fn, configs=configs, keys=key, cache={}, base_fn=inspect.unwrap(fn))


class Config:
    """The fields of a `triton.Config`, for code that filters configs while it loads."""

    def __init__(
        self,
        kwargs: Mapping[str, object],
        num_warps: object = 4,
        num_stages: object = 3,
        num_ctas: object = 1,
        maxnreg: object = None,
        pre_hook: object = None,
        **options: object,
    ) -> None:
        self.kwargs = dict(kwargs)
        self.num_warps = num_warps
        self.num_stages = num_stages
        self.num_ctas = num_ctas
        self.maxnreg = maxnreg
        self.pre_hook = pre_hook
        vars(self).update(options)

    def all_kwargs(self) -> dict[str, object]:
        fields = {name: value for name, value in vars(self).items() if name not in ("kwargs", "pre_hook")}
        return self.kwargs | {name: value for name, value in fields.items() if value is not None}


class _Constexpr:
    """A `tl.constexpr`. That of a number or a string also derives from its type, so that it computes."""

    value: object


_CONSTEXPRS = {kind: type("constexpr", (_Constexpr, kind), {}) for kind in (int, float, str, tuple)}


def _constexpr(value: object) -> _Constexpr:
    value = value.value if isinstance(value, _Constexpr) else value
    made = _Constexpr()
    for kind, wrapper in _CONSTEXPRS.items():
        if isinstance(value, kind):
            made = wrapper(value)
    made.value = value
    return made


def _jit(fn: Function | None = None, **options: object) -> object:
    return Kernel if fn is None else Kernel(fn)


def _autotune(configs: object, key: object, *args: object, **options: object) -> Callable[[Function], Kernel]:
    return lambda fn: Autotuner(fn, None, configs, key)


def _heuristics(values: Mapping[str, Function]) -> Callable[[Function], Kernel]:
    return lambda fn: Kernel(fn, values=values)


def _unchanged(definition: object) -> object:
    return definition


def _cdiv(x: int, y: int) -> int:
    return (x + y - 1) // y


def _next_power_of_2(n: int) -> int:
    return 1 << (n - 1).bit_length() if n > 0 else 0


# By the last part of the name, since libraries reach each of these by several paths.
_TYPES = ("dtype", "pointer_type", "block_type")
_CALLS: dict[str, Function] = {
    **dict.fromkeys(("jit", "extern", "builtin"), _jit),
    **dict.fromkeys(("constexpr_function", "aggregate", "_aggregate"), _unchanged),
    "autotune": _autotune,
    "Autotuner": Autotuner,
    "heuristics": _heuristics,
    "Config": Config,
    "constexpr": _constexpr,
    "cdiv": _cdiv,
    "next_power_of_2": _next_power_of_2,
    "set_allocator": lambda allocator: None,
}

triton = Name("triton")


def host_range(function: Function) -> Function:
    """Make `tritoncompat.language.range` what it is outside kernels: Python's, with the hints left out."""

    @functools.wraps(function)
    def without_hints(*args: object, **kwargs: object) -> range:
        given = inspect.signature(function).bind(*args, **kwargs).arguments
        return builtins.range(*(given[name] for name in ("arg1", "arg2", "step") if given.get(name) is not None))

    return without_hints
