"""Checking winners on real libraries, on a GPU: false alarms, and a miscompile that is known.

    python -m benchmarks.verify default PROGRAM [ARGUMENT]...   compare each winner, as with no option
    python -m benchmarks.verify full PROGRAM [ARGUMENT]...      verify every kernel of a program, tuned or not
    python -m benchmarks.verify full                            chunk_gla_bwd_kernel_inter, which 3.6 gets wrong

The programs in tests/downstream/programs serve. They need fla-core, einops, liger-kernel and mamba-ssm.
"""

import collections
import functools
import runpy
import sys
import warnings

import torch
import triton
from triton.runtime.jit import JITFunction

import tritoncompat as tc
from tritoncompat._autotune.verify.verifier import Verifier


def as_tuned(kernel: JITFunction, grid: object, *, has_choice: bool) -> object:
    """Launch a plain kernel through a tuner, since only tuners are checked. With `has_choice` it has two configs."""

    @functools.cache
    def tuner(warps: int, stages: int | None) -> object:
        counts = (warps, warps // 2 or 2) if has_choice else (warps,)
        return tc.autotune([tc.Config({}, count, stages) for count in counts], [])(kernel)

    def launch(*args, num_warps=4, num_stages=None, **kwargs):
        return tuner(num_warps, num_stages)[grid](*args, **kwargs)

    return launch


def inter() -> None:
    from fla.ops.gla import chunk, chunk_gla

    for value in vars(chunk).values():
        tuner = getattr(value, "fn", None)
        if hasattr(tuner, "configs"):
            tuner.configs = tuner.configs[:1]
    chunk.chunk_gla_bwd_kernel_inter.fn.configs = [triton.Config({"BK": 32, "BV": 64}, num_warps=4, num_stages=2)]
    q, k, v, gate = (torch.randn(2, 512, 4, 64, device="cuda", dtype=torch.bfloat16) for _ in range(4))
    inputs = [x.requires_grad_() for x in (q, k, v, torch.nn.functional.logsigmoid(gate.float()) / 16)]
    torch.autograd.grad(chunk_gla(*inputs, state_v_first=True)[0], inputs, gate)


def main(mode: str, program: list[str]) -> None:
    outcomes = collections.defaultdict(list)
    choose = Verifier.choose

    def counting(verifier, configs, timed=()):
        winner = choose(verifier, configs, timed)
        if winner.rejected or winner.verified:
            outcome = "left out" if winner.rejected else "passed by the reference builds"
        else:
            outcome = "agrees with other configs" if len(timed) > 1 and mode == "default" else "not checked"
        outcomes[outcome].append(verifier._selector.name)
        return winner

    Verifier.choose = counting
    JITFunction.__getitem__ = lambda kernel, grid: as_tuned(kernel, grid, has_choice=mode == "default")
    tc.install(verify={"default": None, "full": True}[mode])
    with warnings.catch_warnings(record=True) as caught:
        sys.argv = program
        runpy.run_path(program[0], run_name="__main__") if program else inter()
    print(f"Triton {triton.__version__}", mode, *program)
    for outcome, names in outcomes.items():
        print(f"  {outcome}: {len(names)}", *(sorted(set(names)) if len(names) < 6 else ()))
    for warning in caught:
        if warning.category is RuntimeWarning:
            print("  warning:", warning.message)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
