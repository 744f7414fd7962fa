"""`warm`: compile all that an unmodified program needs into a bundle, with no GPU."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Sequence

from tritoncompat._commands import check
from tritoncompat._commands.check import Findings
from tritoncompat._commands.layout import Block, counted
from tritoncompat._dry_run import bundling, runner
from tritoncompat._dry_run.records import Bundled
from tritoncompat._triton.libcuda import stand_in_libcuda


def warm(
    program: Sequence[str], spellings: Sequence[str], output: str, launches: str | None, progress: Callable[[str], None]
) -> Findings:
    check.require_triton()
    gpus = runner.gpus(spellings)
    runner.command_line(program, launches)
    bundling.check_output(output)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        cache = os.path.join(folder, "cache")
        os.mkdir(cache)
        variables = {
            "TRITON_CACHE_DIR": cache,
            "TRITONCOMPAT_CACHE_DIR": os.path.join(folder, "answers"),
            **stand_in_libcuda(folder),
        }
        runs = runner.run_all(program, gpus, folder, progress, launches=launches, cache=cache, variables=variables)
        manifest = bundling.pack(cache, runs, output)
    entries = [] if manifest is None else list(manifest.entries.values())
    problems = sorted({fact.problem for run in runs for fact in run.all(Bundled) if fact.problem})
    kernels = sum(entry.group is not None for entry in entries)
    bundle = {"path": output, "kernels": kernels, "modules": len(entries) - kernels, "problems": problems}
    about_list = check.about_list(launches, runs, was_replayed=not program)
    return check.findings(runs, were_named=True) | about_list | {"bundle": bundle}


def render(data: Findings) -> list[Block]:
    bundle = data["bundle"]
    page = check.render(data, registers=False)
    page += [
        f"The first launch will build Triton's C modules, since that failed here: {why}" for why in bundle["problems"]
    ]
    contents = f"{counted(bundle['kernels'], 'compiled kernel')} and {counted(bundle['modules'], 'C module')}"
    return [*page, f"{bundle['path']} has {contents}."]
