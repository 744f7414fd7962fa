"""Inductor copies a kernel's source, with its helpers, into a module of its own."""

import runpy

import pytest
import triton
from torch._inductor.codegen import wrapper

import tritoncompat as tc
from tritoncompat.language import load as read
from tritoncompat.language import range as hinted_range
from tritoncompat.language import store

source_of = getattr(wrapper, "user_defined_triton_kernel_transitive_closure_source_code", None)
pytestmark = [pytest.mark.once, pytest.mark.skipif(source_of is None, reason="this torch has no such function")]


@triton.jit
def doubled(X, index):
    return 2 * read(X + index)


@triton.jit
def kernel(X, n):
    for index in hinted_range(n, flatten=True):
        for _ in range(n):
            store(X + index, doubled(X, index))


def test_the_copy_calls_our_functions_by_the_kernels_names_for_them(tmp_path):
    path = tmp_path / "generated.py"
    path.write_text(f"import triton\n@triton.jit\n{source_of(kernel)}")
    names = runpy.run_path(str(path))
    assert (names["read"], names["hinted_range"], names["store"]) == (read, hinted_range, store)
    assert "range" not in names
    ir = tc.compile(names["kernel"], (tc.TensorSpec([8], "float32"), 8), target="sm_80").asm["ttir"]
    assert (ir.count("scf.for"), ir.count("tt.load"), ir.count("tt.store")) == (2, 1, 1)
