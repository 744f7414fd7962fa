"""Find what is wrong with this machine's Triton, and say how to cure it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TypedDict

from tritoncompat._tools.doctor import caches, compiling, private_names, running, variables
from tritoncompat._tools.doctor.checks import Check, CheckJson, is_command
from tritoncompat._tools.doctor.installation import Installation
from tritoncompat._tools.layout import Block, Facts, Unbroken, counted
from tritoncompat._tools.report import command as report
from tritoncompat._triton.targets import Target


class Diagnosis(TypedDict):
    """The JSON that docs/reference/doctor.md describes."""

    faults: int
    checks: list[CheckJson]


def examine(targets: Sequence[Target] = ()) -> Diagnosis:
    checks = list(_checks(targets))
    return {"faults": sum(check.level == "fault" for check in checks), "checks": [check.as_json() for check in checks]}


def _checks(targets: Sequence[Target]) -> Iterator[Check]:
    installation = Installation()
    live, device_problem = report.live_targets()
    triton = installation.triton()
    is_usable = triton.level == "ok"

    yield triton
    yield from installation.conflicts()
    yield from installation.torch(triton_imports=is_usable)
    yield compiling.c_compiler(installation)
    yield from caches.examine()
    yield from variables.of_tritoncompat()
    if is_usable:
        for target in dict.fromkeys([*targets, *live]):
            yield from compiling.target(target, installation)
        yield from compiling.language(installation)
        yield from variables.of_triton(installation)
        yield from private_names.examine(installation)
        yield from running.libcuda(live, installation)
        yield running.interpreter(installation)

    # A GPU of a vendor other than NVIDIA and AMD is found through Triton.
    if device_problem and not is_usable and "import triton" in device_problem:
        yield Check("gpu", "remark", "Whether there is a GPU is unknown until Triton imports.")
    elif device_problem:
        yield Check("gpu", "fault", device_problem, "Repair or reinstall the GPU's driver.")
    elif not live:
        yield Check("gpu", "remark", "No GPU was found. Probing and compiling for a named target need none.")
    elif is_usable:
        yield from running.gpu(live[0], installation)


def render(diagnosis: Diagnosis) -> list[Block]:
    lines: list[tuple[str, str]] = []
    for check in diagnosis["checks"]:
        label = "FAULT" if check["level"] == "fault" else check["level"]
        lines.append((label, f"{check['check']}: {check['message']}"))
        if cure := check["cure"]:
            lines.append(("  cure", Unbroken(cure) if is_command(cure) else cure))
    return [Facts(lines), f"{counted(diagnosis['faults'], 'fault').capitalize()}."]
