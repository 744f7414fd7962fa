"""A launch as data: its tensors, its arguments and its configs. None of it needs Triton, torch or a GPU."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, NamedTuple, overload

from tritoncompat._base.messages import did_you_mean
from tritoncompat._triton.protocols import Arguments, ConfigLike, Kernel
from tritoncompat._triton.targets import Target

Optimizer = Literal["last", "llvm"]
"""An optimiser that a build may go without. The last one is that of ptxas on NVIDIA, and LLVM's elsewhere."""

# The attribute that marks a config of `without_optimization`.
_UNOPTIMIZED = "_tritoncompat_unoptimized"

# Each row has torch's name, the size in bytes, and Triton's names.
_DTYPES: tuple[tuple[str, int, str], ...] = (
    ("bool", 1, "i1 u1 int1"),
    *((f"int{bits}", bits // 8, f"i{bits}") for bits in (8, 16, 32, 64)),
    *((f"uint{bits}", bits // 8, f"u{bits}") for bits in (8, 16, 32, 64)),
    *((f"float{bits}", bits // 8, f"fp{bits}") for bits in (16, 32, 64)),
    ("bfloat16", 2, "bf16"),
    ("float8_e4m3fn", 1, "fp8e4nv float8e4nv"),
    ("float8_e5m2", 1, "fp8e5 float8e5"),
    ("float8_e4m3fnuz", 1, "fp8e4b8 float8e4b8"),
    ("float8_e5m2fnuz", 1, "fp8e5b16 float8e5b16"),
)


@dataclass(frozen=True)
class DType:
    """An element type, with what Triton reads of a `torch.dtype`."""

    name: str
    itemsize: int

    @property
    def is_floating_point(self) -> bool:
        return "float" in self.name

    def __str__(self) -> str:
        return self.name


_BY_NAME = {alias: DType(name, size) for name, size, aliases in _DTYPES for alias in (name, *aliases.split())}


@dataclass(frozen=True, init=False)
class TensorSpec:
    """Stands in for a tensor argument. Strides and the offset into the storage count elements, as in torch.

    >>> spec = TensorSpec((4, 8), "float16", offset=1)
    >>> spec.stride(), spec.data_ptr() % 16
    ((8, 1), 2)
    """

    shape: tuple[int, ...]
    dtype: DType
    strides: tuple[int, ...]
    offset: int
    storage_bytes: int

    def __init__(
        self,
        shape: Sequence[int],
        dtype: object,
        *,
        strides: Sequence[int] | None = None,
        offset: int = 0,
        storage_bytes: int | None = None,
    ) -> None:
        shape = _counts("shape", shape)
        name = str(dtype).rpartition(".")[2]
        if name not in _BY_NAME:
            raise ValueError(f"Unknown dtype {dtype!r}.{did_you_mean(name, _BY_NAME)} Pass a name such as 'float16'.")
        if strides is None:
            strides = [math.prod([max(size, 1) for size in shape[dim + 1 :]]) for dim in range(len(shape))]
        strides = _counts("strides", strides)
        if len(strides) != len(shape):
            raise ValueError(f"The shape {shape} needs {len(shape)} strides, and got {strides}.")
        if not isinstance(offset, int) or offset < 0:
            raise ValueError(f"The offset must be a count of elements, and got {offset!r}.")
        if storage_bytes is None:
            span = 0 if 0 in shape else 1 + sum((size - 1) * step for size, step in zip(shape, strides, strict=True))
            storage_bytes = (offset + span) * _BY_NAME[name].itemsize
        object.__setattr__(self, "shape", shape)
        object.__setattr__(self, "dtype", _BY_NAME[name])
        object.__setattr__(self, "strides", strides)
        object.__setattr__(self, "offset", offset)
        object.__setattr__(self, "storage_bytes", storage_bytes)

    # The rest is the part of torch.Tensor that Triton, and most heuristics, call.

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def dim(self) -> int:
        return len(self.shape)

    @overload
    def size(self, dim: None = None) -> tuple[int, ...]: ...

    @overload
    def size(self, dim: int) -> int: ...

    def size(self, dim: int | None = None) -> int | tuple[int, ...]:
        return self.shape if dim is None else self.shape[dim]

    @overload
    def stride(self, dim: None = None) -> tuple[int, ...]: ...

    @overload
    def stride(self, dim: int) -> int: ...

    def stride(self, dim: int | None = None) -> int | tuple[int, ...]:
        return self.strides if dim is None else self.strides[dim]

    def numel(self) -> int:
        return math.prod(self.shape)

    def element_size(self) -> int:
        return self.dtype.itemsize

    def data_ptr(self) -> int:
        return self.offset * self.dtype.itemsize

    def ptr_range(self) -> int:
        return self.storage_bytes


def _counts(what: str, values: Sequence[int]) -> tuple[int, ...]:
    """Return a shape or strides as a tuple, or raise if they are anything else."""
    # Older releases of Dynamo cannot trace a union of types.
    if not isinstance(values, (tuple, list)) or not all(isinstance(value, int) and value >= 0 for value in values):
        raise ValueError(f"The {what} must be a tuple of integers, none negative, and got {values!r}.")
    return tuple(values)


@dataclass(frozen=True)
class LaunchArgs:
    """What stands in the round brackets of `kernel[grid](...)`."""

    args: tuple[Any, ...]
    kwargs: Arguments

    @staticmethod
    def checked(args: Sequence[object], kwargs: Mapping[str, object] | None) -> LaunchArgs:
        """Take the arguments that a user has spelt out, or raise if that was not as a tuple and a dict."""
        if not isinstance(args, tuple | list):
            raise TypeError(
                f"args must be a tuple of the launch's arguments, not {type(args).__name__}. For one: (x,)."
            )
        if not isinstance(kwargs, Mapping | None):
            raise TypeError(f"kwargs must be a dict, not {type(kwargs).__name__}. For a Config, pass its all_kwargs().")
        return LaunchArgs(tuple(args), dict(kwargs or {}))

    @staticmethod
    def of_run(args: Sequence[object], kwargs: Mapping[str, object]) -> LaunchArgs:
        """Take the arguments of Triton's `run`, without the two keywords that it adds."""
        own = {name: value for name, value in kwargs.items() if name not in ("grid", "warmup")}
        return LaunchArgs(tuple(args), own)

    def adding(self, options: Mapping[str, object]) -> LaunchArgs:
        return LaunchArgs(self.args, {**self.kwargs, **options})

    def map(self, change: Callable[[object], object]) -> LaunchArgs:
        """Return the arguments with `change` applied to each. `map_leaves` and `map_tensors` reach into one."""
        kwargs = {name: change(value) for name, value in self.kwargs.items()}
        return LaunchArgs(tuple(map(change, self.args)), kwargs)

    def named(self, parameters: Sequence[str]) -> Arguments:
        """Return all arguments by name, given the names of the kernel's parameters."""
        return {**dict(zip(parameters, self.args, strict=False)), **self.kwargs}


class Place(NamedTuple):
    """A line of a source file."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


@dataclass(frozen=True)
class Launch:
    """One `kernel[grid](...)` as a program wrote it. A warm-up compiles the kernel and does not run it.

    `grid` is a tuple, a function of the arguments, or None if it is not known. `called_from` is the program's line,
    where someone has looked for it.
    """

    kernel: Kernel
    arguments: LaunchArgs
    _: KW_ONLY
    grid: object = None
    is_warmup: bool = False
    called_from: Place | None = None

    @staticmethod
    def of_run(kernel: Kernel, args: Sequence[object], kwargs: Mapping[str, object]) -> Launch:
        """Describe a call of the kernel's `run`."""
        arguments = LaunchArgs.of_run(args, kwargs)
        return Launch(kernel, arguments, grid=kwargs.get("grid"), is_warmup=bool(kwargs.get("warmup")))

    @property
    def named_arguments(self) -> Arguments:
        return self.arguments.named(self.kernel.arg_names)

    def with_configs(
        self, configs: Sequence[ConfigLike], target: Target | None, refused: Sequence[ConfigLike] = ()
    ) -> LaunchSpec:
        """Return this launch on one GPU, with the configs that could complete it."""
        return LaunchSpec(
            self.kernel,
            self.arguments,
            configs,
            target,
            refused,
            grid=self.grid,
            is_warmup=self.is_warmup,
            called_from=self.called_from,
        )


@dataclass(frozen=True)
class LaunchSpec(Launch):
    """A launch on one GPU, with the configs that could complete it. A plain launch has a single config.

    `kernel` is what lies under the tuner, if there is one. The interpreter has no `target`. `refused` are the configs
    that the user's pruner has taken out, which must never be launched.
    """

    configs: Sequence[ConfigLike]
    target: Target | None
    refused: Sequence[ConfigLike] = ()


def copy_config(config: ConfigLike) -> ConfigLike:
    """Return a copy of a config that has its own `kwargs`."""
    duplicate = copy.copy(config)
    # Triton's `__setstate__` forgets the fields of subclasses and forks.
    vars(duplicate).update(vars(config), kwargs=dict(config.kwargs))
    return duplicate


def with_stages(config: ConfigLike, stages: int | None) -> ConfigLike:
    """Return a copy with another `num_stages`, also where the kernel takes that as an argument."""
    changed = copy_config(config)
    changed.num_stages = stages
    if stages is not None and "num_stages" in changed.kwargs:
        changed.kwargs["num_stages"] = stages
    return changed


def without_optimization(config: ConfigLike, optimizer: Optimizer = "last") -> ConfigLike:
    """Return a copy that is compiled with this optimiser off."""
    changed = copy_config(config)
    vars(changed)[_UNOPTIMIZED] = optimizer
    return changed


def skipped_optimizer(config: ConfigLike) -> Optimizer | None:
    return vars(config).get(_UNOPTIMIZED)


def is_optimized(config: ConfigLike) -> bool:
    return _UNOPTIMIZED not in vars(config)


def is_same_config(first: ConfigLike, second: ConfigLike) -> bool:
    """Say whether two configs launch alike. Before 3.4, Triton compares configs by identity."""
    has_same_options = first.all_kwargs() == second.all_kwargs()
    is_compiled_alike = skipped_optimizer(first) == skipped_optimizer(second)
    return has_same_options and is_compiled_alike and first.pre_hook == second.pre_hook


def is_one_of(config: ConfigLike, others: Iterable[ConfigLike]) -> bool:
    """Say whether this very object is among the others. From 3.4, `in` would also find an equal config."""
    return any(config is other for other in others)


def config_label(config: ConfigLike) -> str:
    """Describe a config in one line, without the options that are 0 or 1 and so are off."""
    always = ("num_warps", "num_stages")
    options = " ".join(
        f"{name}={value}"
        for name, value in config.all_kwargs().items()
        if name in config.kwargs or name in always or value not in (0, 1)
    )
    return options if is_optimized(config) else f"{options} (optimisation off)"
