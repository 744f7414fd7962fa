"""Make the functions of `torch.cuda` and `torch.accelerator` answer for a GPU that is not there."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable

import torch

from tritoncompat._base import settings
from tritoncompat._base.inventory import torch_names
from tritoncompat._base.patching import FOR_GOOD, replace
from tritoncompat._tools.check.fake_gpu import devices, guesses, marks, streams
from tritoncompat._triton import hardware
from tritoncompat._triton.cards import Card
from tritoncompat._triton.targets import Target

_DO_NOTHING = """
    _lazy_init init synchronize empty_cache ipc_collect set_stream manual_seed manual_seed_all seed seed_all
    set_rng_state set_rng_state_all reset_peak_memory_stats reset_max_memory_allocated reset_accumulated_memory_stats
    set_per_process_memory_fraction _sleep
"""
_ARE_ZERO = "memory_allocated max_memory_allocated memory_reserved max_memory_reserved initial_seed utilization"
_INTEGRATED = ("sm_72", "sm_87", "sm_101", "sm_110", "sm_121")  # they share the host's memory

_GUESSES = {
    "L2_cache_size": guesses.L2_CACHE_BYTES,
    "regs_per_multiprocessor": hardware.REGISTERS_PER_MULTIPROCESSOR,
    "clock_rate": guesses.CLOCK_KHZ,
    "memory_clock_rate": guesses.CLOCK_KHZ,
    "memory_bus_width": guesses.MEMORY_BUS_BITS,
}


class _Properties:
    """What `get_device_properties` returns. A figure that is unknown is made up when it is read, and that is noted."""

    is_multi_gpu_board = pci_bus_id = pci_device_id = pci_domain_id = 0
    uuid = "00000000-0000-0000-0000-000000000000"

    def __init__(self, target: Target, card: Card, shared_memory: int) -> None:
        arch = str(target)
        self.name = card.name
        self.major, self.minor = _capability(target)
        self.total_memory = card.memory
        self.warp_size = target.warp_size
        self.multi_processor_count = card.multiprocessors
        self.shared_memory_per_block_optin = shared_memory
        self.shared_memory_per_multiprocessor = shared_memory + hardware.reserved_shared_memory(arch)
        self.max_threads_per_multi_processor = hardware.threads_per_multiprocessor(arch)
        self.max_threads_per_block = hardware.THREADS_PER_BLOCK
        self.is_integrated = int(arch in _INTEGRATED)
        if target.backend == "hip":
            self.gcnArchName = f"{arch}:sramecc+:xnack-" if self.major == 9 else arch  # CDNA lists two features
            self.shared_memory_per_block = shared_memory
        else:
            self.gcnArchName = card.name  # as in torch's CUDA build
            self.shared_memory_per_block = 48 * 1024
            self.regs_per_multiprocessor = hardware.REGISTERS_PER_MULTIPROCESSOR
        if card.l2_cache is not None:
            self.L2_cache_size = card.l2_cache

    def __getattr__(self, name: str) -> int:
        if name not in _GUESSES:
            raise AttributeError(f"'torch._C._CudaDeviceProperties' object has no attribute {name!r}")
        if not marks.is_tracing():  # Inductor only adds or reorders configs by them
            marks.note("property", name)
        return _GUESSES[name]


def _capability(target: Target) -> tuple[int, int]:
    """Return the major and the minor version that torch gives for an architecture: (9, 4) for gfx942."""
    if target.backend == "hip":
        digits = str(target.arch).removeprefix("gfx").partition("-")[0]
        return int(digits[:-2]), int(digits[-2], 16)
    return divmod(int(target.arch), 10)


def simulate(target: Target, card: Card, shared_memory: int) -> None:
    is_amd = target.backend == "hip"
    properties = _Properties(target, card, shared_memory)
    # A real build of torch has just one of these, and programs tell the vendors apart by that.
    replace(FOR_GOOD, torch.version, "cuda", None if is_amd else torch.version.cuda or "12.8")
    replace(FOR_GOOD, torch.version, "hip", (torch.version.hip or "7.0.0") if is_amd else None)
    answers = _answers(target, properties)
    for module in (torch.cuda, torch.cuda.memory, torch.cuda.random):
        for name in answers.keys() & vars(module).keys():
            _answer(module, name, answers[name])

    def is_bf16_supported(including_emulation: bool = True) -> bool:
        return is_amd or properties.major >= 8 or including_emulation

    replace(FOR_GOOD, torch.cuda, "is_bf16_supported", is_bf16_supported)
    for name in ("range_push", "range_pop", "mark"):
        _answer(torch.cuda.nvtx, name, 0)
    for name in ("start", "stop"):
        _answer(torch.cuda.profiler, name, None)
    streams.simulate_in_cuda()
    _simulate_selecting()
    _simulate_shortcuts()
    _simulate_accelerator()


def _answers(target: Target, properties: _Properties) -> dict[str, object]:
    """Return what each function of `torch.cuda` gives, whatever its arguments are."""
    return {
        **dict.fromkeys(_DO_NOTHING.split()),
        **dict.fromkeys(_ARE_ZERO.split(), 0),
        "is_available": True,
        "is_initialized": True,
        "is_current_stream_capturing": False,
        "device_count": settings.simulated_devices(),
        "current_device": devices.current(),
        "get_device_properties": properties,
        "get_device_capability": (properties.major, properties.minor),
        "get_device_name": properties.name,
        "get_per_process_memory_fraction": 1.0,
        "can_device_access_peer": False,
        "graph_pool_handle": (0, 0),
        "get_arch_list": [str(target)],
        "mem_get_info": (properties.total_memory, properties.total_memory),
        "memory_stats": collections.defaultdict(int),
        "memory_summary": "",
        "cudart": streams.Inert(),
        "get_rng_state": torch.zeros(16, dtype=torch.uint8),
        "get_rng_state_all": [torch.zeros(16, dtype=torch.uint8)],
    }


def _answer(owner: object, name: str, answer: object) -> None:
    """Replace a function with one that always returns `answer`."""
    replace(FOR_GOOD, owner, name, streams.always(name, answer))


def _simulate_selecting() -> None:
    # Dynamo has a rule for each function by its identity, so two names cannot share one.
    def set_device(device: object) -> None:
        devices.select(device)

    def exchange_device(device: object) -> int:
        return devices.select(device)

    replace(FOR_GOOD, torch.cuda, "set_device", set_device)
    replace(FOR_GOOD, torch.cuda, "_exchange_device", exchange_device)
    _answer(torch.cuda, "_maybe_exchange_device", devices.current())  # with which a `with` block goes back


def _simulate_shortcuts() -> None:
    """Answer for the functions of torch's C module that libraries call themselves, to save time in each launch."""
    _answer(torch._C, "_cuda_getCurrentRawStream", 0)
    _answer(torch._C, "_cuda_getCurrentStream", (0, devices.current(), 1))
    _answer(torch._C, "_cuda_getDevice", devices.current())
    if torch_names.ALLOCATORS_OF_GENERATED_CODE.status() != "found":
        return

    def allocator(device: str, **options: bool) -> Callable[..., object]:
        return lambda size, stride, dtype: torch.empty_strided(size, stride, dtype=dtype, device=device, **options)

    # Code that Inductor has written allocates through these, and programs keep copies of such code.
    allocators = {
        "_empty_strided_cuda": allocator("cuda"),
        "_empty_strided_cpu": allocator("cpu"),
        "_empty_strided_cpu_pinned": allocator("cpu", pin_memory=True),
    }
    guards = torch_names.ALLOCATORS_OF_GENERATED_CODE.get()
    for name in allocators.keys() & vars(guards).keys():
        replace(FOR_GOOD, guards, name, allocators[name])


