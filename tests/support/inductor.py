"""Inductor as it is on a GPU, for a program under `check`: it compiles each kernel in full, and loads it on the driver.

So what fails here is decided by torch and Triton alone. Only the move to fake CUDA tensors is the library's.
"""

import contextlib
import warnings

import torch
from torch._inductor import codecache, compile_fx, config

import tritoncompat as tc
from tritoncompat._tools.check.fake_gpu import eager, inductor, tensors

_STOCK = compile_fx._compile_fx_inner.__wrapped__


def _forget():
    """Be as a new process, with the caches on disk. A loaded kernel keeps the config that it fell back on."""
    torch.compiler.reset()
    codecache.PyCodeCache.cache_clear()


@contextlib.contextmanager
def as_on_a_gpu(*, installed=False):
    _forget()
    checking, compile_fx._compile_fx_inner = compile_fx._compile_fx_inner, _STOCK
    with tc.install() if installed else contextlib.nullcontext():
        compile_graph = compile_fx._compile_fx_inner

        def compile_twin(graph, inputs, **options):
            options["cudagraphs"] = torch._inductor.utils.BoxedBool(False)
            with tensors.outside_modes(), torch.no_grad(), config.patch(use_static_cuda_launcher=False):
                inductor._allow_fake_gpu()
                compile_graph(*inductor._on_fake_gpu(graph, inputs), **options)
                return eager.Eager(graph)

        compile_fx._compile_fx_inner = compile_twin
        try:
            yield
        finally:
            compile_fx._compile_fx_inner = compile_graph
    compile_fx._compile_fx_inner = checking
    _forget()


def outcome(call, *, installed=False):
    """The text of the error, or "", and our warnings."""
    with as_on_a_gpu(installed=installed), warnings.catch_warnings(record=True) as given:
        warnings.simplefilter("always")
        try:
            call()
        except Exception as error:
            return str(error), []
    return "", [str(each.message) for each in given if "Inductor's" in str(each.message)]
