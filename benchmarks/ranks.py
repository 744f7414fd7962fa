"""Cold starts on a GPU with several ranks, and with a launch list, beside stock Triton.

    python -m benchmarks.ranks (gla | retention | model) [CASE]... [CHART.svg]

It needs fla-core and einops, and for the model liger-kernel and transformers. Every case starts with empty caches:

- stock: plain Python. It uses one core for minutes, so it runs beside the other cases.
- run, ranks: `tritoncompat run` with one rank, and with 8 on the same GPU. `run` records the list and the winners.
- list, list-ranks: the same with the launch list.
- winners: with the launch list and the winners.
"""

import json
import os
import shutil
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from benchmarks import chart
from benchmarks.common import caches_in, python
from tests.support.processes import free_port

RANKS = 8
CASES = ("stock", "run", "ranks", "list", "winners", "list-ranks")


@dataclass(frozen=True)
class Start:
    """The seconds until the slowest rank has its first step, and what the ranks reported."""

    from_process: float
    from_call: float
    reports: list[dict]
    binaries: int


def start(program: str, case: str, root: Path, checkout: Path | None = None) -> Start:
    """`checkout` holds the tritoncompat to use in place of this one."""
    folder = root / case
    folder.mkdir()
    kept = {"--launches": root / "launches.json", "--winners": root / "winners.json"}
    if case != "run":  # a copy, so that each case starts from the same files
        wanted = {"list": ["--launches"], "list-ranks": ["--launches"], "winners": list(kept)}.get(case, [])
        kept = {flag: shutil.copy(kept[flag], folder) for flag in wanted}
    command = ["-m", "benchmarks.first_step", program, str(folder)]
    if case.endswith("ranks"):
        address = ["--master-addr", "127.0.0.1", "--master-port", str(free_port())]
        command = ["-m", "torch.distributed.run", "--nproc-per-node", str(RANKS), *address, *command]
    if case != "stock":
        command = ["-m", "tritoncompat", "run", *(str(word) for pair in kept.items() for word in pair), "--", *command]
    launched = time.time()
    path = os.pathsep.join(filter(None, [checkout and str(checkout), os.getcwd(), os.environ.get("PYTHONPATH")]))
    variables = {"PYTHONPATH": path, "PYTHONSAFEPATH": "1", "PYTHONWARNINGS": "ignore,default::RuntimeWarning"}
    python(*command, **caches_in(folder), **variables)
    reports = [json.loads(file.read_text()) for file in sorted(folder.glob("rank*.json"))]
    ended = max(report["ended"] for report in reports)
    binaries = len(list(folder.glob("triton/*/*.cubin")))
    result = Start(ended - launched, ended - min(report["began"] for report in reports), reports, binaries)
    sets = len({json.dumps(report["winners"], sort_keys=True) for report in reports})
    losses = sorted({", ".join(f"{loss:.4f}" for loss in report["losses"]) for report in reports})
    print(
        f"{program}, {case}: {result.from_call:.2f} s from the call, {result.from_process:.2f} s from the process's "
        f"start; {binaries} binaries, {sets} set(s) of {len(reports[0]['winners'])} winners, losses {losses}; "
        f"a later step takes {reports[0]['steady'] * 1e3:.2f} ms; the first takes {reports[0]['peak'] / 2**20:.0f} MiB",
        flush=True,
    )
    return result


def compare(starts: dict[str, Start]) -> None:
    for case, peer in [(case, "stock") for case in starts] + [("ranks", "run"), ("list-ranks", "list")]:
        if case != peer and {case, peer} <= starts.keys():
            ratios = [
                getattr(starts[case], span) / getattr(starts[peer], span) for span in ("from_call", "from_process")
            ]
            print(
                f"{case} to {peer}: {ratios[0]:.3f}x the time from the call ({1 / ratios[0]:.1f}x as fast), and "
                f"{ratios[1]:.3f}x from the process's start ({1 / ratios[1]:.1f}x)"
            )
    if {"run", "list"} <= starts.keys():
        compiling, cores = starts["run"].reports[0]["workers_seconds"], len(os.sched_getaffinity(0))
        print(
            f"the compiles take {compiling:.1f} s of CPU, which is {compiling / cores:.2f} s on {cores} cores. With "
            f"the list, the step takes {starts['list'].from_call / (compiling / cores):.2f}x that"
        )


def draw(starts: dict[str, Start], path: str) -> None:
    labels = {
        "stock": "Stock Triton",
        "run": "tritoncompat run",
        "list": "with a launch list",
        "winners": "and saved winners",
    }
    times = {label: (starts[case].from_process, starts[case].from_call) for case, label in labels.items()}
    Path(path).write_text(chart.bars("From the process's start to the end of the first step", times), encoding="utf-8")


def main(program: str, words: list[str], root: Path) -> None:
    cases = [word for word in words if not word.endswith(".svg")] or list(CASES)
    with ThreadPoolExecutor(1) as beside:
        stock = beside.submit(start, program, "stock", root) if "stock" in cases else None
        starts = {case: start(program, case, root) for case in CASES if case == "run" or case in set(cases) - {"stock"}}
    starts = starts if stock is None else {"stock": stock.result(), **starts}
    compare(starts)
    for path in set(words) - set(cases):
        draw(starts, path)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(sys.argv[1], sys.argv[2:], Path(name))
