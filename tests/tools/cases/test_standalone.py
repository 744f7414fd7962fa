"""A kernel that is written out with all that it reads compiles to the code of the original."""

import re
import sys
import textwrap

import pytest
import torch
import triton
import triton.language as tl

from tests.support import stand_in
from tests.support.build import since
from tritoncompat._tools.cases import standalone
from tritoncompat._tools.cases.capture import CaseWriter
from tritoncompat._tools.cases.cases import Case
from tritoncompat._triton.compile import inspection
from tritoncompat._triton.launches import LaunchArgs
from tritoncompat.errors import UnsupportedError

HELPERS = """
    import triton, triton.language as lang
    from triton.language import exp as grow
    SCALE = lang.constexpr(3.0)

    @triton.jit
    def step(x):
        return grow(x) * SCALE
"""
# It has names that its helpers' module gives other values, and a local with the name of a helper.
KERNELS = """
    from __future__ import annotations
    import triton, triton.language as tl, standalone_helpers as helpers
    SCALE = tl.constexpr(5.0)

    @triton.jit
    def grow(x):
        return x * SCALE

    @triton.jit(do_not_specialize=["n"])
    def kernel(X, n, APPLY: tl.constexpr, KIND: tl.constexpr, LOW: tl.constexpr, B: tl.constexpr = 16):
        step = tl.arange(0, B)
        for _ in tl.range(0, n, num_stages=2):
            x = grow(helpers.step(tl.load(X + step)))
            if APPLY is not None:
                x = APPLY(x)
            tl.store(X + step, tl.maximum(x, LOW).to(KIND))
"""


def code(kernel, args, kwargs):
    text = stand_in.compile_as_a_launch(kernel, args, kwargs, "sm_80").asm["ttir"]
    return re.sub(r" loc\(.*|(?m:^#loc.*\n)|%\w+", "", text)


def load(path, text):
    path.write_text(textwrap.dedent(text))
    names = {"__name__": path.stem}
    exec(compile(path.read_text(), path, "exec"), names)
    return names


def test_a_kernel_and_its_arguments_are_written_as_they_compile(tmp_path, monkeypatch):
    (tmp_path / "standalone_helpers.py").write_text(textwrap.dedent(HELPERS))
    monkeypatch.syspath_prepend(tmp_path)
    module = load(tmp_path / "original.py", KERNELS)
    function = module["grow"] if since(3, 3) else None  # which earlier releases refuse as an argument
    args, kwargs = (torch.zeros(16), 16, function), {"KIND": tl.float16, "LOW": float("-inf")}
    writer = CaseWriter(module["kernel"])
    writer.add(LaunchArgs(args, kwargs), lambda meta: (meta["B"],), "")
    case, expected = writer.fill(Case("", "", 0, "")), code(module["kernel"], args, kwargs)
    del sys.modules["standalone_helpers"]
    (tmp_path / "standalone_helpers.py").unlink()
    names, (call,) = {**load(tmp_path / "arguments.py", case.definitions), "tensors": writer.tensors}, case.calls
    given = [eval(text, names) for text in call.args], {key: eval(text, names) for key, text in call.kwargs.items()}
    assert (call.grid, code(load(tmp_path / "written.py", case.source)[case.symbol], *given)) == ([16, 1, 1], expected)
    plain = load(tmp_path / "plain.py", standalone.without_loop_options(case.source))[case.symbol]
    assert ("num_stages" in expected, "num_stages" in code(plain, *given)) == (True, False)


def test_an_argument_that_cannot_be_written_is_named():
    with pytest.raises(UnsupportedError, match=r"X\[1\] is a object"):
        standalone.Writer(()).expression((1, object()), "X")


@triton.jit
def square(A, DOT: tl.constexpr):
    at = A + tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    tl.store(at, tl.dot(tl.load(at), tl.load(at)).to(tl.float16) if DOT else tl.load(at) + 1)


@triton.jit
def copy(tiles):
    tiles.store([0, 0], tiles.load([16, 0]))


@pytest.mark.parametrize("target", ["sm_80", "sm_90", "gfx942"])
def test_tensor_cores_and_tma_are_read_from_the_assembly(target):
    def uses(hardware, kernel, *args):
        return inspection.code_uses(hardware, stand_in.compile_as_a_launch(kernel, args, {}, target).asm)

    a = torch.zeros(64, 64, dtype=torch.float16)
    assert [uses("tensor_cores", square, a, True), uses("tensor_cores", square, a, False)] == [True, False]
    if since(3, 4):
        from triton.tools.tensor_descriptor import TensorDescriptor

        assert uses("tma", copy, TensorDescriptor.from_tensor(a, [16, 64])) == (target == "sm_90")
