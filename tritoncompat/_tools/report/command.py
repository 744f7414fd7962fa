"""Everything known about this Triton for some targets, as the JSON that docs/reference/stability.md describes."""

from __future__ import annotations

import dataclasses
import os
import platform
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from tritoncompat import __version__
from tritoncompat._base import packages, secrets
from tritoncompat._shim.probes.catalogue import FEATURES
from tritoncompat._shim.probes.session import Record, Session
from tritoncompat._shim.targets import current_target, limits
from tritoncompat._tools.layout import Block, Facts, Heading, Table, Verbatim, shown
from tritoncompat._triton import driver, knobs
from tritoncompat._triton.targets import Target
from tritoncompat.errors import TargetError, UnsupportedError

SCHEMA_VERSION = 1
DEFAULT_TARGETS = ("sm_80", "sm_90", "sm_100", "gfx942", "gfx950")
SWITCHES = ("async_copy", "buffer_ops")
# Options that are no choice: they repeat the target, or hold paths into Triton's folder.
IMPLIED_OPTIONS = ("arch", "backend_name", "extern_libs")

Report = dict[str, Any]


def live_targets() -> tuple[list[Target], str]:
    """The target of each device, and why they cannot be listed if that is so."""
    try:
        return [target for device in driver.devices() if (target := current_target(device.index))], ""
    except (TargetError, UnsupportedError) as error:
        return [], str(error)


def collect(
    targets: Sequence[Target], features: Sequence[str], progress: Callable[[int], None] = lambda total: None
) -> Report:
    """Probe `features` for each target. With no target: the live devices or, failing those, `DEFAULT_TARGETS`."""
    live, device_problem = live_targets()
    targets = list(dict.fromkeys(targets or live or map(Target.parse, DEFAULT_TARGETS)))

    def column(target: Target) -> dict[str, Any]:
        return _describe(target, features, lambda: progress(len(targets) * len(features)))

    with Session() as session:
        build = session.build()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        columns = dict(zip(map(str, targets), pool.map(column, targets), strict=True))
    return {
        "schema_version": SCHEMA_VERSION,
        **versions(build, session.install.path),
        "devices": [
            {
                "index": device.index,
                "name": device.name,
                "target": str(target),
                "shared_memory": device.shared_memory,
                "multiprocessors": device.multiprocessors,
            }
            for device, target in zip(driver.devices() if live else (), live, strict=True)
        ],
        "device_problem": device_problem,
        "environment": secrets.hide_named(knobs.variables()),
        "knobs": secrets.hide_named(build.get("knobs", {})),
        "targets": columns,
    }


def versions(build: Record, path: str | None) -> dict[str, Any]:
    """Return the fields that name this library, Python, the Triton at `path` and torch."""
    owner = next(iter(packages.triton_owners(path)), None)
    torch = packages.torch()
    return {
        "tritoncompat": __version__,
        "python": platform.python_version(),
        "triton": {
            "usable": build["status"] == "native",
            "problem": "" if build["status"] == "native" else build["reason"],
            "version": build.get("version"),
            "path": path,
            "distribution": owner and owner.metadata["Name"],
            "distribution_version": owner and owner.version,
        },
        "torch": {"version": torch and torch.version},
    }


def _describe(target: Target, features: Sequence[str], advance: Callable[[], None]) -> dict[str, Any]:
    with Session(target) as session:
        answers = {}
        for name in features:
            answers[name] = _answer(session.feature(name))
            advance()
        switches = {name: session.feature(name, switch_on=False)["status"] for name in SWITCHES}
        return {
            "backend": target.backend,
            "warp_size": target.warp_size,
            "limits": dataclasses.asdict(limits(target)),
            "compiles": _answer(session.control()),
            "features": answers,
            "enabled": {name: None if status == "unknown" else status == "native" for name, status in switches.items()},
            "options": session.job("options").get("value"),
        }


def _answer(record: Record) -> dict[str, str]:
    return {name: record[name] for name in ("status", "reason", "evidence")}


