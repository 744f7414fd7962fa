"""Check that kernels launch and give right results, in the interpreter and on the GPU. Each runs in a child."""

from __future__ import annotations

import importlib.util
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib import metadata

from packaging.version import Version

from tritoncompat._tools.doctor.checks import UNKNOWN, Check, Level, pip
from tritoncompat._tools.doctor.installation import Installation
from tritoncompat._triton.targets import Target

_LAUNCHES = "tritoncompat._tools.doctor.in_child.launches"


@dataclass(frozen=True)
class _Miscompile:
    """A known bug of some release, which the `function` of `in_child/miscompiles.py` tries."""

    function: str
    code: str
    cure: str
    symptom: str = ""


_MISCOMPILES = (
    _Miscompile(
        "sum_beside_dot",
        "a pipelined loop that sums a tile and also passes it, transposed, to tl.dot",
        "Avoid 2 and 3 stages in such a loop. autotune(verify=True) and `tritoncompat run --verify` leave them out.",
    ),
    _Miscompile(
        "empty_inner_loop",
        "an empty inner loop under tl.range(flatten=True)",
        "Avoid flatten=True where the inner loop can be empty. verify=True cannot see it, since every build has it.",
        symptom=", which runs although it should not",
    ),
)


def libcuda(live: Sequence[Target], installation: Installation) -> Iterator[Check]:
    """Check that Triton finds NVIDIA's driver library. It asks /sbin/ldconfig, which NixOS and some images lack."""
    has_nvidia = any(target.backend == "cuda" for target in live)
    if live and not has_nvidia:
        return
    with installation.child() as child:
        outcome = child.call("tritoncompat._tools.doctor.in_child.nvidia:search_for_libcuda")
    if outcome.kind != "returned":
        if has_nvidia:
            yield Check("libcuda", "remark", f"Whether Triton finds libcuda.so.1 is unknown: {outcome.problem}")
        return
    error = outcome.value["error"]
    cure = "Set TRITON_LIBCUDA_PATH to the folder that holds libcuda.so.1, such as /run/opengl-driver/lib on NixOS."
    if error and has_nvidia:
        yield Check("libcuda", "fault", f"Triton's search for libcuda.so.1 fails, and a launch needs it: {error}", cure)
    elif outcome.value["lacks_program"]:  # such a system may also keep the driver from our own search for a GPU
        yield Check(
            "libcuda", "remark", f"With an NVIDIA GPU, Triton's search for libcuda.so.1 would fail: {error}", cure
        )


def interpreter(installation: Installation) -> Check:
    if missing := [name for name in ("torch", "numpy") if importlib.util.find_spec(name) is None]:
        return Check("interpreter", "remark", f"Not tried, since it needs {' and '.join(missing)}.")
    with installation.child(TRITON_INTERPRET="1") as child:
        outcomes = {
            "a kernel": child.call(f"{_LAUNCHES}:is_right", "cpu", False),
            "a loop with run-time bounds": child.call(f"{_LAUNCHES}:is_right", "cpu", True),
        }
    version = next((dist.version for dist in metadata.distributions(name="numpy")), "0")

    # With numpy 2, early releases compute wrong values, or fail since arrays no longer convert to scalars.
    is_wrong = any(outcome.value is False for outcome in outcomes.values())
    fails_on_scalars = any("scalars" in outcome.problem for outcome in outcomes.values())
    is_due_to_numpy = Version(version).major >= 2 and (is_wrong or fails_on_scalars)
    cure = pip("install", "numpy<2") if is_due_to_numpy else UNKNOWN
    if is_wrong:
        message = f"With numpy {version}, TRITON_INTERPRET=1 silently computes wrong values."
        return Check("interpreter", "fault", message, cure)
    for what, outcome in outcomes.items():
        if outcome.kind != "returned":  # a loud failure harms only those who use the interpreter
            level: Level = "fault" if os.environ.get("TRITON_INTERPRET") == "1" else "remark"
            message = f"With numpy {version}, TRITON_INTERPRET=1 fails on {what}: {outcome.problem}"
            return Check("interpreter", level, message, cure)
    return Check("interpreter", "ok", f"It computes right values with numpy {version}.")


def gpu(target: Target, installation: Installation) -> Iterator[Check]:
    if importlib.util.find_spec("torch") is None:
        yield Check("gpu", "remark", f"No kernel was launched on {target}, since that needs torch.")
        return
    device = "cuda" if target.backend == "hip" else target.backend
    with installation.child() as child:
        if reason := child.call(f"{_LAUNCHES}:why_torch_sees_no_gpu", device).value:
            cure = "Install a build of torch for this GPU and its driver."
            yield Check("gpu", "fault", f"torch does not see the {target}: {reason}.", cure)
            return
        outcome = child.call(f"{_LAUNCHES}:is_right", device, True)
    if outcome.value:
        yield Check("gpu", "ok", f"A kernel ran on {target} and gave the right result.")
        yield from (_try(each, target, device, installation) for each in _MISCOMPILES)
    else:
        message = f"A kernel on {target} failed: {outcome.problem or 'its result is wrong'}"
        yield Check("gpu", "fault", message, f"Fix any other fault first. {UNKNOWN}")


def _try(bug: _Miscompile, target: Target, device: str, installation: Installation) -> Check:
    with installation.child() as child:
        outcome = child.call(f"tritoncompat._tools.doctor.in_child.miscompiles:{bug.function}", device)
    if outcome.kind != "returned":
        message = f"It is unknown whether this Triton is right on {bug.code}: {outcome.problem}"
        return Check("miscompile", "remark", message)
    if outcome.value:
        return Check("miscompile", "ok", f"This Triton is right on {bug.code}.")
    message = f"On {target}, this Triton gives a wrong result for {bug.code}{bug.symptom}."
    return Check("miscompile", "remark", message, bug.cure)
