"""`compare` as its user runs it: the releases, two real ones with no GPU, and a replay on two stand-ins."""

import json
import os
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support import build, fake_libcuda, processes, programs, replayed_gpu
from tritoncompat._tools import layout
from tritoncompat._tools.cli import main as cli
from tritoncompat._tools.compare import page as compare_page
from tritoncompat._tools.compare import releases
from tritoncompat.errors import InputError

pytestmark = [pytest.mark.once, pytest.mark.skipif(not build.BUILD, reason="needs Triton")]

SAVED = json.loads((processes.ROOT / "tests/data/comparison-v1.json").read_text())
INSTALLED = f"{build.DISTRIBUTION}=={build.VERSION}"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--triton=--index-url=x"], "names no Triton"),
        (["--triton=triton==3.6 --pre"], "names no Triton"),
        (["--triton", "site39"], "names no Triton"),
        (["--triton", ""], "names no Triton"),
        (["--triton", "full"], "holds no `triton` package"),
        (["--triton", "3.6.0", "--target", "sm90x"], "sm90x"),
        (["--triton", "3.6.0", "--reproduce", "full"], "is not empty"),
        (["--triton", "3.6.0", "--slower-than", "0.2"], "no factor of 1 or more"),
        (["--triton", "3.6.0", "--max-disk", "lots"], "no positive number of GiB"),
        ([], "--triton"),
    ],
)
def test_bad_usage_is_refused_before_anything_is_installed(tmp_path, monkeypatch, capsys, words, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "full").mkdir()
    (tmp_path / "full/program.py").touch()
    try:
        status = cli.main(["compare", *words, "--", "full/program.py"])
    except SystemExit as refusal:
        status = refusal.code
    printed = capsys.readouterr().err
    assert (status, cause in printed, "Installing" in printed) == (2, True, False)


def test_a_triton_beside_the_script_is_not_taken_for_the_named_one(tmp_path, capsys):
    (tmp_path / "triton").mkdir()
    (tmp_path / "triton/__init__.py").touch()
    words = ["compare", "--triton", INSTALLED, "--target", "sm_90", "--", str(programs.write(tmp_path, ""))]
    assert (cli.main(words), "in place of" in capsys.readouterr().err) == (2, True)


