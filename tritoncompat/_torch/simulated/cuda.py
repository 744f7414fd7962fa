"""`torch.cuda` and its neighbours, answering for a GPU that is not there."""

from __future__ import annotations

import collections
import contextlib
import functools
import os
import sys
import types
from collections.abc import Callable
from typing import Any

import torch

from tritoncompat._model.cards import Card
from tritoncompat._model.targets import Target
from tritoncompat._torch.simulated import tensors

_DO_NOTHING = """
    _lazy_init init set_device synchronize empty_cache ipc_collect set_stream manual_seed manual_seed_all seed seed_all
    set_rng_state set_rng_state_all reset_peak_memory_stats reset_max_memory_allocated reset_accumulated_memory_stats
    set_per_process_memory_fraction _sleep _clear_cublas_workspaces
"""
_ARE_ZERO = "memory_allocated max_memory_allocated memory_reserved max_memory_reserved initial_seed utilization"


class _Inert(contextlib.AbstractContextManager["_Inert"]):
    """A stream, an event, a graph or a device scope. Every method is accepted and does nothing."""

    cuda_stream = stream_id = device_index = 0

    def __init__(self, *args: object, **kwargs: object) -> None:
        self.device = torch.device("cuda", tensors.current_device())

    def __exit__(self, *_: object) -> None:
        pass

    def __getattr__(self, name: str) -> Callable[..., _Inert]:
        if name.startswith("_"):
            raise AttributeError(name)
        return _Inert

    def is_capturing(self) -> bool:
        return False

    def elapsed_time(self, end: object) -> float:
        return 100.0  # long, so that a benchmark asks for few runs


def simulate(target: Target, card: Card, shared_memory: int) -> None:
    is_amd = target.backend == "hip"
    if is_amd:
        digits = str(target.arch).removeprefix("gfx").partition("-")[0]
        major, minor = int(digits[:-2]), int(digits[-2], 16)
    else:
        major, minor = divmod(int(target.arch), 10)
    properties = types.SimpleNamespace(
        name=card.name,
        major=major,
        minor=minor,
        multi_processor_count=card.multiprocessors,
        total_memory=card.memory,
        gcnArchName=f"{target.arch}:sramecc+:xnack-" if is_amd else card.name,
        warp_size=target.warp_size,
        shared_memory_per_block=shared_memory if is_amd else 48 * 1024,
        shared_memory_per_block_optin=shared_memory,
        shared_memory_per_multiprocessor=shared_memory if is_amd else shared_memory + 1024,
        regs_per_multiprocessor=65536,
        max_threads_per_multi_processor=2048,
        max_threads_per_block=1024,
        L2_cache_size=50 * 2**20,
        clock_rate=1_500_000,
        memory_clock_rate=1_500_000,
        memory_bus_width=4096,
        uuid="00000000-0000-0000-0000-000000000000",
        is_integrated=0,
        is_multi_gpu_board=0,
    )
    # Real CUDA and ROCm builds of torch have one of these, and programs tell the vendors apart by them.
    torch.version.cuda, torch.version.hip = (None, torch.version.hip or "7.0.0") if is_amd else (_cuda_version(), None)
    answers: dict[str, object] = {
        **dict.fromkeys(_DO_NOTHING.split()),
        **dict.fromkeys(_ARE_ZERO.split(), 0),
        "is_available": True,
        "is_initialized": True,
        "is_current_stream_capturing": False,
        "is_bf16_supported": is_amd or major >= 8,
        "device_count": int(os.environ.get("LOCAL_WORLD_SIZE", "1")),
        "current_device": tensors.current_device(),
        "get_device_properties": properties,
        "get_device_capability": (major, minor),
        "get_device_name": card.name,
        "get_per_process_memory_fraction": 1.0,
        "can_device_access_peer": False,
        "graph_pool_handle": (0, 0),
        "get_arch_list": [str(target)],
        "mem_get_info": (card.memory, card.memory),
        "memory_stats": collections.defaultdict(int),
        "memory_summary": "",
        "cudart": _Inert(),
        "get_rng_state": torch.zeros(16, dtype=torch.uint8),
        "get_rng_state_all": [torch.zeros(16, dtype=torch.uint8)],
    }
    for module in (torch.cuda, torch.cuda.memory, torch.cuda.random):
        vars(module).update({name: _always(name, answer) for name, answer in answers.items() if name in vars(module)})
    for name in ("Stream", "Event", "CUDAGraph", "device", "device_of", "graph", "stream", "ExternalStream"):
        setattr(torch.cuda, name, type(name, (_Inert,), {}))
    for name in ("Stream", "Event"):  # up to torch 2.5, Dynamo insists on these bases
        base = getattr(sys.modules.get("torch._streambase"), f"_{name}Base", None)
        if base is not None and hasattr(base, "register"):
            base.register(getattr(torch.cuda, name))
    torch.cuda.current_stream = torch.cuda.default_stream = _always("current_stream", torch.cuda.Stream())
    torch.cuda.default_generators = (torch.default_generator,) * torch.cuda.device_count()
    for name in ("range_push", "range_pop", "mark"):
        setattr(torch.cuda.nvtx, name, _always(name, 0))
    for name in ("start", "stop"):
        setattr(torch.cuda.profiler, name, _always(name, None))
    _simulate_shortcuts()
    _simulate_accelerator()
    _map_generators()
    _map_autocast()
    _map_custom_operators()
    _map_collectives()
    tensors.enter()


