"""What the benchmarks share."""

import compileall
import contextlib
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TypeVar

Sample = TypeVar("Sample")


def cold(*args: str, **variables: str) -> str:
    """Run Python with empty caches, and return what it printed."""
    with tempfile.TemporaryDirectory() as folder:
        return python(*args, **caches_in(folder), **variables)


def caches_in(folder: object) -> dict[str, str]:
    return {"TRITON_CACHE_DIR": f"{folder}/triton", "TRITONCOMPAT_CACHE_DIR": f"{folder}/answers"}


@contextlib.contextmanager
def package_of(checkout: str) -> Iterator[Path]:
    """Give a folder for PYTHONPATH that has another checkout's package, and not its benchmarks or tests."""
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(Path(checkout, "tritoncompat"), Path(folder, "tritoncompat"))
        compileall.compile_dir(folder, quiet=1)
        yield Path(folder)


def python(*args: str, **variables: str) -> str:
    environment = {**os.environ, "PYTHONWARNINGS": "ignore", **variables}
    return subprocess.run(
        [sys.executable, *args], env=environment, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def in_turns(rounds: int, measures: Mapping[str, Callable[[], Sample]]) -> dict[str, list[Sample]]:
    """The samples of each measure. They take turns, in both orders, so that drift falls on all alike."""
    samples: dict[str, list[Sample]] = {name: [] for name in measures}
    for turn in range(rounds):
        for name in list(measures)[:: -1 if turn % 2 else 1]:
            samples[name].append(measures[name]())
    return samples


def interleaved(rounds: int, measures: Mapping[str, Callable[[], float]]) -> dict[str, float]:
    """The median of each measure, taken in turns."""
    return {name: statistics.median(values) for name, values in in_turns(rounds, measures).items()}
