"""Saving and loading winners, with a fresh store standing for a fresh process."""

import json
import logging
import subprocess
import sys
import textwrap
from unittest import mock

import pytest
import triton
import triton.language as tl

import tritoncompat as tc
from tests.support import stand_in
from tests.support.processes import ROOT, free_port, run
from tests.support.tuning import LIMIT, by_cost, compiled_kernels, fill, sized, staged, vector
from tests.support.workloads import gemm, gemm_args
from tritoncompat._autotune.winners import file, store

pytestmark = pytest.mark.once

VERSION_1 = ROOT / "tests/data/winners-v1.json"


@pytest.fixture(autouse=True)
def restart(monkeypatch):
    def restart():
        monkeypatch.setattr(store, "_store", store._Store())

    restart()
    return restart


@pytest.fixture
def path(tmp_path):
    return tmp_path / "winners.json"


def tuner(gpu, configs=None, kernel=fill, **options):
    return tc.autotune(configs or sized(8, 16, 32), ["N"], do_bench=by_cost(gpu), **options)(kernel)


def launch(gpu, tuned, size, fastest=8):
    """The block size that is launched, and whether any was timed."""
    gpu.launched.clear()
    gpu.cost = lambda launch: 1 if fastest == launch.B else 2
    tuned[(1,)](vector(), size)
    return gpu.launched[-1].B, len(gpu.launched) > 1


@pytest.fixture
def saved(warm_gpu, path, restart):
    """A file in which 16 wins at 100, and 32 at 1,000."""
    tuned = tuner(warm_gpu)
    launch(warm_gpu, tuned, 1000, fastest=32), launch(warm_gpu, tuned, 100, fastest=16)
    tc.save_winners(path)
    restart()
    return path


def visible(folder):
    """All but the lock file, which stays."""
    return [file for file in folder.iterdir() if file.suffix != ".lock"]


def edit(path, **fields):
    data = json.loads(path.read_text())
    path.write_text(json.dumps({**data, "winners": [entry | fields for entry in data["winners"]]}))


def test_the_file_is_sorted_with_a_line_for_each_winner(saved):
    data = json.loads(saved.read_text())
    first = data["winners"][0]
    assert (data["schema_version"], [entry["key"] for entry in data["winners"]]) == (1, [{"N": 100}, {"N": 1000}])
    assert (first["kernel"], first["gpu"], first["dtypes"]) == ("fill", "cuda device (80)", {"X": "float32"})
    assert (first["config"]["B"], first["milliseconds"], first["verified"]) == (16, 1, False)
    assert first["triton"].startswith(triton.__version__)
    assert (len(saved.read_text().splitlines()), visible(saved.parent)) == (7, [saved])


def test_a_loaded_winner_compiles_one_config_and_times_none(saved, gpu):
    before = tuner(gpu)
    tc.load_winners(saved)
    assert (launch(gpu, before, 100), compiled_kernels()) == ((16, False), 1)
    assert launch(gpu, tuner(gpu), 1000) == (32, False)
    assert launch(gpu, before, 5) == (8, True)


def test_loading_replaces_a_winner_that_is_in_use(saved, warm_gpu):
    tuned = tuner(warm_gpu)
    assert launch(warm_gpu, tuned, 100) == (8, True)
    tc.load_winners(saved)
    assert launch(warm_gpu, tuned, 100) == (16, False)


def test_the_variables(saved, warm_gpu, monkeypatch):
    monkeypatch.setenv("TRITONCOMPAT_WINNERS", str(saved))
    monkeypatch.setenv("TRITONCOMPAT_FROZEN", "1")
    assert launch(warm_gpu, tuner(warm_gpu), 900) == (32, False)
    monkeypatch.setenv("TRITONCOMPAT_WINNERS", str(saved) + ".missing")
    with pytest.raises(ValueError, match=r"Cannot read .*missing"):
        launch(warm_gpu, tuner(warm_gpu), 900)


def test_saving_again_merges_and_changes_no_line(saved, warm_gpu):
    before = saved.read_text()
    tc.load_winners(saved)
    launch(warm_gpu, tuner(warm_gpu), 100)
    tc.save_winners(saved)
    assert saved.read_text() == before
    with stand_in.gpu("sm_90") as other:
        assert launch(other, tuner(other), 100) == (8, True)
    tc.save_winners(saved)
    assert len(file.read(saved)) == 3


FACTOR = tl.constexpr(1)


@triton.jit
def helper(N):
    return N * FACTOR


def with_helper(X, N, B: tl.constexpr):
    tl.store(X + tl.arange(0, B), helper(N))


def test_an_entry_is_not_used_once_the_kernel_has_changed(warm_gpu, path, monkeypatch):
    launch(warm_gpu, tuner(warm_gpu, kernel=triton.jit(with_helper)), 100, fastest=16)
    tc.save_winners(path), tc.load_winners(path)
    assert launch(warm_gpu, tuner(warm_gpu, kernel=triton.jit(with_helper)), 100) == (16, False)
    monkeypatch.setitem(globals(), "FACTOR", tl.constexpr(2))
    monkeypatch.setitem(globals(), "helper", triton.jit(helper.fn))
    assert launch(warm_gpu, tuner(warm_gpu, kernel=triton.jit(with_helper)), 100) == (8, True)


