"""Make the support page from real reports: `save FILE` on each build, then `write FOLDER` or `check FOLDER`."""

import difflib
import json
import os
import subprocess
import sys
from pathlib import Path

from tritoncompat._shim.probes.catalogue import FEATURES
from tritoncompat._tools.layout import Heading, Table, markdown

PAGE = Path(__file__).parent / "reference/support.md"
TARGETS = ("sm_80", "sm_90", "sm_100", "sm_120", "gfx942", "gfx950")
MARKS = {"native": "yes", "emulated": "emu", "unsupported": "-", "unknown": "?"}
INTRODUCTION = """\
# Features and support

`docs/support_table.py` makes this page from a real report of each build, and CI fails when it is stale. To renew it,
run the matrix and then `tox run -e support -- write`. The library never reads it.

Every cell comes from compiling. On hardware, only sm_90 has been run: see
[what was run where](targets.md#what-was-run-where).

- `yes` is native: it works and, for a hardware feature, the compiler's output has the instruction.
- `emu` is emulated: Triton compiles it without the hardware.
- `-` is unsupported, and `?` unknown. `fb` is Meta's fork, `fbtriton`."""


def save(file: Path) -> None:
    command = [sys.executable, "-m", "tritoncompat", "--json", *(f"--target={target}" for target in TARGETS)]
    cache = {"TRITONCOMPAT_CACHE_DIR": os.environ.get("TEST_CACHE_DIR", "")}
    file.parent.mkdir(exist_ok=True)
    file.write_bytes(subprocess.check_output(command, env=os.environ | cache))


def page(folder: Path) -> str:
    reports = [json.loads(file.read_text()) for file in folder.glob("*.json")]
    if not reports:
        sys.exit(f"{folder} has no reports. Run the whole matrix first.")
    reports.sort(
        key=lambda r: (
            r["triton"]["distribution"] != "triton",
            *map(int, r["triton"]["distribution_version"].split(".")),
        )
    )
    builds = [
        ("fb " if r["triton"]["distribution"] == "fbtriton" else "") + r["triton"]["distribution_version"]
        for r in reports
    ]
    meanings = [[f"`{name}`", feature.summary] for name, feature in FEATURES.items()]
    blocks = [INTRODUCTION, Heading("What each feature means"), Table([["Feature", "Meaning"], *meanings])]
    for target in TARGETS:
        columns = [report["targets"][target] for report in reports]
        rows = [
            ["Feature", *builds],
            ["compiles at all", *(MARKS[column["compiles"]["status"]] for column in columns)],
            *([f"`{name}`", *(MARKS[column["features"][name]["status"]] for column in columns)] for name in FEATURES),
            ["default `num_stages`", *(str(column["options"]["num_stages"]) for column in columns)],
            *(
                [f"`{name}` on by default", *("yes" if column["enabled"][name] else "-" for column in columns)]
                for name in ("async_copy", "buffer_ops")
            ),
        ]
        blocks += [Heading(target), Table(rows)]
    return markdown(blocks, has_markup=True)


if __name__ == "__main__":
    action, path = sys.argv[1], Path(sys.argv[2])
    if action == "save":
        save(path)
    elif action == "write":
        PAGE.write_text(page(path))
    elif changes := list(
        difflib.unified_diff(PAGE.read_text().splitlines(), page(path).splitlines(), lineterm="", n=0)
    ):
        sys.exit(
            "\n".join(
                [
                    *changes,
                    "docs/reference/support.md is stale. Run the whole matrix, then `tox run -e support -- write`.",
                ]
            )
        )
