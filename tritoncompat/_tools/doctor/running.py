"""Do kernels give right results, in the interpreter and on the GPU? Each runs in a child."""

from __future__ import annotations

import importlib.util
import os
from collections.abc import Iterator
from importlib import metadata
from typing import Literal

from packaging.version import Version

from tritoncompat._tools.doctor.checks import UNKNOWN, Check, pip
from tritoncompat._tools.doctor.installation import Installation
from tritoncompat._triton.targets import Target

_LAUNCHES = "tritoncompat._tools.doctor.in_child.launches"

# By a function of `_probes/miscompiles.py`: what goes wrong, and what to do about it.
_MISCOMPILES = {
    "sum_beside_dot": (
        "a pipelined loop that sums a tile and also passes it, transposed, to tl.dot",
        "Avoid 2 and 3 stages in such a loop. autotune(verify=True) and `tritoncompat run --verify` leave them out.",
    ),
    "empty_inner_loop": (
        "an empty inner loop under tl.range(flatten=True), which runs although it should not",
        "Avoid flatten=True where the inner loop can be empty. verify=True cannot see it, since every build has it.",
    ),
}


def interpreter(installation: Installation) -> Check:
    if missing := [name for name in ("torch", "numpy") if importlib.util.find_spec(name) is None]:
        return Check("interpreter", "remark", f"Not tried, since it needs {' and '.join(missing)}.")
    with installation.child(TRITON_INTERPRET="1") as child:
        outcomes = [child.call(f"{_LAUNCHES}:is_right", "cpu", loop) for loop in (False, True)]
    version = next((dist.version for dist in metadata.distributions(name="numpy")), "0")
    is_wrong = any(outcome.value is False for outcome in outcomes)
    # Its faults with numpy 2 are wrong values, and arrays that no longer convert to scalars.
    is_numpys = Version(version).major >= 2 and (is_wrong or any("scalars" in outcome.problem for outcome in outcomes))
    cure = pip("install", "numpy<2") if is_numpys else UNKNOWN
    if is_wrong:
        return Check(
            "interpreter", "fault", f"With numpy {version}, TRITON_INTERPRET=1 silently computes wrong values.", cure
        )
    for what, outcome in zip(("a kernel", "a loop with run-time bounds"), outcomes, strict=True):
        if outcome.kind != "returned":  # a loud failure harms only those who use the interpreter
            level: Literal["fault", "remark"] = "fault" if os.environ.get("TRITON_INTERPRET") == "1" else "remark"
            message = f"With numpy {version}, TRITON_INTERPRET=1 fails on {what}: {outcome.problem}"
            return Check("interpreter", level, message, cure)
    return Check("interpreter", "ok", f"It computes right values with numpy {version}.")


def gpu(target: Target, installation: Installation) -> Iterator[Check]:
    if importlib.util.find_spec("torch") is None:
        yield Check("gpu", "remark", f"No kernel was launched on {target}, since that needs torch.")
        return
    device = "cuda" if target.backend == "hip" else target.backend
    with installation.child() as child:
        blindness = child.call(f"{_LAUNCHES}:why_torch_is_blind", device).value
        outcome = None if blindness else child.call(f"{_LAUNCHES}:is_right", device, True)
    if outcome is None:
        cure = "Install a build of torch for this GPU and its driver."
        yield Check("gpu", "fault", f"torch does not see the {target}: {blindness}.", cure)
    elif outcome.value:
        yield Check("gpu", "ok", f"A kernel ran on {target} and gave the right result.")
        yield from _miscompiles(target, device, installation)
    else:
        message = f"A kernel on {target} failed: {outcome.problem or 'its result is wrong'}"
        yield Check("gpu", "fault", message, f"Mend any other fault first. {UNKNOWN}")


def _miscompiles(target: Target, device: str, installation: Installation) -> Iterator[Check]:
    for name, (what, cure) in _MISCOMPILES.items():
        with installation.child() as child:
            outcome = child.call(f"tritoncompat._tools.doctor.in_child.miscompiles:{name}", device)
        if outcome.kind != "returned":
            yield Check(
                "miscompile", "remark", f"It is unknown whether this Triton is right on {what}: {outcome.problem}"
            )
        elif outcome.value:
            yield Check("miscompile", "ok", f"This Triton is right on {what.partition(', which')[0]}.")
        else:
            yield Check("miscompile", "remark", f"On {target}, this Triton gives a wrong result for {what}.", cure)
