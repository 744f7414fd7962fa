"""The time and memory of `check`, with no GPU: python -m benchmarks.dry_runs [launches] [shapes] [flux]

- launches: 200 and 2,000 distinct launches of a small kernel, with empty caches.
- shapes: `--shapes-only` on a training step of a Llama with 8B's widths. It needs transformers, accelerate and Liger.
- flux: the same on a compiled LoRA step of FLUX.1 with flex_attention. It needs diffusers, peft and accelerate.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.common import caches_in

LAUNCHES = """\
import sys, torch, triton, triton.language as tl

@triton.jit
def put(X, VALUE: tl.constexpr):
    tl.store(X, VALUE)

x = torch.zeros(1, device="cuda")
for value in range(int(sys.argv[1])):
    put[(1,)](x, value)
"""


def memory_of_all(process: psutil.Process, folder: str) -> int:
    """Bytes of the command and of all that it has started. A page that forks share counts once."""
    total = 0
    for each in psutil.process_iter(["environ"]):
        if each == process or folder in (each.info["environ"] or {}).get("TRITON_CACHE_DIR", ""):
            try:
                total += each.memory_full_info().pss
            except psutil.Error:
                continue
    return total


def busy_seconds() -> float:
    """The whole machine's, since the forks that compile are nobody's children. So run this on an idle one."""
    times = psutil.cpu_times()
    return times.user + times.system


def measure(what: str, folder: str, *words: object) -> None:
    command = ["env", *map("=".join, caches_in(folder).items()), sys.executable, "-m", "tritoncompat", "check"]
    start = time.perf_counter()
    busy = busy_seconds()
    peak = 0
    with tempfile.TemporaryFile() as output:
        process = psutil.Popen([*command, "--json", "--target", "H100", *map(str, words)], stdout=output)
        while process.poll() is None:
            peak = max(peak, memory_of_all(process, folder))
            time.sleep(0.5)
        output.seek(0)
        data = json.load(output)
    if data["status"]:
        raise subprocess.CalledProcessError(data["status"], command)
    count = len(data["targets"]["sm_90"]["launches"])
    seconds = f"{time.perf_counter() - start:.1f} s, {busy_seconds() - busy:.0f} s of CPU"
    print(f"{what}: {seconds}, {peak / 1e9:.2f} GB, {count} rows", flush=True)


if __name__ == "__main__":
    cases = sys.argv[1:] or ["launches", "shapes", "flux"]
    for number in (200, 2000) if "launches" in cases else ():
        with tempfile.TemporaryDirectory() as name:
            Path(name, "program.py").write_text(LAUNCHES)
            measure(f"{number} launches", name, "--", Path(name, "program.py"), number)
    if "shapes" in cases:
        with tempfile.TemporaryDirectory() as name:
            measure("8B's widths", name, "--shapes-only", "--", "tests/downstream/programs/trainer.py", name, "8B")
    if "flux" in cases:
        with tempfile.TemporaryDirectory() as name:
            measure("FLUX.1", name, "--shapes-only", "--", "tests/downstream/programs/flux.py", "compile")
