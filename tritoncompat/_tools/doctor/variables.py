"""Find environment variables, Triton's and ours, that are ignored, have a bad value, or cause a failure."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable, Collection, Iterator

from tritoncompat._autotune.launch_lists import launch_list
from tritoncompat._autotune.winners import file
from tritoncompat._base import settings
from tritoncompat._shim.probes.session import Session
from tritoncompat._tools.doctor.checks import Check, culprits, unsetting
from tritoncompat._tools.doctor.installation import Installation
from tritoncompat._triton import knobs
from tritoncompat._triton.targets import Target
from tritoncompat.errors import InputError

_VARIABLES_WITH_A_CLASS = ("TRITON_CACHE_MANAGER", "TRITON_REMOTE_CACHE_BACKEND")
_PATHS_THAT_TRITON_CREATES = ("TRITON_REPRODUCER_PATH",)


def of_triton(installation: Installation) -> Iterator[Check]:
    """Check that this Triton reads each of its variables that is set, and that the value leads somewhere."""
    # TRITON_SERVER_* belongs to NVIDIA's inference server, and other prefixes are shared with other programs.
    values = {
        name: value
        for name, value in knobs.variables().items()
        if name.startswith(("TRITON_", "AMDGCN_", "NVPTX_")) and not name.startswith("TRITON_SERVER_")
    }
    with Session() as session:
        record = session.job("unread", list(values)) if values else {"value": []}
    if "value" not in record:
        yield Check("variables", "remark", f"Which variables this Triton reads is unknown: {record['reason']}.")
        return
    faults = {}
    for name, value in values.items():
        if name in record["value"]:
            faults[name] = "is ignored: no code of this Triton reads it"
        elif value and (problem := _problem_with(name, value, installation)):
            faults[name] = problem
    for name, problem in faults.items():
        yield Check("variables", "fault", f"{name} {problem}.", unsetting(name))
    if not faults:
        yield Check("variables", "ok", "No Triton variable is set in vain.")


def _problem_with(name: str, value: str, installation: Installation) -> str:
    if name in _VARIABLES_WITH_A_CLASS:
        outcome = installation.ask("imports", None, value)
        return "" if outcome.kind == "returned" else f"names {value}, which does not import: {outcome.problem}"
    if not name.endswith("_PATH") or name in _PATHS_THAT_TRITON_CREATES or shutil.which(value):
        return ""
    if name.startswith("TRITON_PTXAS"):
        return f"is ignored: there is no program {value}"
    return "" if os.path.exists(value) else f"names {value}, which does not exist"


def of_tritoncompat() -> Iterator[Check]:
    """Check our own variables now. A tune would also report a bad value, but only once it needs that variable."""
    readers = {
        "TRITONCOMPAT_WORKERS": lambda: settings.workers(None),
        "TRITONCOMPAT_BUDGET": lambda: settings.budget(None),
        "TRITONCOMPAT_VERIFY": lambda: settings.verify(None),
        "TRITONCOMPAT_FROZEN": settings.frozen,
        "TRITONCOMPAT_FORK": settings.may_fork,
        "TRITONCOMPAT_COMPILE_TIMEOUT": settings.compile_timeout,
    }
    for name, read in readers.items():
        try:
            read()
        except InputError as error:
            yield Check("variables", "fault", str(error), unsetting(name))
    named_files: dict[str, tuple[str | None, Callable[[str], object]]] = {
        "TRITONCOMPAT_WINNERS": (settings.winners(), file.read),
        "TRITONCOMPAT_LAUNCHES": (settings.launches(), lambda path: launch_list.at(path).read()),
    }
    for name, (path, load) in named_files.items():
        try:
            if path is not None:
                load(path)
        except InputError as error:
            yield Check("variables", "fault", f"{name} names a file that does not load. {error}", unsetting(name))
    if (bundle := settings.bundle()) is not None and not os.path.isdir(bundle):
        message = f"TRITONCOMPAT_BUNDLE names {bundle}, which is no folder."
        yield Check("variables", "fault", message, unsetting("TRITONCOMPAT_BUNDLE"))


def behind_failure(gpu: Target, installation: Installation, feature: str | None = None) -> str:
    """Name the variables without which a feature, or else a plain kernel, compiles. Return "" if none is to blame."""

    def compiles_without(names: Collection[str]) -> bool:
        if feature is None:
            outcome = installation.ask("control", gpu, unset=names)
        else:
            outcome = installation.ask("feature", gpu, feature, True, unset=names)
        return outcome.kind == "returned" and outcome.value["status"] in ("native", "emulated")

    suspects = [name for name in (*knobs.variables(), "TMPDIR") if name in os.environ and name != "TRITON_CACHE_DIR"]
    return " and ".join(culprits(suspects, compiles_without))
