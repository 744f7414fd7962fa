"""A stand-in for the GPU, under a real Triton: its launch path, compiler and resource checks all run."""

import contextlib
import itertools
import os
import tempfile
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import triton
from triton.backends.compiler import GPUTarget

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


class Driver:
    def __init__(self, target, shared_memory=None):
        amd = target.startswith("gfx")
        self.target = GPUTarget("hip", target, 64) if amd else GPUTarget("cuda", int(target[3:]), 32)
        self.device = next(_devices)
        self.launched = []
        properties = {"max_shared_mem": shared_memory or SHARED_MEMORY[target]}
        handles = (1, 1, 0, 0, 1024) if hasattr(triton, "knobs") else (1, 1, 0, 0)
        self.utils = SimpleNamespace(
            get_device_properties=lambda device: properties,
            load_binary=lambda *args: handles,
            unload_module=lambda module: None,
        )

    def get_current_target(self):
        return self.target

    def get_current_device(self):
        return self.device

    def get_current_stream(self, device=None):
        return 0

    def launcher_cls(self, source, metadata):
        return lambda *args: self.launched.append(metadata)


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
