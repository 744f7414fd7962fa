"""A report as a page."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping

from tritoncompat._shim.probes.catalogue import FEATURES
from tritoncompat._tools.layout import Block, Facts, Heading, Table, Verbatim, shown
from tritoncompat._tools.report.result import IMPLIED_OPTIONS, Report, TargetReport, TritonBuild

_LIMITS = {"shared memory, bytes": "shared_memory", "tensor memory, columns": "tensor_memory"}
_SWITCH_WORDS = {True: "on", False: "off", None: "unknown"}


def render(report: Report) -> list[Block]:
    targets = report["targets"]
    first = next(iter(targets.values()))
    page: list[Block] = [
        _machine(report),
        _table("Limits", _LIMITS, targets, _limit),
        _table("Features", first["features"], targets, _feature),
        "Emulated: compiles without the hardware. For the reasons, add --explain FEATURE.",
    ]
    if not report["triton"]["usable"]:
        return [*page, "`tritoncompat doctor` names the cure."]

    unsupported_targets = [
        (name, target["compiles"]["reason"])
        for name, target in targets.items()
        if target["compiles"]["status"] != "native"
    ]
    if unsupported_targets:
        page.append(Facts(unsupported_targets))
    page.append(_table("In effect now", first["enabled"], targets, _switch))
    if options := _options(targets):
        page += [Heading("Option defaults"), Facts(options)]
    return [*page, Heading("Knobs that are not off"), _settings(report)]


def explanation(report: Report, feature: str) -> list[Block]:
    """Return the page of `--explain`."""
    page: list[Block] = [Heading(feature), FEATURES[feature].summary]
    for name, target in report["targets"].items():
        answer = target["features"][feature]
        page.append(Facts([(name, f"{answer['status']}: {answer['reason']}")]))
        if answer["evidence"]:
            page.append(Verbatim(answer["evidence"]))
    return page


def build_name(triton: TritonBuild) -> str:
    version = triton.get("version")
    released = triton.get("distribution_version")
    if not released:
        return version or ("unusable" if triton.get("path") else "none")
    name = f"{triton.get('distribution')} {released}"
    return name if version in (None, released) else f"{name} (calls itself {version})"


def _machine(report: Report) -> Facts:
    triton = report["triton"]
    devices = [f"{device['index']}: {device['name']} ({device['target']})" for device in report["devices"]]
    facts = [
        ("Triton", build_name(triton)),
        ("Path", triton["path"]),
        ("Problem", triton["problem"]),
        ("torch", report["torch"]["version"] or "not installed"),
        ("Python", report["python"]),
        ("Devices", ", ".join(devices) or report["device_problem"] or "none"),
    ]
    return Facts([(label, text) for label, text in facts if text])


def _table(
    title: str, names: Iterable[str], targets: Mapping[str, TargetReport], cell: Callable[[TargetReport, str], str]
) -> Table:
    """Return a table with a row for each name, and a column for each target."""
    rows = [[name, *(cell(target, name) for target in targets.values())] for name in names]
    return Table([[title, *targets], *rows])


def _limit(target: TargetReport, label: str) -> str:
    value = target["limits"][_LIMITS[label]]
    return "unknown" if value is None else f"{value:,}"


def _feature(target: TargetReport, name: str) -> str:
    status = target["features"][name]["status"]
    return "no" if status == "unsupported" else status


def _switch(target: TargetReport, name: str) -> str:
    return _SWITCH_WORDS[target["enabled"][name]]


def _options(targets: Mapping[str, TargetReport]) -> list[tuple[str, str]]:
    """For each backend, list the defaults that its targets share, and then those that each target has of its own."""
    by_backend: dict[str, dict[str, dict[str, object]]] = {}
    for name, target in targets.items():
        if target["options"]:
            options = {key: value for key, value in target["options"].items() if key not in IMPLIED_OPTIONS}
            by_backend.setdefault(target["backend"], {})[name] = options

    lines = []
    for backend, by_target in by_backend.items():
        first, *others = by_target.values()
        shared = {key: value for key, value in first.items() if all(other[key] == value for other in others)}
        lines.append((backend, _pairs(shared)))
        for name, options in by_target.items():
            lines.append((name, _pairs({key: value for key, value in options.items() if key not in shared})))
    return [(label, text) for label, text in lines if text]


def _settings(report: Report) -> Facts:
    """List the knobs that are not off, by their group, and Triton's environment variables."""
    groups: dict[str, dict[str, object]] = {}
    for path, value in report["knobs"].items():
        group, _, knob = path.partition(".")
        # For AMD's switches, None does not mean off: it leaves the choice to the GPU's architecture.
        is_automatic = value is None and group == "amd" and knob.startswith("use_")
        if is_automatic or value not in (None, False, ""):
            groups.setdefault(group, {})[knob] = value
    lines = [(group, _pairs(values)) for group, values in groups.items()]
    return Facts([*lines, ("environment", _pairs(report["environment"]) or "no Triton variables")])


def _pairs(values: Mapping[str, object]) -> str:
    return " ".join(f"{name}={shown(value)}" for name, value in values.items())
