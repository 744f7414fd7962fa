"""Which files `scan` reads, and which it may rewrite."""

import os

import pytest

from tests.support import build
from tritoncompat._tools.scan import command
from tritoncompat.errors import InputError

pytestmark = [pytest.mark.once, pytest.mark.skipif(not build.BUILD, reason="needs Triton")]

MOVED = "import triton.language as tl\ntl.math.tanh\n"
FILES = {"src/a.py", "src/a_npu.py", "src/ops/b.py", "src/ops/_ascend/c.py", "ops/d.py"}


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A folder whose own name has the characters of a glob."""
    root = tmp_path / "[project]"
    for name in FILES:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(MOVED)
    monkeypatch.chdir(root)


def files_with_findings(paths, exclude):
    data, _ = command.scan(paths, [], fix=False, diff=False, exclude=exclude)
    return {finding["file"] for finding in data["findings"]}


@pytest.mark.parametrize(
    ("exclude", "skipped"),
    [
        (["_ascend"], {"src/ops/_ascend/c.py"}),
        (["ops"], {"src/ops/b.py", "src/ops/_ascend/c.py", "ops/d.py"}),
        (["./ops"], {"ops/d.py"}),
        (["src/ops/"], {"src/ops/b.py", "src/ops/_ascend/c.py"}),
        (["*_npu.py,d.py", "b.py"], {"src/a_npu.py", "ops/d.py", "src/ops/b.py"}),
        (["src/**/a.py", "**/c.py"], {"src/a.py", "src/ops/_ascend/c.py"}),
        (["ascend"], set()),
    ],
)
def test_a_pattern_excludes_a_name_anywhere_or_a_path_from_here(project, exclude, skipped):
    assert files_with_findings(["."], exclude) == FILES - skipped


def test_a_file_that_is_named_is_scanned_whatever_is_excluded(project):
    assert files_with_findings(["src/a.py"], ["a.py"]) == {"src/a.py"}


@pytest.mark.parametrize(("exclude", "message"), [(["*.py"], "nothing was scanned"), (["a,"], "empty pattern")])
def test_excluding_everything_and_an_empty_pattern_are_errors(project, exclude, message):
    with pytest.raises(InputError, match=message):
        files_with_findings(["."], exclude)


def make_read_only(file):
    file.chmod(0o444)


def give_a_hard_link(file):
    os.link(file, file.with_name("in the cache"))


@pytest.mark.parametrize(("protect", "reason"), [(make_read_only, "read-only"), (give_a_hard_link, "2 hard links")])
def test_fix_leaves_a_protected_file_and_goes_on_to_the_next(tmp_path, protect, reason):
    protected = tmp_path / "a.py"
    for file in (protected, tmp_path / "b.py"):
        file.write_text(MOVED)
    protect(protected)
    before = protected.stat()

    data, _ = command.scan([str(tmp_path)], [], fix=True, diff=False)
    (skipped,) = data["skipped"]
    assert skipped["file"] == str(protected)
    assert reason in skipped["reason"]
    assert (protected.read_text(), protected.stat().st_ino) == (MOVED, before.st_ino)
    assert data["fixed"] == 1
    assert [finding["file"] for finding in data["findings"]] == [str(protected)]

    _, patch = command.scan([str(protected)], [], fix=False, diff=True)
    assert b"+libdevice.tanh" in patch
