"""Collect everything that is known about this Triton for some targets."""

from __future__ import annotations

import dataclasses
import os
import platform
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from tritoncompat import __version__
from tritoncompat._base import packages, secrets
from tritoncompat._shim.probes.session import Record, Session
from tritoncompat._shim.targets import current_target, limits
from tritoncompat._tools.report.result import SCHEMA_VERSION, Answer, Device, Report, TargetReport, Versions
from tritoncompat._triton import driver, knobs
from tritoncompat._triton.targets import Target
from tritoncompat.errors import TargetError, UnsupportedError

DEFAULT_TARGETS = ("sm_80", "sm_90", "sm_100", "gfx942", "gfx950")

# The features that a knob switches on or off.
_SWITCHES = ("async_copy", "buffer_ops")


def live_targets() -> tuple[list[Target], str]:
    """Return the target of each device. If they cannot be listed, return none, with the reason."""
    try:
        return [target for device in driver.devices() if (target := current_target(device.index))], ""
    except (TargetError, UnsupportedError) as error:
        return [], str(error)


def collect(
    targets: Sequence[Target], features: Sequence[str], progress: Callable[[int], None] = lambda total: None
) -> Report:
    """Probe `features` for each target. With no target, take the live devices, or failing those `DEFAULT_TARGETS`.

    `progress` is called after each probe, with the count of all.
    """
    live, device_problem = live_targets()
    targets = list(dict.fromkeys(targets or live or map(Target.parse, DEFAULT_TARGETS)))

    def describe(target: Target) -> TargetReport:
        return _describe(target, features, lambda: progress(len(targets) * len(features)))

    with Session() as session:
        build = session.build()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        by_target = dict(zip(map(str, targets), pool.map(describe, targets), strict=True))
    return {
        "schema_version": SCHEMA_VERSION,
        **versions(build, session.install.path),
        "devices": _devices(live),
        "device_problem": device_problem,
        "environment": dict(secrets.hide_named(knobs.variables())),
        "knobs": dict(secrets.hide_named(build.get("knobs", {}))),
        "targets": by_target,
    }


def versions(build: Record, path: str | None) -> Versions:
    """Return the fields that name this library, Python, the Triton at `path` and torch."""
    owner = next(iter(packages.triton_owners(path)), None)
    torch = packages.torch()
    is_usable = build["status"] == "native"
    return {
        "tritoncompat": __version__,
        "python": platform.python_version(),
        "triton": {
            "usable": is_usable,
            "problem": "" if is_usable else build["reason"],
            "version": build.get("version"),
            "path": path,
            "distribution": owner.metadata["Name"] if owner else None,
            "distribution_version": owner.version if owner else None,
        },
        "torch": {"version": torch.version if torch else None},
    }


def _devices(live: Sequence[Target]) -> list[Device]:
    if not live:  # the driver may be broken
        return []
    return [
        {
            "index": device.index,
            "name": device.name,
            "target": str(target),
            "shared_memory": device.shared_memory,
            "multiprocessors": device.multiprocessors,
        }
        for device, target in zip(driver.devices(), live, strict=True)
    ]


def _describe(target: Target, features: Sequence[str], advance: Callable[[], None]) -> TargetReport:
    with Session(target) as session:
        answers = {}
        for name in features:
            answers[name] = _answer(session.feature(name))
            advance()
        switches = {name: session.feature(name, switch_on=False)["status"] for name in _SWITCHES}
        return {
            "backend": target.backend,
            "warp_size": target.warp_size,
            "limits": dataclasses.asdict(limits(target)),
            "compiles": _answer(session.control()),
            "features": answers,
            "enabled": {name: None if status == "unknown" else status == "native" for name, status in switches.items()},
            "options": session.job("options").get("value"),
        }


def _answer(record: Record) -> Answer:
    return {"status": record["status"], "reason": record["reason"], "evidence": record["evidence"]}
