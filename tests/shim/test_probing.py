"""The cache, the child, and Tritons that do not work."""

import json
import os
import shutil
import sys
import zipapp
from concurrent.futures import ThreadPoolExecutor

import pytest

import tritoncompat as tc
from tests.support import build
from tests.support.environments import Environment
from tests.support.processes import ROOT, command, run, script

pytestmark = [pytest.mark.once, pytest.mark.slow]
needs_triton = pytest.mark.skipif(not build.BUILD, reason="needs Triton")

# Prints the answer, and how many children it took.
ASK = """
    import sys, tritoncompat as tc
    started = []
    sys.addaudithook(lambda event, args: event == "subprocess.Popen" and started.append(args))
    print(tc.probe("dot.bf16", "sm_90").status, len(started))
"""


FROM_PATH = """
import os, shutil
os.environ.update(dict.fromkeys(["TRITON_PTXAS_PATH", "TRITON_PTXAS_BLACKWELL_PATH"], shutil.which("ptxas")))
"""


def entries(cold):
    return list(cold["TRITONCOMPAT_CACHE_DIR"].rglob("*.json"))


def test_a_misspelt_feature_gets_the_nearest_names():
    with pytest.raises(tc.UnknownFeatureError, match=r"Did you mean tma\.device"):
        tc.supports("tma.devcie", "sm_90")
    with pytest.raises(tc.UnknownFeatureError, match=r"tma\.host"):
        tc.probe("tma", "sm_90")


def test_override_nests_needs_no_target_and_leaves_no_trace(monkeypatch, tmp_path):
    real = tc.supports("libdevice", "sm_90")
    monkeypatch.setenv("TRITONCOMPAT_CACHE_DIR", str(tmp_path))
    with tc.override({"libdevice": not real, "gluon": "emulated"}):
        assert tc.supports("libdevice", "sm_90") is not real
        assert (tc.supports("gluon"), tc.supports("gluon", emulated=True)) == (False, True)
        with tc.override({"gluon": False}), pytest.raises(tc.UnsupportedError, match="forced"):
            tc.require("gluon", emulated=True)
        assert tc.probe("gluon").status is tc.Status.EMULATED
    assert list(tmp_path.iterdir()) == []
    assert tc.supports("libdevice", "sm_90") is real
    with pytest.raises(ValueError, match="one of native"), tc.override({"gluon": "yes"}):
        pass


@needs_triton
def test_a_first_question_runs_only_its_probe_and_a_second_process_none(tmp_path, cold):
    assert script(tmp_path, ASK, env=cold) == ["native", "1"]
    assert len(entries(cold)) == 3  # the import, the control kernel and the feature
    assert script(tmp_path, ASK, env=cold) == ["native", "0"]


@needs_triton
@pytest.mark.parametrize(
    "damage", [lambda text: text[:40], lambda text: text.replace("native", "unsupported"), lambda _: "7"]
)
def test_a_corrupt_cache_costs_only_time(tmp_path, cold, damage):
    script(tmp_path, ASK, env=cold)
    for path in entries(cold):
        path.write_text(damage(path.read_text()))
    assert script(tmp_path, ASK, env=cold) == ["native", "1"]
    assert script(tmp_path, ASK, env=cold) == ["native", "0"]


@needs_triton
def test_a_cache_that_cannot_be_written_costs_only_time(tmp_path):
    (tmp_path / "file").touch()  # permissions would not stop root
    assert script(tmp_path, ASK, env={"TRITONCOMPAT_CACHE_DIR": tmp_path / "file/cache"}) == ["native", "1"]


@needs_triton
def test_a_full_disk_costs_only_time_and_is_never_stored_as_an_answer(tmp_path, cold):
    full = "\n    import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))"
    env = {**cold, "PYTHONDONTWRITEBYTECODE": "1"}
    # NVIDIA's assembler needs temporary files, and AMD's stages none.
    assert script(tmp_path, full + ASK, env=env)[0] == "unknown"
    assert script(tmp_path, full + ASK.replace("sm_90", "gfx942"), env=env)[0] == "native"
    assert entries(cold) == []


