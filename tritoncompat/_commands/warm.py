"""`warm`: compile all that an unmodified program needs into a bundle, with no GPU."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Sequence

from tritoncompat._commands import check
from tritoncompat._commands.check import Findings
from tritoncompat._commands.layout import Block, counted
from tritoncompat._dry_run import bundling
from tritoncompat._dry_run import runner as rehearsal
from tritoncompat._dry_run.records import Bundled
from tritoncompat._programs import children
from tritoncompat._triton.libcuda import stand_in_libcuda


def warm(program: Sequence[str], spellings: Sequence[str], output: str, progress: Callable[[str], None]) -> Findings:
    check.require_triton()
    gpus = rehearsal.gpus(spellings)
    children.command_line(program)
    bundling.check_output(output)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        cache = os.path.join(folder, "cache")
        os.mkdir(cache)
        variables = {
            "TRITON_CACHE_DIR": cache,
            "TRITONCOMPAT_CACHE_DIR": os.path.join(folder, "answers"),
            **stand_in_libcuda(folder),
        }
        rehearsals = rehearsal.rehearse(program, gpus, folder, progress, for_bundle=variables)
        manifest = bundling.pack(cache, rehearsals, output)
    entries = [] if manifest is None else list(manifest.entries.values())
    problems = sorted({fact.problem for run in rehearsals for fact in run.all(Bundled) if fact.problem})
    kernels = sum(entry.group is not None for entry in entries)
    bundle = {"path": output, "kernels": kernels, "modules": len(entries) - kernels, "problems": problems}
    return check.findings(rehearsals, were_named=True) | {"bundle": bundle}


def render(data: Findings) -> list[Block]:
    bundle = data["bundle"]
    page = check.render(data, registers=False)
    page += [
        f"The first launch will build Triton's C modules, since that failed here: {why}" for why in bundle["problems"]
    ]
    contents = f"{counted(bundle['kernels'], 'compiled kernel')} and {counted(bundle['modules'], 'C module')}"
    return [*page, f"{bundle['path']} has {contents}."]