def test_an_entry_is_not_used_for_a_config_that_is_no_longer_offered(saved, warm_gpu):
    tc.load_winners(saved)
    by = {"early_config_prune": lambda configs, named, **_: configs[::2]}
    assert launch(warm_gpu, tuner(warm_gpu, sized(8, 32)), 100) == (8, True)
    assert launch(warm_gpu, tuner(warm_gpu, prune_configs_by=by), 100) == (8, True)
    assert launch(warm_gpu, tuner(warm_gpu, sized(8, 16)), 100) == (16, False)


def test_an_entry_of_another_build_is_logged_and_verified_again(saved, warm_gpu, caplog):
    edit(saved, triton="2.9.9 00000000", verified=True)
    tc.load_winners(saved)
    with caplog.at_level(logging.INFO, "tritoncompat"):
        assert launch(warm_gpu, tuner(warm_gpu), 100) == (16, False)
    assert "which won on Triton 2.9.9" in caplog.text
    warm_gpu.effect = lambda launch, tensors: tensors[0].fill_(7 if launch.B == 16 and launch.num_stages > 1 else 5)
    with pytest.warns(RuntimeWarning, match="left out B=16"):
        assert launch(warm_gpu, tuner(warm_gpu, verify=True), 100) == (8, True)


def test_a_verified_entry_is_not_verified_again(warm_gpu, path, restart):
    launch(warm_gpu, tuner(warm_gpu, verify=True), 100, fastest=16)
    tc.save_winners(path), restart(), tc.load_winners(path)
    assert file.read(path)[0]["verified"]
    assert launch(warm_gpu, tuner(warm_gpu, verify=True), 100) == (16, False)


def test_an_entry_that_no_longer_fits_is_tuned_again_and_a_lowered_winner_is_kept(path, restart):
    def stages(limit):
        with stand_in.gpu("sm_80", limit) as gpu:
            gpu.cost = lambda launch: 1 / launch.num_stages
            tc.autotune(staged(2, 5), [], do_bench=by_cost(gpu), fit_each=True)(gemm)[(1,)](*gemm_args())
        tc.save_winners(path), restart(), tc.load_winners(path)
        return [launch.num_stages for launch in gpu.launched]

    assert [stages(None), stages(LIMIT), stages(LIMIT)] == [[2, 5, 5, 2, 5], [2, 3, 3, 2, 3], [3]]


def test_configs_with_hooks(warm_gpu, path):
    def configs(calls):
        return [*sized(8), *sized(16, pre_hook=calls.append)]

    launch(warm_gpu, tuner(warm_gpu, configs([])), 100, fastest=16)
    tc.save_winners(path), tc.load_winners(path)
    calls = []
    assert (launch(warm_gpu, tuner(warm_gpu, configs(calls)), 100), len(calls)) == ((16, False), 1)


def test_frozen_takes_the_nearest_key_that_is_allowed_or_else_the_first_config(saved, warm_gpu):
    tc.load_winners(saved, frozen=True)
    by = {"early_config_prune": lambda configs, named, **_: configs[:2] if named["N"] > 5000 else configs}
    tuned = tuner(warm_gpu, prune_configs_by=by)
    chosen = [launch(warm_gpu, tuned, size, fastest=None) for size in (3, 300, 400, 9000)]
    assert chosen == [(16, False), (16, False), (32, False), (8, False)]
    warm_gpu.launched.clear()
    warm_gpu.cost = lambda launch: 1
    tc.autotune(staged(5, 2, 3), [])(gemm)[(1,)](*gemm_args())
    assert [launch.num_stages for launch in warm_gpu.launched] == [2]


@pytest.mark.slow
def test_frozen_ranks_agree_under_torchrun(saved, tmp_path, cold):
    source = """
        import os, tritoncompat as tc
        from tests.support import stand_in
        from tests.support.tuning import fill, sized, vector

        with stand_in.gpu("sm_80") as gpu:
            gpu.cost = lambda launch: launch.B ** (1 if os.environ["RANK"] == "0" else -1)  # they would disagree
            tc.autotune(sized(8, 16, 32), ["N"])(fill)[(1,)](vector(), 150)
        os.write(1, b"%d,%d " % (gpu.launched[-1].B, len(gpu.launched)))
    """
    (tmp_path / "rank.py").write_text(textwrap.dedent(source))
    ranks = ("--nproc-per-node", 2, "--master-addr", "127.0.0.1", "--master-port", free_port())
    variables = {**cold, "TRITONCOMPAT_WINNERS": saved, "TRITONCOMPAT_FROZEN": 1}
    done = run("-m", "torch.distributed.run", *ranks, tmp_path / "rank.py", env=variables)
    assert done.stdout.split() == ["16,1", "16,1"], done.stderr


