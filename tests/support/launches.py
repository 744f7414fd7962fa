"""Launches, good and bad, as a program of one launch a line. A real GPU and `check` can both give each its verdict."""

import random

from tests.support import programs

KERNELS = """\
import contextvars, sys, torch, triton, triton.language as tl
from tests.support.tuning import fill, sized

gpu, host = torch.zeros(64, 64, device="cuda", dtype=torch.float16), torch.zeros(64, dtype=torch.float16)
pinned, empty, table = host.pin_memory(), torch.zeros(0, dtype=torch.float16), torch.zeros(2**16, device="cuda")

@triton.jit
def pair(Both):
    tl.store(Both[0], tl.load(Both[1]))

@triton.jit
def idle(X, TAG: tl.constexpr):
    pass

@triton.jit
def described(X, OFFSET: tl.constexpr, TAG: tl.constexpr):
    tensor = tl.make_tensor_descriptor(X, [64, 64], [64, 1], [16, 32])
    tensor.store([16, 0], tensor.load([0, OFFSET]))

@triton.jit
def heavy(X, TAG: tl.constexpr):
    offsets = tl.arange(0, 2**16)
    x = tl.load(X + offsets)
    tl.store(X + offsets, x / tl.sum(x))

def tuned(kernel=fill, **options):
    return triton.autotune(sized(8, 16, **options), ["N"])(kernel)

def with_memory(launch, device="cuda"):
    def run():
        triton.set_allocator(lambda size, alignment, stream: torch.empty(size, dtype=torch.int8, device=device))
        launch()
    contextvars.copy_context().run(run)

"""
GRIDS = [
    *("(1,)", "(65536,)", "(1, 65535)", "(1, 65536)", "(1, 1, 65536)", "(0, 65536)", "(-1,)", "(-1, -1)", "()", "4"),
    *("(64 / 16,)", "[2, 2]", "(2**31,)", "(1, 1, 1, 1.5)", "(torch.tensor(2),)", "(True,)", "(None,)"),
    *(
        "lambda m: (m['B'],)",
        "lambda m: (m['BLOCK'],)",
        "lambda m: (1, 2**19 // m['B'])",
        "lambda m: (m['num_warps'],)",
    ),
]
POINTERS = ["gpu", "gpu", "gpu", "gpu[1:]", "pinned", "pinned[1:]", "host", "host + 1", "gpu.cpu()", "host.cuda()"]
# Each with whether it fails on Hopper, by the launchers' source and NVIDIA's guide.
KNOWN = {
    "fill[(1,)](gpu, 5, B=8)": False,
    "fill[(1, 65536)](gpu, 5, B=8)": True,
    "fill[(64 / 16,)](gpu, 5, B=8)": True,
    "fill[(0, 65536)](gpu, 5, B=8)": False,
    "tuned()[lambda m: (m['BLOCK'],)](gpu, 5)": True,
    "tuned()[lambda m: (1, 2**12 * m['B'])](gpu, 5)": True,
    "fill[(1,)](host, 5, B=8)": True,
    "fill[(1,)](pinned, 5, B=8)": False,
    "idle[(1,)](empty, 0)": False,
    "pair[(1,)]((gpu, host))": True,
    "described[(1,)](gpu, 0, 0)": True,
    "with_memory(lambda: described[(1,)](gpu, 0, 0))": False,
    "with_memory(lambda: described[(1,)](gpu, 0, 1), 'cpu')": True,
    "with_memory(lambda: described[(1,)](gpu, 8, 0))": False,
    "heavy[(1,)](table, 0, num_warps=16, maxnreg=255)": True,
    "heavy[(1,)](table, 0, num_warps=16, maxnreg=128)": False,
    "idle[(1,)](gpu, 0, num_ctas=8)": False,
    "idle[(1,)](gpu, 0, num_ctas=32)": True,
    "idle[(132 * 16,)](gpu, 0, launch_cooperative_grid=True)": False,
    "idle[(132 * 16 + 1,)](gpu, 0, launch_cooperative_grid=True)": True,
}
FAULT = "with_memory(lambda: described[(1,)](gpu, 3, 0))"  # 6 bytes. After it the process has no GPU.


def generated(count):
    draw = random.Random(0)
    lines = [f"fill[{grid}](gpu, 5, B=8)" for grid in GRIDS] + [f"idle[(2,)](gpu, 0, num_ctas={n})" for n in (2, 16)]
    for _ in range(count):
        kernel, size = draw.choice([("fill", ", B=8"), ("tuned()", "")])
        lines.append(f"{kernel}[{draw.choice(GRIDS + GRIDS[:3] * 5)}]({draw.choice(POINTERS)}, 5{size})")
    return lines


def refused_by_check(folder, lines, target):
    """Return the failing launches by their lines."""
    path = programs.write(folder, KERNELS, "\n".join(lines))
    _, data = programs.check(path, targets=[target], reruns=False)
    found = [each for group in programs.launches(data, *data["targets"]).values() for each in group]
    first = KERNELS.count("\n") + 1
    return {
        lines[int(each["called_from"].rpartition(":")[2]) - first]: each for each in found if each["status"] != "ok"
    }