def test_a_release_is_installed_once_into_the_cache_with_the_installers_settings(tmp_path, monkeypatch):
    with zipfile.ZipFile(wheel := tmp_path / "other_triton-1.2-py3-none-any.whl", "w") as archive:
        archive.writestr("triton/__init__.py", "")
        archive.writestr(
            "other_triton-1.2.dist-info/METADATA", "Metadata-Version: 2.1\nName: other-triton\nVersion: 1.2\n"
        )
        archive.writestr("other_triton-1.2.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr("other_triton-1.2.dist-info/RECORD", "triton/__init__.py,,\n")
    for name, value in {"PIP_NO_INDEX": 1, "PIP_FIND_LINKS": tmp_path, "TRITONCOMPAT_CACHE_DIR": tmp_path}.items():
        monkeypatch.setenv(name, str(value))

    def provide(*texts):
        return releases.provide([releases.parse(text) for text in texts], str(tmp_path))

    baseline, other = provide("other_triton==1.2")
    assert (other.label, Path(other.package).is_relative_to(tmp_path / "releases")) == ("other-triton 1.2", True)
    with monkeypatch.context() as patch:  # as uv does under override-dependencies
        install = releases._install
        patch.setattr(releases, "_install", lambda _, folder: install(releases.parse("other-triton==1.2"), folder))
        for request in ("other-triton>=2", "other-triton @ https://example.invalid/other_triton-2-py3-none-any.whl"):
            with pytest.raises(InputError, match=r"and gave other-triton 1\.2.*override-dependencies"):
                provide(request)
    assert provide(f"other-triton @ {wheel.as_uri()}")[1].label == "other-triton 1.2"
    wheel.unlink()
    same, again, twice = provide(INSTALLED, "other-triton==1.2.0", "other-triton==1.2")
    assert (same, again, twice.label) == (baseline, other, "other-triton 1.2 #2")
    with pytest.raises(InputError, match=r"--target DIR 'other-triton==1\.3'.*--triton DIR"):
        provide("other-triton==1.3")
    assert [path.name for path in (tmp_path / "releases").glob("*/*")] == ["other-triton-1.2"]


UPGRADED = """
import torch, triton, triton.language as tl

@triton.jit
def blocks(X):
    tile = tl.make_block_ptr(X, (64,), (1,), (0,), (64,), (0,))
    tl.store(tile, tl.load(tile) + 1)

@triton.jit
def product(A, B: tl.constexpr, PRECISION: tl.constexpr):
    square = tl.arange(0, B)[:, None] * B + tl.arange(0, B)[None, :]
    tl.store(A + square, tl.dot(tl.load(A + square), tl.load(A + square), input_precision=PRECISION))

@triton.jit
def clipped(X):
    tl.store(X, tl.maximum(tl.load(X), 0.0) * 0.1)

a = torch.zeros(32, 32, device="cuda")
product[(1,)](a, 32, "tf32" if triton.__version__ == "3.7.1" else "ieee")
blocks[(1,)](a)
blocks[(1,)](a.half())
clipped[(1,)](a.half())
"""


@pytest.mark.slow
@pytest.mark.skipif(not build.LACKS_BLOCK_POINTERS, reason="needs a release that has broken something")
def test_an_upgrade_with_no_gpu(tmp_path):
    programs.write(tmp_path, UPGRADED)
    options = ["--triton", "3.7.1", "--triton", INSTALLED, "--target", "H100", "--reproduce", "scripts"]
    done = processes.command("compare", "--json", *options, "--", "program.py", cwd=tmp_path)
    data = json.loads(done.stdout)
    assert (done.returncode, data["gpu"], [each["version"] for each in data["releases"]]) == (
        1,
        None,
        ["3.7.1", build.VERSION],
    )
    failure, twin, retyped, loss, change, *rest = data["findings"]
    assert {(each["kind"], each["kernel"]) for each in rest} <= {("changed", "clipped")}
    assert (twin["kernel"], twin["script"], len(list(tmp_path.glob("scripts/*")))) == ("blocks", failure["script"], 2)
    assert (retyped["error_at"], retyped["is_failure"]) == (f"{tmp_path}/program.py:16", True)
    assert retyped["replacement"] == "tl.maximum(tl.load(X).to(tl.float32), 0.0)"
    assert (failure["kind"], failure["kernel"], failure["scan_fixes"]) == ("fails", "blocks", True)
    assert (loss["summary"], loss["is_failure"], "registers" in change["summary"]) == (
        "no longer uses tensor cores",
        False,
        True,
    )
    # It is the program that has given up tensor cores, so a script of its launch has none on either release.
    assert (failure["script_problem"], loss["script_problem"]) == ("", "When it was tried, it failed on 3.7.1.")
    assert "tritoncompat" not in (tmp_path / failure["script"]).read_text().partition("\n")[2]


FROM_ANOTHER_RELEASE = """
import torch, triton, triton.language as tl
SCALE = 2

@triton.jit
def miscompiled(X, Y):
    tl.store(Y, tl.load(X) * SCALE)

x = torch.ones(64, device="cuda" if torch.cuda.is_available() else "cpu")
miscompiled[(1,)](x, torch.zeros_like(x))
"""


@pytest.mark.slow
def test_as_run_checks_records_and_replays_with_the_polyfills(tmp_path):
    """Stock Triton refuses the plain global, so without the polyfills there would be no result to compare."""
    options = [word for name in ("old", "new") for word in ("--triton", replayed_gpu.release(tmp_path, name))]
    path = programs.write(tmp_path, FROM_ANOTHER_RELEASE)
    done = processes.command(
        "compare", "--json", "--as-run", *options, "--", path, env=fake_libcuda.variables(tmp_path)
    )
    data = json.loads(done.stdout)
    assert (data["as_run"], [(each["kind"], each["blames"]) for each in data["findings"]]) == (
        True,
        [("wrong", ["new"])],
    )


@pytest.fixture(scope="module")
def replayed(tmp_path_factory):
    """The JSON of `replayed_gpu.PROGRAM`, and what the command and the program have left on disk."""
    folder = tmp_path_factory.mktemp("replayed")
    (folder / "temporary").mkdir()
    options = [word for name in ("old", "new") for word in ("--triton", replayed_gpu.release(folder, name))]
    variables = {**fake_libcuda.variables(folder), "TMPDIR": folder / "temporary"}
    variables["XDG_CACHE_HOME"] = folder / "caches"
    path = programs.write(folder, replayed_gpu.PROGRAM, "open(__file__ + '.pt', 'x')")
    done = processes.command("compare", "--json", "--max-disk", 0.0015, *options, "--", path, env=variables)
    assert done.returncode == 1, done.stderr
    assert [line.partition(":")[0] for line in sorted(done.stderr.splitlines())] == [
        "new, sm_90",
        "old, Fake",
        "old, sm_90",
    ]
    left = [path for pattern in ("temporary/tritoncompat-run-*", "*.pt", "caches") for path in folder.glob(pattern)]
    return json.loads(done.stdout), left


@pytest.mark.slow
def test_a_replay_finds_each_kind_and_puts_the_worst_first(replayed):
    found = [(each["kind"], each["kernel"], each["blames"], each["is_failure"]) for each in replayed[0]["findings"]]
    assert found == [
        ("wrong", "miscompiled", ["new"], True),
        ("fails", "faulting", ["new"], True),
        ("differs", "idle", [], True),  # only if the tuner's trials were undone, which had written the output
        ("retyped", "narrowed", [], True),  # its result on the GPU
        ("retyped", "narrowed", [], True),  # its expression
        ("slower", "slowed", ["new"], True),
        ("not compared", "rounded", [], True),
        ("not compared", "by_table", [], True),
        ("slower", "retuned", ["new"], False),
        ("cured", "mended", ["old"], False),
        ("cured", "misassembled", ["old"], False),
    ]
    assert "--max-disk" in replayed[0]["findings"][6]["detail"]


@pytest.mark.slow
def test_a_replay_names_the_variable_that_avoids_a_bug_only_if_it_does(replayed):
    blamed = {each["kernel"]: each for each in replayed[0]["findings"] if each["kind"] in ("wrong", "cured")}
    variables = {name: each["variable"] for name, each in blamed.items()}
    assert variables == {"miscompiled": "", "mended": "", "misassembled": "DISABLE_PTXAS_OPT=1"}
    assert "With DISABLE_PTXAS_OPT=1 it is right" in blamed["misassembled"]["detail"]


@pytest.mark.slow
def test_a_replay_puts_a_difference_down_to_the_retyped_expression(replayed):
    on_gpu, offline = (each for each in replayed[0]["findings"] if each["kernel"] == "narrowed")
    assert on_gpu["summary"] == "Y differs by 0.33, which follows from tl.abs(tl.load(X).to(tl.float16))"
    assert (offline["old_type"], offline["new_type"], offline["error_at"]) == ("float32", "float16", on_gpu["error_at"])


@pytest.mark.slow
def test_a_replay_tells_rounding_and_atomics_from_a_wrong_result(replayed):
    rows = {each["kernel"]: each for each in replayed[0]["gpu"]["replayed"]}
    assert [rows[name]["numbers"] for name in ("slowed", "rounded", "racing")] == ["identical", "rounding", "varies"]
    assert rows["rounded"]["distance"] == pytest.approx(5e-6, rel=0.05)


@pytest.mark.slow
def test_a_replay_times_both_winners_and_weighs_by_the_count_of_launches(replayed):
    gpu = replayed[0]["gpu"]
    (tuned,) = (each for each in gpu["replayed"] if each["kernel"] == "retuned")
    times = [tuned[f"{name}microseconds"] for name in ("baseline_", "old_winner_", "")]
    assert (times, tuned["baseline_config"][:3], tuned["config"][:4]) == (pytest.approx([10, 40, 11.5]), "B=8", "B=16")
    # 3 of `slowed`, 1 of `retuned`, and 7 that take 10 µs on both.
    expected = {"launches": 11, "baseline_microseconds": 140, "microseconds": 231.5, "ratio": 231.5 / 140}
    assert (gpu["kernel_time"]["new"], gpu["similar_launches"]) == (pytest.approx(expected), 2)


@pytest.mark.slow
def test_a_replay_leaves_no_tensor_behind_and_keeps_every_saved_field(replayed):
    data, left = replayed
    assert left == []
    for path in (lambda d: d, lambda d: d["gpu"], lambda d: d["findings"][0], lambda d: d["gpu"]["replayed"][0]):
        assert path(data).keys() >= path(SAVED).keys()


@pytest.mark.slow
def test_the_page_has_bars_and_keeps_names_as_text(replayed):
    data = json.loads(json.dumps(replayed[0]).replace('"kernel": "slowed"', '"kernel": "a|<b>*"'))
    rows = [line for line in layout.markdown(compare_page.render(data)).splitlines() if line.startswith("| slower")]
    assert rows == [
        r"| slower | a\|&lt;b>\* | 3 | ███████████ 2.50× time, 20.0 -> 50.0 µs |",
        "| slower | retuned | 1 | ██ 1.15× time, 10.0 -> 11.5 µs |",
    ]


def test_a_failure_on_both_releases_is_shown_and_the_last_line_agrees():
    shared = SAVED["findings"][0] | {"kind": "fails", "is_failure": False, "ratio": None}
    page = layout.markdown(compare_page.render(SAVED | {"status": 0, "findings": [shared]}))
    assert ("| fails |" in page, page.endswith("1 launch would fail on the baseline too.\n")) == (True, True)


def rows_of(*findings, **options):
    blank = SAVED["findings"][0] | {"ratio": None, "launches": None, "detail": "", "is_failure": False}
    page = layout.markdown(compare_page.render(SAVED | {"findings": [blank | each for each in findings]}, **options))
    return [line for line in page.splitlines() if line.startswith(("| ", "--verbose"))][2:]


def test_small_changes_are_shown_only_if_verbose():
    found = [
        {"kind": "changed", "kernel": "a", "summary": "spills 0 -> 8", "cause": "new spills"},
        {"kind": "changed", "kernel": "b", "summary": "registers 32 -> 31"},
        {"kind": "faster", "kernel": "c", "summary": "9.0 -> 8.0 µs"},
    ]
    assert rows_of(*found) == ["| changed | a | spills 0 -> 8 |", "--verbose shows 2 smaller changes."]
    assert [row.split(" | ")[1] for row in rows_of(*found, verbose=True)] == ["a", "b", "c"]


def test_one_cause_has_one_row_and_so_have_the_kernels_of_inductor():
    too_big = {"kind": "fails", "kernel": "mine", "is_failure": True, "cause": "shared memory"}
    generated = {"kind": "changed", "is_generated": True}
    found = [
        *(too_big | {"summary": f"shared memory {need} > 100", "arguments": f"B={need}"} for need in (400, 200)),
        too_big | {"summary": "ValueError", "cause": "ValueError at k.py:5"},
        *(generated | {"kernel": f"triton_poi_{count}", "summary": f"registers 8 -> {count}"} for count in (12, 10, 9)),
    ]
    assert rows_of(*found, verbose=True) == [
        "| fails | mine | shared memory 400 > 100 |",
        "| fails | mine | ValueError |",
        "| changed | 3 of Inductor's | registers 8 -> 12 |",
    ]


def test_a_large_count_of_launches_has_separators():
    page = layout.markdown(compare_page.render(SAVED | {"gpu": SAVED["gpu"] | {"launches": 12_345}}))
    assert "distinct of 12,345 launches" in page


def test_a_saved_comparison_opens():
    page = layout.markdown(compare_page.render(SAVED, verbose=True))
    assert "13 identical, 6 within rounding (at most 1e-06)" in page
    assert "| changed | chunk_bwd_kernel_dv_local | spills 4 -> 16 |" in page


@pytest.mark.slow
def test_a_signal_ends_the_program_and_removes_the_folder(tmp_path):
    path = programs.write(tmp_path, "import os, time\nos.symlink(str(os.getpid()), 'out/pid')\ntime.sleep(600)\n")
    variables = {**os.environ, **fake_libcuda.variables(tmp_path), "TMPDIR": tmp_path, "PYTHONPATH": processes.ROOT}
    command = [sys.executable, "-m", "tritoncompat", "compare", "--triton", INSTALLED, "--writable", "out", "--", path]
    with subprocess.Popen(command, cwd=tmp_path, env=variables, stdin=subprocess.DEVNULL) as process:
        processes.wait_until((tmp_path / "out/pid").is_symlink)
        process.terminate()
    assert process.returncode == 128 + signal.SIGTERM
    assert (processes.is_alive(os.readlink(tmp_path / "out/pid")), list(tmp_path.glob("tritoncompat-run-*"))) == (
        False,
        [],
    )
