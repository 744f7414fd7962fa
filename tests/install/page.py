"""Write docs/reference/polyfills.md from the catalogue. It asks no probe, so it is the same on every Triton."""

import textwrap

from tests.support.processes import ROOT
from tritoncompat._install.polyfills import catalogue
from tritoncompat._install.polyfills.entry import HostSample

PATH = ROOT / "docs" / "reference" / "polyfills.md"

_HEAD = """\
# Polyfills

Under [`run` and `install`](../guides/run.md#polyfills), what would raise on this Triton and works on another release
is filled in. Each entry has a probe that says whether the installed Triton needs it, and none goes by a version
number. The names below are those that `run` gives at exit. "Fix" says whether [`scan --fix`](scan.md) can rewrite the
source, so that it works without `run`.

`python -m tests.install.page` writes this page from `tritoncompat/_install/polyfills/entries/`.
"""

_SECTIONS = {
    "Kernels": "These act in your jitted functions, and only in a kernel that stock Triton refuses.",
    "Host code": "These act on imports, on calls of Triton's Python API, and on launches.",
    "Another release's rules": (
        "A kernel gets one of these as a whole, if it compiles in no other way, or if it has a form that only those "
        "releases take."
    ),
    "Wrong results": "Stock Triton takes these, and may give a wrong result or abort. Their cache key changes.",
    "Not filled in": "These keep Triton's error, with a note.",
}


def section_of(polyfill):
    if not polyfill.samples:
        return "Not filled in"
    if polyfill.last_resort:
        return "Another release's rules"
    if polyfill.distrusts is not None or polyfill.is_correction:
        return "Wrong results"
    hooks = vars(polyfill.hooks)
    has_kernel_hooks = any(hooks[event] for event in hooks.keys() - {"install", "refusal"})
    is_host = any(isinstance(sample, HostSample) or "def launch(" in sample.source for sample in polyfill.samples)
    return "Host code" if is_host and not has_kernel_hooks else "Kernels"


def as_cell(summary):
    """A bar would end the cell, and `kernel[grid](...)` reads as a link to the test of the docs' links."""
    return summary.replace("|", "\\|").replace("](...)", "]")


def text():
    parts = [_HEAD]
    for title, introduction in _SECTIONS.items():
        rows = [
            f"| `{each.name}` | {as_cell(each.summary)} | {'Yes' if each.rewrites else ''} |\n"
            for each in catalogue.entries()
            if section_of(each) == title
        ]
        if rows:
            table = "| Name | What it does | Fix |\n| --- | --- | --- |\n" + "".join(rows)
            parts.append(f"## {title}\n\n{textwrap.fill(introduction, 120)}\n\n{table}")
    return "\n".join(parts)


if __name__ == "__main__":
    PATH.write_text(text())
