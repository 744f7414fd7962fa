import json
from pathlib import Path

import pytest

from tests.support.processes import ROOT, command
from tritoncompat._tools.diff import saved
from tritoncompat._tools.report.result import SCHEMA_VERSION

pytestmark = pytest.mark.once

# Real reports. The data promise: these files never change, and each new schema version adds its own.
DATA = Path(__file__).parents[2] / "data"
OLD, NEW = DATA / "report-v1-triton-3.7.json", DATA / "report-v1-triton-3.9.json"


def changes(old, new):
    done = command("diff", "--json", old, new)
    found = [tuple(change.values()) for change in json.loads(done.stdout)["changes"]]
    assert done.returncode == bool(found)
    return found


def edited(tmp_path, name, edit):
    edit(report := json.loads(OLD.read_text()))
    (tmp_path / name).write_text(json.dumps(report))
    return tmp_path / name


@pytest.mark.parametrize("version", range(1, SCHEMA_VERSION + 1))
def test_every_schema_version_opens_whole(version):
    first, *_ = DATA.glob(f"report-v{version}-*.json")
    assert saved.load(str(first)) == json.loads(first.read_text())


def test_a_new_report_has_every_field_of_the_saved_ones(tmp_path):
    (tmp_path / "new.json").write_text(command("--json", "--target", "sm_90").stdout)
    new, old = saved.load(str(tmp_path / "new.json")), saved.load(str(OLD))
    for fresh, kept in ((new, old), (new["triton"], old["triton"]), (new["targets"]["sm_90"], old["targets"]["sm_90"])):
        assert fresh.keys() >= kept.keys()
    assert new["targets"]["sm_90"]["features"].keys() >= old["targets"]["sm_90"]["features"].keys()


def test_an_upgrade():
    found = changes(OLD, NEW)
    assert [change for change in found if change[0] == "feature"] == [
        ("feature", target, "block_pointer", "native", "unsupported") for target in ("sm_90", "gfx950")
    ]
    assert ("knob", "gfx950", "async_copy_enabled", False, True) in found
    assert ("option", "sm_90", "min_shared_mem", "(absent)", None) in found
    assert "block_pointer  native -> unsupported (sm_90, gfx950)" in command("diff", OLD, NEW).stdout


def test_two_machines_with_one_gpu_each_are_compared_with_each_other(tmp_path):
    first = edited(tmp_path, "a.json", lambda report: report["targets"].pop("gfx950"))
    second = edited(tmp_path, "b.json", lambda report: report["targets"].pop("sm_90"))
    assert ("limit", "sm_90 to gfx950", "shared_memory", 232_448, 163_840) in changes(first, second)
    assert changes(OLD, first) == [("target", "gfx950", "gfx950", "reported", "(absent)")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_reports_as_shells_save_them(tmp_path, encoding):
    (tmp_path / "saved.json").write_bytes(OLD.read_text().replace("\n", "\r\n").encode(encoding))
    assert changes(OLD, tmp_path / "saved.json") == []


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (OLD.read_bytes()[:2000], "is truncated"),
        (OLD.read_bytes()[:-3], "is truncated"),
        (OLD.read_text().encode("utf-16")[:2001], "is truncated"),
        (OLD.read_bytes().replace(b",", b";", 1), "is not valid JSON"),
        (OLD.read_bytes() * 2, "is not valid JSON"),
        (b"", "is empty"),
        (b"Triton   triton 3.6.0\n", "is not JSON"),
        (b"[1, 2]", "not a tritoncompat report"),
        (b'{"schema_version": 1, "name": "other"}', "not a tritoncompat report"),
        (OLD.read_bytes().replace(b'"schema_version": 1', b'"schema_version": 99'), "newer schema version 99"),
        (OLD.read_bytes().replace(b'"limits"', b'"limbo"'), "targets.sm_90.limits is missing"),
        (None, "Cannot read"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "bad.json").write_bytes(content)
    done = command("diff", OLD, tmp_path / "bad.json")
    assert (done.returncode, "bad.json" in done.stderr, cause in done.stderr) == (2, True, True)


CHECKS = [DATA / f"check-v1-{name}.json" for name in ("unversioned", "triton-3.6", "triton-3.9")]


@pytest.mark.parametrize(("old", "build"), [(CHECKS[0], "not recorded"), (CHECKS[1], "triton 3.6.0")])
def test_two_checks(old, build):
    assert saved.load(str(old)) == json.loads(old.read_text())
    found = [change[:3] for change in changes(old, CHECKS[2])]
    assert found == [("fails", "blocks", "NotImplementedError"), ("changed", "product", "registers 162 -> 160")]
    assert command("diff", old, CHECKS[2]).stdout.startswith(f"Old  {build}")


def test_a_failure_of_both_checks_is_no_change():
    assert changes(CHECKS[2], CHECKS[2]) == []


def test_a_check_is_not_compared_with_a_report_or_when_damaged(tmp_path):
    (damaged := tmp_path / "damaged.json").write_text(CHECKS[1].read_text().replace('"fit": 1', '"fit": "1"'))
    too_big = json.loads(CHECKS[1].read_text())
    too_big["targets"]["sm_90"]["launches"][1].update(status="too big", need=None)
    (no_need := tmp_path / "no_need.json").write_text(json.dumps(too_big))
    causes = {
        OLD: "Name two of a kind",
        damaged: "targets.sm_90.launches[0].fit",
        no_need: "targets.sm_90.launches[1].need",
        DATA / "comparison-v1.json": "is the result of `tritoncompat compare`",
    }
    for other, cause in causes.items():
        done = command("diff", CHECKS[1], other)
        assert (done.returncode, cause in done.stderr) == (2, True)


def test_a_report_that_is_nested_too_deeply(tmp_path):
    text = (ROOT / "tests/data/report-v1-triton-3.9.json").read_text()
    (deep := tmp_path / "deep.json").write_text(
        text.replace('"knobs": {', f'"knobs": {{"a": {"[" * 600}{"]" * 600},', 1)
    )
    done = command("diff", ROOT / "tests/data/report-v1-triton-3.9.json", deep)
    assert (done.returncode, "nested too deeply" in done.stderr) == (2, True)
