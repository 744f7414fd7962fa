"""Launch lists: what `run`, `check` and `warm` write, and what they make of one."""

import json
import shutil

import pytest

from tests.support import build, launches, programs
from tests.support.processes import ROOT, command, run

pytestmark = [pytest.mark.once, pytest.mark.slow, pytest.mark.skipif(not build.BUILD, reason="needs Triton")]

VERSION_1 = ROOT / "tests/data/launches-v1.json"
LIBRARY = """
    import triton, triton.language as tl

    @triton.heuristics({"EVEN": lambda args: args["N"] % 2 == 0})
    @triton.autotune([triton.Config({"B": size}) for size in (128, 256, 512)], ["N"])
    @triton.jit
    def tuned(X, N, EVEN: tl.constexpr, B: tl.constexpr):
        tl.store(X + tl.arange(0, B), N + EVEN)

    @triton.jit
    def plain(X, scale, KIND: tl.constexpr):
        tl.store(X, tl.full((), scale, KIND))
"""
LAUNCHES = """
    import library
    for _ in range(2):
        library.tuned[(2,)](a, 64)
        library.plain[(1,)](a[:, 1:], 0.5, tl.float16)
"""
ON_GPU = (programs.HEAD, programs.STAND_IN, "a.fill_(1234)\n")
WAIT_FOR = """
    import os, pathlib, time, library
    from tests.support.processes import wait_until
    binaries = lambda: len(list(pathlib.Path(os.environ["TRITON_CACHE_DIR"]).glob("*/__grp__*")))
    wait_until(lambda: binaries() >= {count})
    del triton.compiler.ASTSource.make_ir
"""


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recorded")
    programs.write(folder, LIBRARY, name="library.py")
    files = ("--launches", folder / "launches.json", "--winners", folder / "winners.json")
    done = command("run", *files, "--", programs.write(folder, *ON_GPU, LAUNCHES))
    assert programs.is_clean(done), done.stderr
    return folder


@pytest.fixture
def listed(recorded, tmp_path):
    shutil.copytree(recorded, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))
    return tmp_path / "launches.json"


def entries(path):
    return json.loads(path.read_text())["launches"]


def check(listed, *arguments, target="sm_86"):
    done = command("check", "--json", "--target", target, "--launches", listed, *arguments)
    return done.returncode, json.loads(done.stdout)


def test_each_distinct_launch_is_listed_as_the_program_wrote_it(listed):
    plain, tuned = entries(listed)
    square = {"tensor": "float16", "shape": [64, 64]}
    view = {"tensor": "float16", "shape": [64, 63], "strides": [64, 1], "offset": 1}
    assert (plain["kernel"], plain["args"]) == ("library:plain", [view, 0.5, {"dtype": "fp16"}])
    assert (tuned["kernel"], tuned["args"], tuned["kwargs"], tuned["grid"]) == ("library:tuned", [square, 64], {}, [2])
    assert (tuned["targets"], "1234" in listed.read_text()) == (["sm_86"], False)


@pytest.mark.parametrize("has_winners", [False, True])
def test_its_launches_compile_once_their_module_is_imported(listed, cold, has_winners):
    before, count = listed.read_bytes(), 2 if has_winners else 4
    ending = "print(gpu.launched[-2].B, binaries())"
    path = programs.write(listed.parent, *ON_GPU, WAIT_FOR.format(count=count), LAUNCHES, ending)
    winners = ("--winners", listed.with_name("winners.json")) if has_winners else ()
    done = command("run", "--launches", listed, *winners, "--", path, env=cold)
    assert (done.stdout, programs.is_clean(done), listed.read_bytes()) == (f"512 {count}\n", True, before)


@pytest.mark.parametrize("way", ["install", "variable"])
def test_install_and_the_variable_add_to_it(listed, way):
    start = f"import tritoncompat as tc; tc.install({f'launches={str(listed)!r}' if way == 'install' else ''})\n"
    path = programs.write(listed.parent, *ON_GPU, start, LAUNCHES, "library.tuned[(1,)](a.float(), 7)")
    done = run(path, env={"TRITONCOMPAT_LAUNCHES": listed if way == "variable" else None})
    assert programs.is_clean(done), done.stderr
    assert sorted(entry["args"][1] for entry in entries(listed)) == [0.5, 7, 64]


def test_check_with_a_program_writes_the_same_list(listed):
    other = listed.with_name("other.json")
    assert check(other, "--", programs.write(listed.parent, programs.HEAD, programs.CUDA, LAUNCHES))[0] == 0
    assert entries(other) == entries(listed)


