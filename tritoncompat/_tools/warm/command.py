"""`warm`: compile all that an unmodified program needs into a bundle, with no GPU."""

from __future__ import annotations

import os
from collections.abc import Sequence

from tritoncompat._tools.check import command as check
from tritoncompat._tools.check import page as check_page
from tritoncompat._tools.check import runner
from tritoncompat._tools.check.records import Bundled
from tritoncompat._tools.check.result import CheckResult
from tritoncompat._tools.check.runner import Options
from tritoncompat._tools.layout import Block, Lines, counted
from tritoncompat._tools.layout.output import Progress
from tritoncompat._tools.program.sandbox import Sandbox
from tritoncompat._tools.warm import bundling
from tritoncompat._tools.warm.libcuda import stand_in_libcuda


def warm(options: Options, spellings: Sequence[str], output: str, box: Sandbox, progress: Progress) -> CheckResult:
    """Check the program with an empty cache, and add what that fills to the bundle in the folder `output`."""
    check.require_triton()
    gpus = runner.gpus(spellings)
    runner.command_line(options.program, options.launches)  # bad usage must not leave an empty output folder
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
    kernels = sum(entry.group is not None for entry in entries)
    result = check.result_of(options, runs, were_named=True)
    result["bundle"] = {
        "path": output,
        "kernels": kernels,
        "modules": len(entries) - kernels,
        "problems": sorted({fact.problem for run in runs for fact in run.all(Bundled) if fact.problem}),
    }
    return result


def render(result: CheckResult, *, verbose: bool = False) -> list[Block]:
    """Return the page of `check`, with the bundle's contents before its last sentence."""
    bundle = result["bundle"]
    *findings, conclusion = check_page.render(result, verbose=verbose)
    lines = [
        f"The first launch will build Triton's C modules, since that failed here: {why}" for why in bundle["problems"]
    ]
    contents = f"{counted(bundle['kernels'], 'compiled kernel')} and {counted(bundle['modules'], 'C module')}"
    return [*findings, Lines([*lines, f"{bundle['path']} has {contents}."]), conclusion]
