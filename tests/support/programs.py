"""Programs that have never heard of this library, for `check`, `run` and `warm`."""

import json
import textwrap

from tests.support import processes

HEAD = """\
import sys, torch, triton, triton.language as tl
from tests.support.tuning import fill, sized
from tests.support.workloads import gemm, tile
"""
CUDA = 'a = torch.zeros(64, 64, device="cuda", dtype=torch.float16)\nargs = (a, a, a, *[64] * 6)\n'
# Under `run` the GPU is a stand-in, on which each launch takes a time that falls with its block size.
STAND_IN = """\
from tests.support import stand_in
context = stand_in.gpu("sm_86")
gpu = context.__enter__()
gpu.cost = lambda launch: 1 / getattr(launch, "B", 1)
a = torch.zeros(64, 64, dtype=torch.float16)
args = (a, a, a, *[64] * 6)
"""
# A program with one launch and no torch, whose import would take most of a test's time.
LIGHT = """\
import os, subprocess, sys, triton, triton.language as tl
from pathlib import Path

@triton.jit
def idle(n):
    pass

idle[(1,)](2)
"""
# On sm_86, whose limit is 101,376 bytes, each stage after the first takes 32,768.
OVERFLOWS = "gemm[(1,)](*args, 32, 32, 256, num_stages=5)\n"


def write(folder, *parts, name="program.py"):
    (folder / name).write_text("".join(map(textwrap.dedent, parts)))
    return folder / name


def is_clean(done):
    """Whether a program has ended well, with no word from us. Triton 3.9 has a warning of its own for each program."""
    return done.returncode == 0 and not any(word in done.stderr for word in ("RuntimeWarning", "tritoncompat"))


def check(path, *arguments, targets=("sm_86",), options=(), **more):
    """The exit status and the JSON."""
    named = [word for target in targets for word in ("--target", target)]
    done = processes.command("check", "--json", *named, *options, "--", *([path] if path else []), *arguments, **more)
    assert done.stdout, done.stderr
    return done.returncode, json.loads(done.stdout)


def launches(data, target="sm_86"):
    """By kernel name. The program must have run to its end."""
    column = data["targets"][target]
    assert column["stopped"] == [], column["output"]
    found = {}
    for launch in column["launches"]:
        found.setdefault(launch["name"], []).append(launch)
    return found


def snapshot(folder, but=()):
    """Every file and folder below one, with all that a write could change."""

    def described(path):
        status = path.lstat()
        if path.is_symlink():
            return path.readlink()
        return status.st_mode if path.is_dir() else (path.read_bytes(), status.st_mode, status.st_mtime_ns)

    return {path: described(path) for path in folder.rglob("*") if not any(map(path.is_relative_to, but))}
