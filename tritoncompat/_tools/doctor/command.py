"""Find what is wrong with this machine's Triton, and say how to cure it."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

from tritoncompat._tools.doctor import caches, compiling, running, variables
from tritoncompat._tools.doctor.checks import Check, is_command
from tritoncompat._tools.doctor.installation import Installation
from tritoncompat._tools.layout import Block, Facts, Unbroken, counted
from tritoncompat._tools.report import command as report
from tritoncompat._triton.targets import Target


def examine(targets: Sequence[Target] = ()) -> dict[str, Any]:
    installation = Installation()
    live, device_problem = report.live_targets()
    checks = [installation.triton()]
    usable = checks[0].level == "ok"
    checks += [*installation.rivals(), *installation.torch(triton_imports=usable)]
    checks += [compiling.c_compiler(installation), *caches.examine(), *variables.ours()]
    if usable:
        for target in dict.fromkeys([*targets, *live]):
            checks += compiling.target(target, installation)
        checks += [
            *compiling.language(installation),
            *variables.tritons(installation),
            running.interpreter(installation),
        ]
    if device_problem and not usable and "import triton" in device_problem:  # another vendor's GPU is found through it
        checks.append(Check("gpu", "remark", "Whether there is a GPU is unknown until Triton imports."))
    elif device_problem:
        checks.append(Check("gpu", "fault", device_problem, "Repair or reinstall the GPU's driver."))
    elif not live:
        checks.append(Check("gpu", "remark", "No GPU was found. Probing and compiling for a named target need none."))
    elif usable:
        checks += running.gpu(live[0], installation)
    return {"faults": sum(check.level == "fault" for check in checks), "checks": list(map(dataclasses.asdict, checks))}


def render(data: dict[str, Any]) -> list[Block]:
    lines = []
    for check in data["checks"]:
        lines.append((check["level"].replace("fault", "FAULT"), f"{check['check']}: {check['message']}"))
        if cure := check["cure"]:
            lines.append(("  cure", Unbroken(cure) if is_command(cure) else cure))
    return [Facts(lines), f"{counted(data['faults'], 'fault').capitalize()}."]
