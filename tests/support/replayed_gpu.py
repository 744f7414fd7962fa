"""Two releases for `compare` with no GPU: the running Triton, each with a stand-in that has its own faults and speed.

Launches are bound and compiled for real. What a kernel then does to its tensors is written here in torch.
"""

import functools
import importlib.util
import os
import shutil
import time
from pathlib import Path

PROGRAM = """
import os, torch, triton, triton.language as tl
device = "cuda" if torch.cuda.is_available() else "cpu"

@triton.jit
def slowed(X, Y):
    tl.store(Y, tl.load(X) + 1)

@triton.jit
def miscompiled(X, Y):
    tl.store(Y, tl.load(X) * 2)

@triton.jit
def mended(X, Y):
    tl.store(Y, tl.load(X) * 2)

@triton.jit
def misassembled(X, Y):
    tl.store(Y, tl.load(X) * 2)

@triton.jit
def narrowed(X, Y):
    tl.store(Y, tl.abs(tl.load(X).to(tl.float16)) * 2)

@triton.jit
def faulting(X, Y):
    tl.store(Y, tl.load(X) * 2)

@triton.jit
def rounded(X, Y, seed):
    tl.store(Y, tl.load(X) * 2)

@triton.jit
def racing(X, Y):
    tl.atomic_add(Y, tl.load(X))

@triton.jit
def by_table(Table):
    tl.store(tl.load(Table).to(tl.pointer_type(tl.float32)), 1.0)

@triton.autotune([triton.Config({"B": size}) for size in (8, 16)], [])
@triton.jit
def retuned(X, Y, B: tl.constexpr):
    tl.store(Y + tl.arange(0, B), tl.load(X) * 2)

@triton.autotune([triton.Config({"B": size}) for size in (8, 16)], [])
@triton.jit
def idle(X, Y, B: tl.constexpr):
    tl.store(Y + tl.arange(0, B), tl.load(X) * 2)

os.environ.update(TRITON_S3_CREDENTIALS="hunter2", TRITON_STORE="s3://me:hunter2@host", TRITON_F32_DEFAULT="ieee")
x = torch.arange(1.0, 65.0, device=device)
both = x.clone().view(8, 8)
for _ in range(3):
    slowed[(1,)](both[1:, 1], both[1:, 2])
for kernel in (faulting, miscompiled, mended, misassembled, narrowed, racing, retuned, idle):
    kernel[(1,)](x, torch.zeros_like(x))
os.environ["TRITON_LATER"] = "1"
for seed in range(2, 8):
    rounded[(1,)](x, torch.zeros_like(x), seed)
rounded[(1,)](*torch.ones(2, 2**17, device=device), 2)
by_table[(1,)](torch.tensor([x.data_ptr()], device=device))
"""

# Milliseconds on the old release and on the new, by kernel and block size. All else takes 0.01.
COSTS = {("slowed", None): (0.02, 0.05), ("retuned", 8): (0.01, 0.04), ("retuned", 16): (0.03, 0.0115)}


def release(folder, name):
    """Return a folder whose Triton has the stand-in `name`, which is "old" or "new"."""
    from tests.support import build

    source = Path(importlib.util.find_spec("triton").submodule_search_locations[0])
    package = folder / name / "triton"
    package.mkdir(parents=True)
    for entry in source.iterdir():
        if entry.name not in ("__init__.py", "__pycache__"):
            (package / entry.name).symlink_to(entry)
    (info,) = source.parent.glob(f"{build.DISTRIBUTION.replace('-', '_')}-*.dist-info")
    # With no list of its files, it goes by the name of its folder.
    shutil.copytree(info, package.parent / info.name, ignore=shutil.ignore_patterns("RECORD"))
    start = f"\nfrom {__name__} import start as _start\n_start({name!r})\n"
    (package / "__init__.py").write_text((source / "__init__.py").read_text() + start)
    return package.parent


def start(name):
    if name == "old":
        _widen_abs()
    if "_tools.check" not in os.environ.get("TRITONCOMPAT_PROGRAM", ""):
        import triton

        from tests.support import stand_in

        triton.runtime.driver.set_active(behave(stand_in.Driver("sm_90"), name))


def _widen_abs():
    """Have `tl.abs` return float32, so that the two releases give an expression different types."""
    import triton.language as tl

    original = tl.abs

    @functools.wraps(original)
    def widening(x, **state):
        return original(x.to(tl.float32, **state), **state)

    tl.abs = widening


def behave(driver, name):
    is_new = name == "new"
    driver.cost = lambda launch: COSTS.get((launch.name, getattr(launch, "B", None)), (0.01, 0.01))[is_new]
    driver.effect = lambda launch, tensors: _effect(launch, tensors, is_new)
    return driver


def _effect(launch, tensors, is_new):
    import torch

    from tests.support.stand_in import is_unoptimized

    name, x, y = launch.name, tensors[0], tensors[-1]
    assert ("TRITON_LATER" in os.environ) == (name in ("rounded", "by_table")), "it has another launch's variables"
    if "TRITONCOMPAT_PROGRAM" not in os.environ:
        assert "hunter2" not in str(os.environ), "a secret was recorded"
    if is_new and name == "faulting":
        raise RuntimeError("Triton Error [CUDA]: an illegal memory access was encountered")
    if is_new and name == "crashing":
        os.abort()
    if is_new and name == "hanging":
        time.sleep(600)
    if name == "slowed":
        # Only a replay that keeps both views in one storage, at their offsets, passes this.
        assert (x.data_ptr() % 16, y.data_ptr() - x.data_ptr(), x.stride(), x[0]) == (4, 4, (8,), 10)
        y.add_(x)
    elif name == "misassembled":  # in every build of the old release, unless its assembler does not optimise
        y.copy_(x * (2 if is_new or is_unoptimized(launch) else 3))
    elif name == "narrowed":
        y.copy_(x * (3 if is_new else 2))
    elif name == "racing":
        y.add_(x * (1 + 0.1 * torch.randn_like(x)))
    elif name != "by_table" and not (name == "idle" and is_new):
        is_wrong = launch.num_stages > 1 and name == ("miscompiled" if is_new else "mended")
        y.copy_(x * (3 if is_wrong else 2 + 1e-5 * (is_new and name == "rounded")))