@needs_triton
def test_a_time_out_is_unknown_and_is_never_stored(tmp_path, cold):
    source = """
        import os, tritoncompat as tc
        os.environ["TRITONCOMPAT_PROBE_TIMEOUT"] = "0.01"
        print(tc.probe("dot.bf16", "sm_90").status, "timed out" in tc.probe("dot.bf16", "sm_90").reason)
        print(tc.supports("dot.bf16", "sm_90"))
        os.environ["TRITONCOMPAT_PROBE_TIMEOUT"] = "600"
        print(tc.supports("dot.bf16", "sm_90"))
    """
    assert script(tmp_path, source, env=cold) == ["unknown", "True", "False", "True"]


@needs_triton
@pytest.mark.skipif(not build.since(3, 3), reason="no TRITON_OVERRIDE_ARCH")
def test_a_repeated_question_notices_a_new_changed_or_removed_variable(monkeypatch):
    seen = []
    for arch in (None, "sm80", "sm90", "sm80", None):
        monkeypatch.setenv("TRITON_OVERRIDE_ARCH", arch) if arch else monkeypatch.delenv("TRITON_OVERRIDE_ARCH", False)
        seen += {tc.supports("fp8.e4m3", "sm_90") for _ in range(2)}
    assert seen == [True, False, True, False, True]


@needs_triton
def test_16_ranks_agree_and_probe_once(tmp_path, cold):
    def rank(number):
        (tmp_path / str(number)).mkdir()
        return script(tmp_path / str(number), ASK, env=cold)

    with ThreadPoolExecutor(16) as pool:
        assert sorted(pool.map(rank, range(16))) == [["native", "0"]] * 15 + [["native", "1"]]


@needs_triton
def test_threads_and_daemonic_forks_agree_and_main_runs_once(tmp_path, cold):
    source = """
        import multiprocessing, time, warnings
        from concurrent.futures import ThreadPoolExecutor
        import tritoncompat as tc
        print("main", flush=True)
        warnings.simplefilter("ignore")

        def ask(name):
            return str(tc.probe(name, "sm_80").status)

        tc.probe
        with ThreadPoolExecutor(4) as threads:
            futures = [threads.submit(ask, "fp8.e5m2") for _ in range(4)]
            time.sleep(0.3)  # fork while a thread holds the turn
            with multiprocessing.get_context("fork").Pool(2) as forks:
                print(*{*forks.map(ask, ["fp8.e5m2"] * 2), *(future.result() for future in futures)})
    """
    assert script(tmp_path, source, env=cold) == ["main", "emulated"]


@needs_triton
def test_the_child_loads_the_parents_triton_although_the_path_has_changed(tmp_path, cold):
    (tmp_path / "other").mkdir()
    (tmp_path / "other/triton.py").write_text("raise SystemExit(3)")
    source = f"import sys, triton, tritoncompat as tc; sys.path.insert(0, {str(tmp_path / 'other')!r})\n"
    assert script(tmp_path, source + "print(tc.probe('dot.bf16', 'sm_90').status)", env=cold) == ["native"]


@needs_triton
def test_a_changed_triton_is_probed_again(tmp_path):
    environment = Environment(tmp_path).with_triton()
    assert environment.script(ASK)[0] == "native"
    environment.append("triton/language/__init__.py", "\ndel dot\n")
    assert environment.script(ASK)[0] == "unsupported"


@needs_triton
def test_several_cold_questions_share_one_child(tmp_path, cold):
    more = (
        ASK
        + """
    print(tc.supports("gather", "gfx942") in (True, False), tc.default_num_stages("sm_80"), len(started))
    """
    )
    assert script(tmp_path, more, env={**cold, "PYTHONWARNINGS": "error"}) == ["native", "1", "True", "3", "1"]


@needs_triton
def test_answers_survive_a_move_and_new_times_but_not_an_edit_that_keeps_both(tmp_path, cold):
    first = Environment(tmp_path / "first").with_triton()
    assert first.script(ASK, env=cold) == ["native", "1"]
    moved = Environment(tmp_path / "second")
    shutil.copytree(
        first.site,
        moved.site,
        symlinks=True,
        copy_function=shutil.copy,
        dirs_exist_ok=True,
        ignore=shutil.ignore_patterns("packaging", "rich"),
    )
    assert moved.script(ASK, env=cold) == ["native", "0"]
    file = moved.site / "triton/language/__init__.py"
    before = file.stat()
    file.write_text(file.read_text().replace("    dot,", "   #dot,"))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    shutil.rmtree(file.parent / "__pycache__", ignore_errors=True)
    assert moved.script(ASK, env=cold) == ["unsupported", "1"]