def in_fork() -> None:
    """OpenMP's threads do not survive a fork, and waiting for them hangs."""
    sys.modules["torch"].set_num_threads(1)


def _cuda_version() -> str:
    return str(torch.version.cuda or "12.8")


def _always(name: str, answer: object) -> Callable[..., object]:
    def function(*args: object, **kwargs: object) -> object:
        return answer

    function.__name__ = function.__qualname__ = name
    return function


def _on_cpu(device: Any) -> Any:
    return "cpu" if str(device).startswith("cuda") else device


def _simulate_shortcuts() -> None:
    """Libraries call these of torch's C functions themselves, to save time in each launch."""
    answers = {
        "_cuda_getCurrentRawStream": 0,
        "_cuda_getCurrentStream": (0, tensors.current_device(), 1),
        "_cuda_getDevice": tensors.current_device(),
    }
    for name, answer in answers.items():
        setattr(torch._C, name, _always(name, answer))


def _simulate_accelerator() -> None:
    module_of = torch.get_device_module
    torch.get_device_module = lambda device=None: module_of("cuda" if device is None else device)
    accelerator = getattr(torch, "accelerator", None)
    if accelerator is not None:
        for name in set(accelerator.__all__) & set(torch.cuda.__all__):
            setattr(accelerator, name, getattr(torch.cuda, name))
        accelerator.current_accelerator = _always("current_accelerator", torch.device("cuda"))
        accelerator.current_device_index = torch.cuda.current_device
        accelerator.set_device_index = torch.cuda.set_device
        accelerator.device_index = torch.cuda.device


def _map_generators() -> None:
    real = torch.Generator

    class Maker(type):
        def __call__(cls, device: Any = "cpu") -> Any:
            return real(_on_cpu(device))

        def __instancecheck__(cls, value: object) -> bool:
            return isinstance(value, real)

    torch.Generator = Maker("Generator", (), {"__module__": "torch"})


def _map_autocast() -> None:
    """The CPU's autocast stands in, so that kernels get the types that they would."""
    construct = torch.autocast.__init__
    torch.set_autocast_dtype("cpu", torch.float16)  # CUDA's default

    @functools.wraps(construct)
    def on_cpu(self: Any, device_type: str, *args: Any, **kwargs: Any) -> None:
        construct(self, _on_cpu(device_type), *args, **kwargs)

    torch.autocast.__init__ = on_cpu
    is_enabled, get_dtype = torch.is_autocast_enabled, torch.get_autocast_dtype
    torch.is_autocast_enabled = lambda device_type="cuda": is_enabled(_on_cpu(device_type))
    torch.get_autocast_dtype = lambda device_type: get_dtype(_on_cpu(device_type))
    torch.get_autocast_gpu_dtype = lambda: get_dtype("cpu")


def _map_custom_operators() -> None:
    """An operator's CUDA implementation is the one to run, and it must see tensors as the program does."""
    register = torch.library.Library.impl

    @functools.wraps(register)
    def impl(library: Any, name: Any, function: Any, dispatch_key: str = "", **options: Any) -> Any:
        key = dispatch_key or library.dispatch_key
        if library.ns in ("aten", "prims") or key not in ("CPU", "CUDA", "CompositeExplicitAutograd"):
            return register(library, name, function, dispatch_key, **options)
        label = getattr(name, "__name__", name)
        if key == "CPU" and (library.ns, label) in on_gpu:
            return None
        if key == "CUDA":
            on_gpu.add((library.ns, label))
            torch.library._impls.discard(f"{library.ns}/{label.split('::')[-1]}/CPU")
        return register(library, name, tensors.in_mode(function), "CPU" if key == "CUDA" else key, **options)

    on_gpu: set[tuple[str, str]] = set()
    torch.library.Library.impl = impl


def _map_collectives() -> None:
    if not torch.distributed.is_available():
        return
    start, new_group = torch.distributed.init_process_group, torch.distributed.new_group

    @functools.wraps(start)
    def with_gloo(backend: object = None, *args: Any, device_id: object = None, **kwargs: Any) -> Any:
        return start("gloo", *args, **kwargs)

    @functools.wraps(new_group)
    def group_with_gloo(ranks: object = None, timeout: object = None, *args: Any, **kwargs: Any) -> Any:
        return new_group(
            ranks, timeout, "gloo", use_local_synchronization=kwargs.get("use_local_synchronization", False)
        )

    torch.distributed.init_process_group, torch.distributed.new_group = with_gloo, group_with_gloo


def accept_all_values() -> None:
    """No kernel has run, so a test's comparisons cannot hold. Passing them lets it go on to its backward pass."""
    torch.allclose = _always("allclose", True)
    torch.testing.assert_close = _always("assert_close", None)
