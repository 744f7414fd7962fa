"""A stand-in for the GPU, under a real Triton: its launch path, compiler and resource checks all run."""

import contextlib
import importlib
import itertools
import os
import tempfile
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import triton
import triton.testing
from triton.backends.compiler import GPUTarget
from triton.compiler import CompiledKernel

from tests.support.build import since

# From the vendors' documents.
SHARED_MEMORY = {
    "sm_80": 166_912,
    "sm_86": 101_376,
    "sm_90": 232_448,
    "sm_100": 232_448,
    "sm_120": 101_376,
    "gfx942": 65_536,
    "gfx950": 163_840,
}
_devices = itertools.count()  # Triton caches kernels and limits by device
_MODULE = 1
_unload = getattr(CompiledKernel, "__del__", None)


def _unload_unless_stand_ins(kernel):
    if getattr(kernel, "module", None) != _MODULE:
        _unload(kernel)


# Triton unloads a kernel through the driver, and a stand-in may be gone when its kernel is collected. pytest's report
# of that error calls `ast.parse`, which Python 3.11 does not survive if the collection began inside another such call.
if _unload is not None:
    CompiledKernel.__del__ = _unload_unless_stand_ins


def gpu_target(name):
    return GPUTarget("hip", name, 64) if name.startswith("gfx") else GPUTarget("cuda", int(name[3:]), 32)


class Driver:
    """Each launch is noted in `launched`, runs `effect`, and moves a simulated clock on by its `cost`."""

    def __init__(self, target, shared_memory=None):
        self.target = gpu_target(target)
        self.device = next(_devices)
        self.launched = []
        self.now = 0.0
        self.cost = lambda launch: 20.0
        self.effect = lambda launch, tensors: None
        self.most_threads = lambda name: 1024
        properties = {"max_shared_mem": shared_memory or SHARED_MEMORY[target]}
        self.utils = SimpleNamespace(
            get_device_properties=lambda device: properties,
            load_binary=self._load_binary,
            unload_module=lambda module: None,
        )

    def _load_binary(self, name, *args):
        return (_MODULE, 1, 0, 0, self.most_threads(name)) if hasattr(triton, "knobs") else (_MODULE, 1, 0, 0)

    def get_current_target(self):
        return self.target

    def get_current_device(self):
        return self.device

    def get_current_stream(self, device=None):
        return 0

    def launcher_cls(self, source, metadata):
        launch = SimpleNamespace(**metadata._asdict())
        for position, value in source.constants.items():
            index = position[0] if isinstance(position, tuple) else position
            setattr(launch, index if isinstance(index, str) else source.fn.arg_names[index], value)

        def launcher(*args):
            self.launched.append(launch)
            self.now += self.cost(launch)
            self.effect(launch, [value for value in args if hasattr(value, "data_ptr")])

        return launcher

    # What Triton's `do_bench` asks for.

    def get_benchmarker(self):
        return triton.testing.do_bench

    def get_device_interface(self):
        return SimpleNamespace(Event=lambda enable_timing: Event(self), synchronize=lambda: None)

    def get_empty_cache_for_benchmark(self):
        return SimpleNamespace(zero_=lambda: None)

    def clear_cache(self, cache):
        pass


def is_unoptimized(launch):
    """Triton keeps the variables that a kernel was compiled under in its metadata."""
    return hasattr(launch, "DISABLE_PTXAS_OPT") or hasattr(launch, "DISABLE_LLVM_OPT")


class Event:
    def __init__(self, driver):
        self._driver = driver

    def record(self):
        self.time = self._driver.now

    def elapsed_time(self, end):
        return end.time - self.time


@contextlib.contextmanager
def _clock_in_torch(driver):
    """3.0 and 3.1 time through torch.cuda, and not through the driver."""
    if since(3, 2):
        yield
        return
    import torch

    def empty(*args, real=torch.empty, **kwargs):
        return driver.get_empty_cache_for_benchmark() if kwargs.get("device") == "cuda" else real(*args, **kwargs)

    with contextlib.ExitStack() as stack:
        owners = [torch.cuda]
        if since(3, 1):  # it goes through Dynamo, which keeps torch.cuda's members from when it was imported
            owners.insert(0, importlib.import_module("torch._dynamo.device_interface").CudaInterface)
        for owner in owners:
            stack.enter_context(mock.patch.multiple(owner, **vars(driver.get_device_interface())))
        stack.enter_context(mock.patch("torch.empty", empty))
        yield


@contextlib.contextmanager
def gpu(target, shared_memory=None):
    config = triton.runtime.driver
    before = dict(vars(config))
    with tempfile.TemporaryDirectory() as folder:
        # Up to 3.4, AMD kernels are linked by an external program. Nothing here runs what it writes.
        linker = Path(folder, "ld.lld")
        linker.write_text('#!/bin/sh\nfor word; do [ "$last" != -o ] || echo linked > "$word"; last=$word; done\n')
        linker.chmod(0o755)
        needs_linker = target.startswith("gfx") and not hasattr(triton, "constexpr_function")
        with mock.patch.dict(os.environ, {"TRITON_HIP_LLD_PATH": str(linker)} if needs_linker else {}):
            config.set_active(driver := Driver(target, shared_memory))
            try:
                with _clock_in_torch(driver):
                    yield driver
            finally:
                vars(config).update(before)


def compile_as_a_launch(kernel, args, kwargs, target):
    """Triton's own launch path with a full compile, which is what `tc.resources` must equal."""
    function = kernel
    while not isinstance(function, triton.JITFunction):
        function = function.fn
    if hasattr(function, "binder"):  # up to 3.2, one binder serves every device
        function.binder = None
    with gpu(target):
        return kernel.run(*args, grid=(1,), warmup=True, **kwargs)


def figures(compiled):
    metadata = compiled.metadata
    return metadata.shared, getattr(metadata, "tmem_size", 0) or 0, metadata.num_warps * metadata.target.warp_size