def test_a_key_that_cannot_be_saved_is_named(warm_gpu, path):
    tc.autotune(sized(8, 16), ["X"])(fill)[(1,)](vector(), 5)
    with pytest.warns(RuntimeWarning, match="winners of fill are not in .* a Tensor cannot be saved"):
        tc.save_winners(path)


def test_a_bucket_must_be_in_the_key():
    with pytest.raises(tc.ConfigError, match="bucket names 'N', which is not in the key"):
        tc.autotune(sized(8), [], bucket=["N"])(fill)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_a_file_as_windows_saves_it(saved, warm_gpu, encoding):
    saved.write_bytes(saved.read_text().replace("\n", "\r\n").encode(encoding))
    tc.load_winners(saved)
    assert launch(warm_gpu, tuner(warm_gpu), 100) == (16, False)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[:200], "is truncated"),
        (lambda text: text.replace("  ]\n", "  ],\n"), r"is not valid JSON: .* line \d"),
        (lambda text: text.replace("\n  ]", "\n<<<<<<< HEAD\n=======\n>>>>>>> other\n  ]"), "merge conflict"),
        (lambda text: "", "is empty"),
        (lambda text: '{"128": {"BLOCK_SIZE_M": 16}}', "not a tritoncompat winners file"),
        (lambda text: (ROOT / "tests/data/report-v1-triton-3.9.json").read_text(), "not a tritoncompat winners file"),
        (lambda text: text.replace('"schema_version": 1', '"schema_version": 2'), "newer schema version 2"),
        (lambda text: text.replace('"verified": false', '"verified": "no"'), "winner 1, verified is missing or"),
        (lambda text: "[" * 100_000, "nested too deeply"),
        (lambda text: text + " " * 2**26, "over 64 MiB"),
    ],
)
def test_a_bad_file_is_named_and_never_overwritten(saved, damage, cause):
    saved.write_text(text := damage(saved.read_text()))
    for call in (tc.load_winners, tc.save_winners):
        with pytest.raises(tc.TritonCompatError, match=cause):
            call(saved)
    assert (saved.read_text() == text, visible(saved.parent)) == (True, [saved])


def test_a_config_in_the_file_is_never_built(saved, warm_gpu):
    (entry, _) = file.read(saved)
    edit(saved, derived_from=entry["config"], config=entry["config"] | {"ir_override": "planted.ptx"})
    tc.load_winners(saved)
    assert launch(warm_gpu, tuner(warm_gpu), 100) == (8, True)


def test_version_1_opens_whole(path):
    path.write_bytes(VERSION_1.read_bytes())
    tc.load_winners(path), tc.save_winners(path)
    assert json.loads(path.read_text()) == json.loads(VERSION_1.read_text())
    assert len(file.read(path)) > 1


WRITER = """
    import os, signal, sys
    from tritoncompat._autotune.winners import file, store
    path, name = sys.argv[1:]
    # As on NFS, where a file that has been replaced still counts a link.
    os.fstat = lambda descriptor, real=os.fstat: os.stat_result((*(it := real(descriptor))[:3], 1, *it[4:]))
    if name == "killed":
        os.fsync = lambda descriptor: os.kill(os.getpid(), signal.SIGKILL)
    for size in range(5):
        store.add(file.read(path)[0] | {"kernel": name, "key": {"N": size}})
        store.save_winners(path)
"""


def test_16_writers_and_one_that_is_killed_lose_nothing(saved):
    names = ["killed", *(f"rank{number}" for number in range(16))]
    writers = [
        subprocess.Popen([sys.executable, "-c", textwrap.dedent(WRITER), saved, name], cwd=ROOT) for name in names
    ]
    assert [writer.wait() for writer in writers] == [-9] + [0] * 16
    assert sorted(entry["kernel"] for entry in file.read(saved)) == sorted(["fill"] * 2 + names[1:] * 5)


def test_a_new_key_parses_only_a_few_entries_of_a_large_file(warm_gpu, saved):
    (entry, _) = file.read(saved)
    many = [entry | {"kernel": f"other{number}"} for number in range(4096)]
    saved.write_text(file.FORMAT.text(many, {}))
    with tc.install(winners=saved), mock.patch("json.loads", wraps=json.loads) as loads:
        launch(warm_gpu, tuner(warm_gpu), 7)
    assert sum(len(call.args[0]) for call in loads.call_args_list) < saved.stat().st_size / 20
    assert len(file.read(saved)) == 4097


def test_a_link_and_a_mode_survive_saving(saved, tmp_path):
    saved.chmod(0o640)
    (tmp_path / "link.json").symlink_to(saved)
    tc.save_winners(tmp_path / "link.json")
    assert ((tmp_path / "link.json").is_symlink(), saved.stat().st_mode & 0o777) == (True, 0o640)


def test_a_hurried_winner_on_disk_does_not_serve_a_tuner_with_time(gpu):
    assert launch(gpu, tuner(gpu, cache_results=True, budget=0), 100, fastest=16) == (8, False)
    assert launch(gpu, tuner(gpu, cache_results=True), 100, fastest=16) == (16, True)