def test_check_works_from_the_file_and_says_that_it_is_from_another_gpu(listed):
    before = listed.read_bytes()
    status, data = check(listed, target="gfx942")
    found = programs.launches(data, "gfx942")
    assert (status, found["tuned"][0]["fit"], found["plain"][0]["status"]) == (0, 3, "ok")
    assert (data["launch_list"]["not_recorded_for"], listed.read_bytes()) == (["gfx942"], before)
    assert "recorded for sm_86" in " ".join(command("check", "--target", "H100", "--launches", listed).stdout.split())


@pytest.mark.skipif(not build.since(3, 5), reason="needs descriptors")
def test_a_listed_kernel_that_makes_descriptors_has_had_its_allocator(tmp_path):
    source = "if __name__ == '__main__':\n    with_memory(lambda: described[(1,)](gpu, 0, 0))"
    listed = tmp_path / "launches.json"
    assert check(listed, "--", programs.write(tmp_path, launches.KERNELS, source), target="sm_90")[0] == 0
    assert check(listed, target="sm_90")[0] == 0


def test_warm_works_from_the_file(listed, cold):
    bundle = listed.with_name("bundle")
    assert command("warm", "--target", "sm_86", "--launches", listed, "--output", bundle).returncode == 0
    path = programs.write(listed.parent, *ON_GPU, "del triton.compiler.ASTSource.make_ir\n", LAUNCHES)
    done = command("run", "--bundle", bundle, "--", path, env=cold)
    assert programs.is_clean(done), done.stderr


def test_stale_entries_cost_only_time_and_run_imports_nothing_for_them(listed, cold):
    plain, tuned = entries(listed)
    programs.write(listed.parent, "open(__file__ + '.imported', 'w')", name="unused.py")
    stale = [
        plain | {"kernel": "unused:plain"},
        plain | {"kernel": "gone:plain"},
        plain | {"kernel": "library:triton"},
        plain | {"specialization": "1", "parameters": "other"},
        plain | {"specialization": "2", "args": [{"pickle": "gASV"}]},
    ]
    listed.write_text(json.dumps({"schema_version": 1, "launches": [*stale, tuned]}))
    done = command("run", "--launches", listed, "--", listed.with_name("program.py"), env=cold)
    assert (programs.is_clean(done), listed.with_name("unused.py.imported").exists()) == (True, False)
    status, data = check(listed)
    assert (status, len(data["launch_list"]["stale"]), sorted(programs.launches(data))) == (1, 5, ["plain", "tuned"])


def test_an_entry_of_a_kernel_whose_parameters_have_moved_is_renewed(listed):
    fresh = listed.read_text()
    listed.write_text(fresh.replace(entries(listed)[0]["parameters"], "other"))
    assert programs.is_clean(command("run", "--launches", listed, "--", listed.with_name("program.py")))
    assert listed.read_text() == fresh


def test_a_launch_that_cannot_be_listed_is_named_once(listed):
    source = """
        def make():
            @triton.jit
            def inner(X, B: tl.constexpr):
                pass
            return inner

        for size in (1, 2):
            make()[(1,)](a, size)
    """
    done = command("run", "--launches", listed, "--", programs.write(listed.parent, *ON_GPU, source))
    assert (done.returncode, done.stderr.count("A launch of inner is not in"), len(entries(listed))) == (0, 1, 2)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[:200], "is truncated"),
        (lambda text: '{"schema_version": 1, "winners": []}', "not a tritoncompat launch list"),
        (lambda text: text.replace('"schema_version": 1', '"schema_version": 2'), "newer schema version 2"),
        (lambda text: text.replace('"args"', '"other"'), "in launch 1, args is missing"),
        (lambda text: text + " " * 2**24, "over 16 MiB"),
    ],
)
def test_a_bad_file_is_named_and_never_overwritten(listed, damage, cause):
    listed.write_text(text := damage(listed.read_text()))
    program = ("--", listed.with_name("program.py"))
    for arguments in (("run", *program), ("check", "--target", "sm_86"), ("check", "--target", "sm_86", *program)):
        done = command(arguments[0], "--launches", listed, *arguments[1:])
        assert (done.returncode, cause in done.stderr, listed.read_text() == text) == (2, True, True), done.stderr


def test_version_1_opens_whole(tmp_path):
    path = tmp_path / "launches.json"
    shutil.copy(VERSION_1, path)
    done = command("run", "--launches", path, "--", programs.write(tmp_path, *ON_GPU, "fill[(1,)](a, 5, B=8)"))
    assert programs.is_clean(done), done.stderr
    assert [entry for entry in entries(path) if entry["kernel"] != "tests.support.tuning:fill"] == entries(VERSION_1)
    assert len(entries(path)) == len(entries(VERSION_1)) + 1
