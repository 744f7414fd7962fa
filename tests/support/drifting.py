"""Statements whose meaning differs between releases, each in a kernel of its own. Run as a script, it traces them.

python -m tests.support.drifting FOLDER [EXTRA.json]
"""

import json
import sys
from pathlib import Path

KERNEL = """
import triton
import triton.language as tl

@triton.jit
def half():
    return 0.5

@triton.jit
def scaled(value, unused):
    return value * 0.1

@triton.jit
def kernel(X, Out, n{annotation}, C: tl.constexpr):
    at = tl.arange(0, 16)
    x = tl.load(X + at)
    square = tl.load(X + at[:, None] * 16 + at[None, :])
    {statements}
    tl.store(Out + at, y)
"""

MOVE = "'mov.b32 $0, $1;', '=r,r'"

# By name: the type of `X`, and statements that make `y`. Then perhaps the annotation and the value of `n`.
CASES = {
    "half times literal": ("fp16", "y = x * 0.5"),
    "half times constexpr": ("fp16", "y = x * C"),
    "bf16 times integer": ("bf16", "y = x * 2"),
    "where": ("fp16", "y = tl.where(at > 3, x, 0.0) * x"),
    "nibble": ("uint8", "y = (x & 15) - 8"),
    "shift": ("uint8", "y = x << 4"),
    "in place": ("int8", "y = x\n    y += 1"),
    "cdiv": ("int8", "y = tl.cdiv(x, 4)"),
    "huge literal": ("int32", "y = x + 2**40"),
    "tiny literal": ("fp32", "y = x * 1e-50"),
    "inverted bool": ("bool", "y = ~x"),
    "sum of bf16": ("bf16", "y = tl.sum(x) + at"),
    "sum of int8": ("int8", "y = tl.sum(x) + at"),
    "cumsum of int8": ("int8", "y = tl.cumsum(x, 0)"),
    "cumprod of int8": ("int8", "y = tl.cumprod(x, 0)"),
    "cumsum of bf16": ("bf16", "y = tl.cumsum(x, 0)"),
    "int64 that is 1": ("int32", "y = x * n", ": tl.int64", 1),
    "annotated int": ("int32", "y = x + n", ": int", 2**40),
    "annotated half": ("fp32", "y = x * n", ": tl.float16", 0.1),
    "annotated double": ("fp32", "y = x * n", ": tl.float64", 0.1),
    "constant of a helper": ("fp16", "y = x * half()"),
    "maximum": ("bf16", "y = tl.maximum(x, x * x) + x"),
    "clamp": ("fp16", "y = tl.clamp(x, -0.1, 0.1)"),
    "comparison": ("fp16", "y = tl.where(x < 0.1, 1, 2)"),
    "fdiv": ("fp16", "y = tl.fdiv(x, x + x)"),
    "in a helper": ("fp16", "y = scaled(x, at) * 3.0 + 1.0"),
    "in a loop": ("bf16", "y = tl.zeros((16,), tl.float32)\n    for _ in range(n):\n        y += tl.sum(x)"),
    "decides a branch": ("uint8", "y = at\n    if tl.load(X) - 8 > 100:\n        y = at + 1"),
    "into assembly": ("fp16", f"y = tl.inline_asm_elementwise({MOVE}, [tl.maximum(x, 0.0)], tl.float32, True, 1)"),
    # These keep their type.
    "remainder": ("fp32", "y = x % 3"),
    "rand": ("int64", "y = tl.rand(n, x)"),
    "randint": ("int64", "y = tl.randint(n, x)"),
    "softmax": ("fp32", "y = tl.sum(tl.softmax(square, 1), 1)"),
    "dot": ("fp32", "y = tl.sum(tl.dot(square, square), 1)"),
    "ravel": ("fp32", "y = x + tl.sum(tl.ravel(square))"),
    "unsigned offset": ("uint8", "y = tl.load(Out + x)"),
    "double times literal": ("fp64", "y = x * 0.1"),
    "negation": ("fp32", "y = -x"),
    "exact division": ("fp32", "y = tl.fdiv(x, x + x, True)"),
    "root": ("fp32", "y = tl.sqrt(x)"),
    # No stored value changes.
    "quiet: never used": ("fp16", "unused = x * 0.1\n    y = x"),
    "quiet: overwritten": ("fp16", "y = x * 0.1\n    y = x + x"),
    "quiet: dropped by a helper": ("fp16", "y = scaled(x.to(tl.float32), x * 0.1)"),
    "quiet: only its shape": ("fp16", "y = tl.zeros((x * 0.1).shape, tl.float32)"),
    "quiet: cast in time": ("uint8", "y = ((x >> 4) & 15).to(tl.int32) - 8"),
    "quiet: relu": ("bf16", "y = tl.maximum(x, 0.0)"),
    "quiet: sign": ("fp16", "y = tl.where(x > 0, x, 0.0).to(tl.float32) * 0.1"),
    "quiet: mask": ("bool", "y = tl.where(x != 0, 1.0, 2.0)"),
    "quiet: integer remainder": ("int32", "y = x % 3"),
    "quiet: narrow offsets": ("int32", "y = tl.rand(n.to(tl.int64), x)"),
    "quiet: first axis": ("fp32", "y = tl.softmax(x)"),
    "quiet: named precision": ("fp32", "y = tl.sum(tl.dot(square, square, input_precision='ieee'), 1)"),
}


def write_traces(folder, cases):
    from tritoncompat._tools.cases import standalone, tracing
    from tritoncompat._triton.compile.binding import Binder
    from tritoncompat._triton.launches import LaunchArgs, TensorSpec
    from tritoncompat._triton.targets import Target

    for name, (dtype, statements, *parameter) in cases.items():
        annotation, value = parameter or ("", 5)
        source = KERNEL.format(annotation=annotation, statements=statements)
        kernel = standalone.load_kernel(source, "kernel", str(folder))
        arguments = LaunchArgs((TensorSpec((256,), dtype), TensorSpec((256,), "fp32"), value, 0.5), {})
        request = Binder(kernel, Target.parse("gfx942" if "dot" in statements else "sm_80")).bind(arguments)
        if trace := tracing.trace_of(request, str(folder)):
            trace.write(str(folder / name))


if __name__ == "__main__":
    write_traces(Path(sys.argv[1]), json.loads(Path(sys.argv[2]).read_text()) if sys.argv[2:] else CASES)
