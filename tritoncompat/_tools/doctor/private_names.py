"""Check that Triton and torch have the private names that tritoncompat reads or patches."""

from __future__ import annotations

import importlib.util
from collections.abc import Iterator

from tritoncompat._tools.doctor.checks import Check
from tritoncompat._tools.doctor.installation import Installation

_LIBRARIES = {"triton": "Triton", "torch": "torch"}


def examine(installation: Installation) -> Iterator[Check]:
    """A missing name is a remark and no fault, since it only switches off the feature of ours that needs it."""
    with installation.child() as child:
        for module, title in _LIBRARIES.items():
            if importlib.util.find_spec(module) is None:
                continue
            outcome = child.call("tritoncompat._tools.doctor.in_child.private_names:features_off", module)
            if outcome.kind != "returned":
                yield Check("internals", "remark", f"The private names of {title} were not checked: {outcome.problem}")
            elif not outcome.value:
                yield Check("internals", "ok", f"This {title} has every private name that tritoncompat uses.")
            else:
                yield from (Check("internals", "remark", notice) for notice in outcome.value)
