"""`warm`: compile all that an unmodified program needs into a bundle, with no GPU."""

from __future__ import annotations

import os
from collections.abc import Sequence

from tritoncompat._tools.check import command as check
from tritoncompat._tools.check import page as check_page
from tritoncompat._tools.check import runner
from tritoncompat._tools.check.command import Findings
from tritoncompat._tools.check.records import Bundled
from tritoncompat._tools.check.runner import Options, Progress
from tritoncompat._tools.layout import Block, Lines, counted
from tritoncompat._tools.program.sandbox import Sandbox
from tritoncompat._tools.warm import bundling
from tritoncompat._tools.warm.libcuda import stand_in_libcuda


def warm(options: Options, spellings: Sequence[str], output: str, box: Sandbox, progress: Progress) -> Findings:
    check.require_triton()
    gpus = runner.gpus(spellings)
    runner.command_line(options.program, options.launches)
    bundling.check_output(output)
    cache = os.path.join(box.shared, "cache")
    os.mkdir(cache)
    variables = {
        "TRITON_CACHE_DIR": cache,
        "TRITONCOMPAT_CACHE_DIR": os.path.join(box.shared, "answers"),
        **stand_in_libcuda(box.shared),
    }
    runs = runner.run_all(options, gpus, box, progress, cache=cache, variables=variables)
    manifest = bundling.pack(cache, runs, output)
    entries = [] if manifest is None else list(manifest.entries.values())
    problems = sorted({fact.problem for run in runs for fact in run.all(Bundled) if fact.problem})
    kernels = sum(entry.group is not None for entry in entries)
    bundle = {"path": output, "kernels": kernels, "modules": len(entries) - kernels, "problems": problems}
    return check.findings(options, runs, were_named=True) | check.about_list(options, runs) | {"bundle": bundle}


def render(data: Findings) -> list[Block]:
    bundle = data["bundle"]
    page = check_page.render(data, registers=False)
    lines = [
        f"The first launch will build Triton's C modules, since that failed here: {why}" for why in bundle["problems"]
    ]
    contents = f"{counted(bundle['kernels'], 'compiled kernel')} and {counted(bundle['modules'], 'C module')}"
    return [*page[:-1], Lines([*lines, f"{bundle['path']} has {contents}."]), page[-1]]  # the verdict comes last
