"""Types for the objects of Triton's, torch's and the user's that this package passes around.

Triton's own classes differ by release, and cannot be named without importing it. Each protocol has the members that we
use. Use `object` for a value about which nothing is assumed.
"""

from __future__ import annotations

import ast
import inspect
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

Arguments = dict[str, Any]
"""A launch's arguments, by name."""

Timing: TypeAlias = "float | Sequence[float]"
"""What a timer returns, in milliseconds. Triton's own returns the median and two more quantiles."""


class Kernel(Protocol):
    """A jitted function, or a decorator around one."""

    @property
    def arg_names(self) -> Sequence[str]: ...

    def run(self, *args: Any, **kwargs: Any) -> Any: ...


class KernelParameter(Protocol):
    """One parameter of a jitted function: Triton's `KernelParam`."""

    num: int
    name: str
    is_constexpr: bool
    is_const: bool
    do_not_specialize: bool
    annotation: str
    annotation_type: str
    has_default: bool
    default: object


class JitFunction(Kernel, Protocol):
    """What `triton.jit` returns: a `JITFunction`."""

    __name__: str
    __module__: str
    __globals__: dict[str, object]
    src: str
    signature: inspect.Signature
    params: Sequence[KernelParameter]
    pre_run_hooks: list[Callable[..., object]]

    @property
    def fn(self) -> Callable[..., object]: ...

    @property
    def cache_key(self) -> str: ...

    def parse(self) -> ast.Module: ...

    def warmup(self, *args: object, grid: object, **kwargs: object) -> CompiledKernelLike: ...

    def __getitem__(self, grid: object) -> Callable[..., CompiledKernelLike]: ...


class HeuristicsLike(Kernel, Protocol):
    """What `triton.heuristics` returns."""

    fn: Kernel
    values: Mapping[str, Callable[[Arguments], object]]


class ConfigLike(Protocol):
    """A `triton.Config`."""

    kwargs: Arguments
    num_warps: int
    num_stages: int | None
    pre_hook: Callable[[Arguments], object] | None

    def all_kwargs(self) -> Arguments: ...


class Timer(Protocol):
    """A `do_bench`."""

    def __call__(self, call: Callable[[], object], /, quantiles: Sequence[float]) -> Timing: ...


Pruner = Callable[..., Iterable[ConfigLike]]
"""An `early_config_prune`: it takes the configs, the positional arguments by name, and the launch's keywords."""

Hook = Callable[..., object]
"""A tuner's `pre_hook` or `post_hook`."""


class TunerLike(Kernel, Protocol):
    """What `triton.autotune` returns: an `Autotuner`, or an instance of a subclass of it."""

    fn: Kernel
    configs: list[ConfigLike]
    cache: dict[tuple[object, ...], ConfigLike]
    best_config: ConfigLike
    configs_timings: dict[ConfigLike, Timing]
    nargs: Arguments | None
    pre_hook: Hook
    post_hook: Hook
    early_config_prune: Pruner | None
    perf_model: Callable[..., float] | None
    configs_top_k: float
    use_cuda_graph: bool
    num_warmups: int | None
    num_reps: int | None

    # From 3.2 a tuner has a timer, and refers to arguments by name.
    do_bench: Timer
    keys: Sequence[str]
    reset_to_zero: Sequence[str]
    restore_value: Sequence[str]

    # 3.0 and 3.1 refer to them by position.
    key_idx: Sequence[int]
    reset_idx: Sequence[int]
    restore_idx: Sequence[int]

    @property
    def base_fn(self) -> Callable[..., object]: ...

    def prune_configs(self, kwargs: Arguments) -> list[ConfigLike]: ...

    def warmup(self, *args: object, **kwargs: object) -> object: ...


class GpuTarget(Protocol):
    """Triton's `GPUTarget`."""

    @property
    def backend(self) -> str: ...

    @property
    def arch(self) -> int | str: ...

    @property
    def warp_size(self) -> int: ...


class SourceLike(Protocol):
    """An `ASTSource`: a jitted function, specialized for the arguments of a launch.

    The keys of `signature` and `constants` are positions, names or paths, and `attrs` is an object or a dict, depending
    on the release.
    """

    fn: JitFunction
    name: str
    signature: dict[int | str, object]
    constants: dict[object, object]
    attrs: Any
    hash: Callable[[], str]
    make_ir: Callable[..., object]


class KernelMetadata(Protocol):
    """The named tuple in a compiled kernel's `metadata`. `_asdict` also has the backend's options."""

    name: str
    target: GpuTarget
    shared: int
    num_warps: int
    num_stages: int

    def _asdict(self) -> Arguments: ...


class CompiledKernelLike(Protocol):
    """A `CompiledKernel`. `asm` has the text of each stage, and the binary as bytes."""

    name: str
    hash: str
    src: SourceLike
    metadata: KernelMetadata
    asm: Mapping[str, Any]
    kernel: bytes
    run: Callable[..., object]

    # These are set when the kernel is loaded.
    n_regs: int
    n_spills: int

    def _init_handles(self) -> None: ...

    def __getitem__(self, grid: object) -> Callable[..., object]: ...


class Backend(Protocol):
    """One vendor's compiler, as `make_backend` returns it."""

    target: GpuTarget
    binary_ext: str

    def hash(self) -> str: ...

    def parse_options(self, options: Mapping[str, object]) -> Any: ...

    def add_stages(self, stages: Mapping[str, object], *args: object, **kwargs: object) -> None: ...

    def load_dialects(self, context: object) -> None: ...


class CacheManager(Protocol):
    """Triton's access to the cached files of one key."""

    key: str

    def get_file(self, name: str, /) -> str | None: ...

    def get_group(self, name: str, /) -> dict[str, str] | None: ...

    def put(self, data: object, name: str, /, binary: bool = True) -> str: ...

    def put_group(self, name: str, group: Mapping[str, str], /) -> object: ...


class DriverUtils(Protocol):
    """The native half of a driver."""

    def get_device_properties(self, device: int, /) -> Arguments: ...


class Driver(Hashable, Protocol):
    """Triton's active driver."""

    @property
    def utils(self) -> DriverUtils: ...

    def get_current_target(self) -> GpuTarget: ...

    def get_current_device(self) -> int: ...

    def get_device_capability(self, device: int, /) -> tuple[int, int]: ...


class TensorLike(Protocol):
    """A tensor or a `TensorSpec`. For one that must be torch's, import `torch.Tensor` under `TYPE_CHECKING`."""

    @property
    def dtype(self) -> object: ...

    @property
    def shape(self) -> Sequence[int]: ...

    def stride(self) -> Any: ...

    def element_size(self) -> int: ...

    def data_ptr(self) -> int: ...


class Reinterpreted(TensorLike, Protocol):
    """What `triton.reinterpret` returns: the tensor `base`, with one of Triton's types as its `dtype`."""

    base: TensorLike


class HostDescriptor(Protocol):
    """A tensor descriptor that was made on the host, Triton's or Gluon's."""

    base: TensorLike
    shape: Sequence[int]
    strides: Sequence[int]
    block_shape: Sequence[int]


class Constexpr(Protocol):
    """A `tl.constexpr`."""

    value: object


class TritonDType(Protocol):
    """A `tl.dtype`."""

    name: str
    primitive_bitwidth: int