def render(data: Report) -> list[Block]:
    targets = data["targets"]

    def rows(title: str, names: Any, cell: Any) -> list[list[str]]:
        return [[title, *targets], *([name, *(cell(column, name) for column in targets.values())] for name in names)]

    limits = {"shared memory, bytes": "shared_memory", "tensor memory, columns": "tensor_memory"}
    features = next(iter(targets.values()))["features"]
    page: list[Block] = [
        _machine(data),
        Table(rows("Limits", limits, lambda column, name: _number(column["limits"][limits[name]]))),
        Table(rows("Features", features, lambda column, name: _status(column["features"][name]["status"]))),
        "Emulated: compiles without the hardware. For the reasons, add --explain FEATURE.",
    ]
    if not data["triton"]["usable"]:
        return [*page, "`tritoncompat doctor` names the cure."]
    reasons = [(name, c["compiles"]["reason"]) for name, c in targets.items() if c["compiles"]["status"] != "native"]
    if reasons:
        page.append(Facts(reasons))
    words = {True: "on", False: "off", None: "unknown"}
    page.append(Table(rows("In effect now", SWITCHES, lambda column, name: words[column["enabled"][name]])))
    if options := _options(targets):
        page += [Heading("Option defaults"), Facts(options)]
    groups: dict[str, dict[str, Any]] = {}
    for path, value in data["knobs"].items():
        group, _, knob = path.partition(".")
        if value not in (False, "") and (value is not None or (knob.startswith("use_") and group == "amd")):
            groups.setdefault(group, {})[knob] = value
    settings = [(group, _pairs(values)) for group, values in groups.items()]
    settings.append(("environment", _pairs(data["environment"]) or "no Triton variables"))
    return [*page, Heading("Knobs that are not off"), Facts(settings)]


def explanation(data: Report, feature: str) -> list[Block]:
    page: list[Block] = [Heading(feature), FEATURES[feature].summary]
    for name, column in data["targets"].items():
        answer = column["features"][feature]
        page.append(Facts([(name, f"{answer['status']}: {answer['reason']}")]))
        if answer["evidence"]:
            page.append(Verbatim(answer["evidence"]))
    return page


def build_name(triton: dict[str, Any]) -> str:
    version, released = triton.get("version"), triton.get("distribution_version")
    if not released:
        return str(version or ("unusable" if triton.get("path") else "none"))
    return f"{triton.get('distribution')} {released}" + (
        "" if version in (None, released) else f" (calls itself {version})"
    )


def _machine(data: Report) -> Facts:
    triton = data["triton"]
    devices = [f"{device['index']}: {device['name']} ({device['target']})" for device in data["devices"]]
    facts = [
        ("Triton", build_name(triton)),
        ("Path", triton["path"]),
        ("Problem", triton["problem"]),
        ("torch", data["torch"]["version"] or "not installed"),
        ("Python", data["python"]),
        ("Devices", ", ".join(devices) or data["device_problem"] or "none"),
    ]
    return Facts([(label, text) for label, text in facts if text])


def _options(targets: dict[str, Any]) -> list[tuple[str, str]]:
    """For each backend what its targets share, then what each has of its own."""
    lines = []
    for backend in dict.fromkeys(column["backend"] for column in targets.values()):
        group = {
            name: {key: value for key, value in column["options"].items() if key not in IMPLIED_OPTIONS}
            for name, column in targets.items()
            if column["backend"] == backend and column["options"]
        }
        first = next(iter(group.values()), {})
        shared = {key: value for key, value in first.items() if all(other[key] == value for other in group.values())}
        lines.append((backend, _pairs(shared)))
        for name, options in group.items():
            lines.append((name, _pairs({key: value for key, value in options.items() if key not in shared})))
    return [(label, text) for label, text in lines if text]


def _pairs(values: dict[str, Any]) -> str:
    return " ".join(f"{name}={shown(value)}" for name, value in values.items())


def _number(value: int | None) -> str:
    return "unknown" if value is None else f"{value:,}"


def _status(status: str) -> str:
    return "no" if status == "unsupported" else status