def _simulate_accelerator() -> None:
    """Make CUDA the kind of device that torch's device-neutral functions mean."""
    module_of = torch.get_device_module

    @functools.wraps(module_of)
    def get_device_module(device: object = None) -> object:
        return module_of(device or "cuda")

    vars(get_device_module)["__wrapped__"] = lambda device=None: module_of(device or "cuda")  # which Dynamo calls
    replace(FOR_GOOD, torch, "get_device_module", get_device_module)
    if not hasattr(torch, "accelerator"):  # before torch 2.6
        return
    names_in_cuda = {name: name for name in set(torch.accelerator.__all__) & set(torch.cuda.__all__)}
    names_in_cuda.update(
        current_device_index="current_device",
        set_device_index="set_device",
        device_index="device",
        get_memory_info="mem_get_info",
    )
    for name, in_cuda in names_in_cuda.items():
        replace(FOR_GOOD, torch.accelerator, name, _alias(getattr(torch.cuda, in_cuda)))
    _answer(torch.accelerator, "current_accelerator", torch.device("cuda"))


def _alias(function: Callable[..., object]) -> Callable[..., object]:
    """Return another function that does the same, since Dynamo has a rule for each function by its identity."""
    return function if isinstance(function, type) else lambda *args, **kwargs: function(*args, **kwargs)


def accept_all_values() -> None:
    """Let a test's comparisons pass, so that it goes on to its backward pass. No kernel has run, so none could hold."""
    _answer(torch, "allclose", True)
    _answer(torch.testing, "assert_close", None)