@needs_triton
def test_a_triton_that_takes_ptxas_from_the_path_is_probed_again_when_that_changes(tmp_path, cold):
    """As conda-forge's does."""
    environment = Environment(tmp_path).with_triton()
    own = environment.site / "triton/backends/nvidia/bin"
    real = sorted(own.glob("ptxas*"))[0].resolve()
    shutil.rmtree(own)
    environment.append("triton/__init__.py", FROM_PATH)
    (tmp_path / "bin").mkdir()
    found = []
    for body in (f'exec {real} "$@"', f'[ $1 = --version ] && exec {real} "$@"; exit 255'):
        (ptxas := tmp_path / "bin/ptxas").write_text(f"#!/bin/sh\n{body}\n")
        ptxas.chmod(0o755)
        found.append(environment.script(ASK, env={**cold, "PATH": f"{ptxas.parent}:/usr/bin"})[0])
    assert found == ["native", "unsupported"]


@needs_triton
def test_the_cache_trims_itself_and_leaves_other_files(tmp_path, cold):
    (mine := cold["TRITONCOMPAT_CACHE_DIR"] / "ab/mine.json").parent.mkdir(parents=True)
    mine.write_bytes(bytes(2**20))
    source = """
        import tritoncompat as tc
        from tests.support.tuning import fill
        for size in range(11):
            tc.compile(fill, (tc.TensorSpec([1], "int32"), 5, 2**size), target="sm_80")
    """
    script(tmp_path, source, env={**cold, "TRITONCOMPAT_CACHE_MB": "0.05"})
    assert 0 < sum(file.stat().st_size for file in entries(cold) if file != mine) <= 0.05 * 2**20
    assert mine.exists()


@needs_triton
def test_it_works_from_a_zipapp(tmp_path, cold):
    shutil.copytree(ROOT / "tritoncompat", tmp_path / "app/tritoncompat", ignore=shutil.ignore_patterns("__pycache__"))
    main = "import tritoncompat as tc, tritoncompat.language\n"
    main += "print('.pyz' in tc.__file__, tc.probe('dot.bf16', 'sm_90').status)"
    (tmp_path / "app/__main__.py").write_text(main)
    zipapp.create_archive(tmp_path / "app", tmp_path / "app.pyz")
    done = run(tmp_path / "app.pyz", env=cold)
    assert done.stdout == "True native\n", done.stderr


def statuses(environment):
    done = environment.command("report", "--json", "--target", "sm_90")
    assert (done.returncode, environment.command("report").returncode) == (0, 0)
    report = json.loads(done.stdout)
    return report["triton"]["problem"], {answer["status"] for answer in report["targets"]["sm_90"]["features"].values()}


def test_no_triton(tmp_path):
    environment = Environment(tmp_path)
    assert statuses(environment) == ("Triton is not installed", {"unsupported"})
    source = """
        import tritoncompat as tc
        try:
            tc.backend_options("sm_90")
        except tc.UnsupportedError as error:
            print(tc.current_target(), "not installed" in str(error))
    """
    assert environment.script(source)[1] == "True"


@needs_triton
@pytest.mark.parametrize(
    ("line", "cause"), [("import a_missing_dependency", "a_missing_dependency"), ("import os; os.abort()", "crashed")]
)
def test_a_broken_triton(tmp_path, line, cause):
    environment = Environment(tmp_path).with_triton()
    environment.append("triton/__init__.py", f"\n{line}\n")
    problem, found = statuses(environment)
    assert (cause in problem, found) == (True, {"unknown"})


def test_a_stand_in_module(tmp_path):
    source = """
        import sys, unittest.mock, tritoncompat as tc
        sys.modules["triton"] = unittest.mock.MagicMock()
        answer = tc.probe("libdevice", "sm_90")
        print(answer.status, "is not Triton" in answer.reason)
    """
    assert script(tmp_path, source) == ["unsupported", "True"]


@needs_triton
@pytest.mark.skipif(sys.version_info >= (3, 13), reason="Triton 2 has no wheel")
def test_triton_2(tmp_path):
    environment = Environment(tmp_path).with_package("triton==2.3.1", "setuptools").link("numpy").with_torch()
    problem, found = statuses(environment)
    assert ("releases from 3.0" in problem, found) == (True, {"unknown"})
    shutil.rmtree(environment.site / "triton")


def test_a_bad_time_limit_is_named():
    done = command(env={"TRITONCOMPAT_PROBE_TIMEOUT": "soon"})
    assert (done.returncode, "positive number of seconds" in done.stderr) == (2, True)
