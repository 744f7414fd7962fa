"""Probes for entries: run the stock compiler's front end on a tiny kernel, in this process."""

from __future__ import annotations

import functools
import hashlib
import inspect
import linecache
import types
import warnings
from collections.abc import Callable
from typing import Any

from triton._C.libtriton import ir
from triton.compiler import ASTSource, make_backend
from triton.runtime.jit import JITFunction

from tritoncompat._install.polyfills import attempts
from tritoncompat._install.polyfills.entry import HostSample, Sample
from tritoncompat._triton import backends
from tritoncompat._triton.protocols import Arguments
from tritoncompat._triton.rebinding import parameters
from tritoncompat._triton.targets import Target

FOLDER = "/tritoncompat/samples/"
"""Where the files of samples pretend to be. It tells their kernels from the program's."""

_TARGETS = ("sm_80", "gfx942")


def load(sample: Sample | HostSample) -> types.ModuleType:
    """Run a sample's text as a new module. Triton reads the source of its kernels from `linecache`."""
    name = f"sample_{hashlib.sha256(sample.module.encode()).hexdigest()[:12]}"
    path = f"{FOLDER}{name}.py"
    linecache.cache[path] = (len(sample.module), None, sample.module.splitlines(keepends=True), path)
    module = types.ModuleType(name)
    exec(compile(sample.module, path, "exec", dont_inherit=True), vars(module))
    return module


def source_of(sample: Sample) -> Any:
    """Return the `ASTSource` of a sample's `kernel(x_ptr, out_ptr)`."""
    module = load(sample)
    # Under TRITON_INTERPRET, `triton.jit` has made functions that cannot be compiled.
    for name, value in list(vars(module).items()):
        if type(value).__name__ == "InterpretedFunction":
            setattr(module, name, JITFunction(value.fn))
    pointers = [f"*{sample.given_type}", f"*{sample.expected_type}"]
    return ASTSource(module.kernel, dict(zip(module.kernel.arg_names, pointers, strict=True)))


def front_end(source: Any, target: Target, options: Arguments, make_ir: Callable[..., object]) -> str:
    """Return the IR that `make_ir`, which is a version of that method of `ASTSource`, gives before any pass."""
    gpu_target = backends.gpu_target(target)
    backend = make_backend(gpu_target)
    parsed = backend.parse_options(dict(options))
    context = ir.context()
    if hasattr(context, "disable_multithreading"):  # or it keeps a thread pool, which hangs forks
        context.disable_multithreading()
    ir.load_dialects(context)
    backend.load_dialects(context)
    codegen = backend.get_codegen_implementation
    offered = {
        "target": gpu_target,
        "options": parsed,
        "codegen_fns": codegen(parsed) if inspect.signature(codegen).parameters else codegen(),
        "module_map": backend.get_module_map() if hasattr(backend, "get_module_map") else {},
        "context": context,
    }
    taken = parameters(inspect.unwrap(make_ir))
    return str(make_ir(source, **{name: value for name, value in offered.items() if name in taken}))


def stock_ir(sample: Sample) -> str:
    """Return the IR that stock Triton's front end makes of a sample, or raise its error."""
    with attempts.switched_to(None), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # they are about the sample, and not about the user's program
        return front_end(source_of(sample), _target(), _OPTIONS, inspect.unwrap(ASTSource.make_ir))


def refuses(sample: Sample) -> bool:
    """Say whether stock Triton's front end raises on a sample. Never ask it of a form that may abort the compiler."""
    try:
        stock_ir(sample)
    except Exception:
        return True
    return False


# 3.9 warns once in a process if this is left out, and that warning belongs to the user's own compile.
_OPTIONS = {"enable_fp_fusion": True}


@functools.cache
def _target() -> Target:
    """The front end's rules are the same for every GPU, so any that this build can compile for will do."""
    targets = [Target.parse(name) for name in _TARGETS]
    return next((target for target in targets if backends.has_backend(target)), targets[0])
