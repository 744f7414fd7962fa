"""Ranks that share a cache and the cores. Each is a fork of the test, over the stand-in GPU."""

import importlib.machinery
import multiprocessing
import os
import signal
import sys
import time
import warnings

import pytest
import torch
import triton

import tritoncompat as tc
from tests.support import faults, stand_in
from tests.support.processes import free_port, wait_until
from tests.support.tuning import by_cost, fill, sized, vector
from tritoncompat import _ranks
from tritoncompat._autotune import agreement
from tritoncompat._autotune.memory import allocations, backup
from tritoncompat._prune import scheduler
from tritoncompat._ranks import stores

pytestmark = [pytest.mark.once, pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")]

FORK = multiprocessing.get_context("fork")
WARPS = [triton.Config({"B": 256}, num_warps=warps) for warps in (1, 2, 4, 8)]


@pytest.fixture(autouse=True)
def _own_cores(monkeypatch, tmp_path):
    """Other tests that run at the same time take none of these locks."""
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))


def start(work, rank, size):
    """Run `work(rank)` under `install`, as `mpirun` would start it. Return the process and a pipe for the result."""
    reader, writer = FORK.Pipe(duplex=False)

    def main():
        os.environ["OMPI_COMM_WORLD_SIZE"] = str(size)
        with tc.install(), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", RuntimeWarning)
            writer.send((work(rank), [str(each.message) for each in caught if each.category is RuntimeWarning]))

    process = FORK.Process(target=main)
    process.start()
    writer.close()
    return process, reader


def finish(process, reader):
    try:
        assert reader.poll(60)
        return reader.recv()
    finally:
        process.kill()
        process.join()


def results(work, size=3):
    return [value for value, _ in [finish(*rank) for rank in [start(work, rank, size) for rank in range(size)]]]


def tune(configs, **options):
    tuned = triton.autotune(configs, ["N"], **options)(fill)
    tuned[(1,)](vector(), 5)
    return tuned.best_config


@pytest.mark.parametrize(
    ("launch", "count"), [(lambda: tune(WARPS), 4), (lambda: fill[(1,)](vector(), 5, B=8), 1)], ids=["tuned", "plain"]
)
def test_each_config_is_compiled_once_between_them(gpu, monkeypatch, tmp_path, launch, count):
    compiles, together = faults.Log(tmp_path), FORK.Barrier(3)
    faults.in_ptx_stage(monkeypatch, lambda options: compiles.add() or time.sleep(0.3))
    assert results(lambda rank: (together.wait(), launch(), bool(gpu.launched))[-1]) == [True] * 3
    assert len(compiles.pids) == count


def most_at_once(gpu, monkeypatch, pin):
    """Two ranks compile four configs each, of their own."""
    running, most, together = FORK.Value("i"), FORK.Value("i"), FORK.Barrier(2)

    def busy(options):
        with running.get_lock():
            running.value += 1
            most.value = max(most.value, running.value)
        time.sleep(1)
        with running.get_lock():
            running.value -= 1

    def work(rank):
        monkeypatch.setattr(os, "sched_getaffinity", lambda pid: pin(rank))
        together.wait()
        tune([triton.Config({"B": 256 << rank}, num_warps=warps) for warps in (1, 2, 4, 8)], do_bench=by_cost(gpu))

    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    faults.in_ptx_stage(monkeypatch, busy)
    results(work, 2)
    return most.value


@pytest.mark.parametrize(
    ("pin", "quota", "expected"),
    [
        (lambda rank: {0, 1, 2}, None, (3, 4)),  # a rank that waits may use the core that it leaves idle
        (lambda rank: set(range(3 * rank, 3 * rank + 3)), None, (5, 6)),
        (lambda rank: set(range(64)), 3, (3, 4)),
    ],
    ids=["the same cores", "pinned to their own", "a quota"],
)
def test_they_use_the_cores_that_the_job_has(gpu, monkeypatch, pin, quota, expected):
    monkeypatch.setattr(scheduler, "_quota", lambda: quota)
    assert most_at_once(gpu, monkeypatch, pin) in expected


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/job/step", {"job/cpu.max": "400000 100000\n", "job/step/cpu.max": "max 100000\n"}, 4),
        ("0::/", {"cpu.max": "150000 100000\n"}, 2),
        ("0::/", {"cpu.max": "max 100000\n"}, None),
        ("3:cpu,cpuacct:/gone", {"cpu,cpuacct/cpu.cfs_quota_us": "800\n", "cpu,cpuacct/cpu.cfs_period_us": "100\n"}, 8),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, None),
    ],
)
def test_the_quota_of_control_groups(tmp_path, membership, files, expected):
    for name, text in {"membership": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert scheduler.cgroup_quota(tmp_path / "membership", tmp_path) == expected


@pytest.mark.parametrize(("fate", "patience"), [(signal.SIGKILL, 600), (signal.SIGSTOP, 1)], ids=["dies", "hangs"])
def test_a_rank_that_is_lost_while_it_compiles(gpu, monkeypatch, tmp_path, fate, patience):
    compiles = faults.Log(tmp_path)
    monkeypatch.setattr(scheduler, "_PATIENCE_SECONDS", patience)
    faults.in_ptx_stage(monkeypatch, lambda options: compiles.add() or compiles.pids[1:] or time.sleep(600))

    def work(rank):
        return fill[(1,)](vector(), 5, B=8).name

    first, _ = start(work, 0, 2)
    try:
        wait_until(lambda: compiles.pids)
        second = start(work, 1, 2)
        time.sleep(0.5)
        assert len(compiles.pids) == 1
        os.kill(first.pid, fate)
        assert finish(*second) == ("fill", [])
    finally:
        first.kill()


def test_a_rank_that_hangs_in_the_race_and_one_that_never_arrives(gpu, monkeypatch):
    racing = FORK.Event()
    monkeypatch.setattr(agreement, "_RACE_SECONDS", 1)
    gpu.cost = lambda launch: 1 / launch.B

    def work(rank):
        gpu.effect = lambda *_: rank or len(gpu.launched) < 4 or racing.set() or time.sleep(600)
        return tune(sized(8, 16)).kwargs["B"]

    first, _ = start(work, 0, 3)
    try:
        assert racing.wait(60)
        assert finish(*start(work, 1, 3)) == (16, [])
    finally:
        first.kill()


@pytest.mark.parametrize("has_own_timer", [False, True])
def test_they_launch_one_winner_though_each_times_another_as_fastest(gpu, has_own_timer):
    def work(rank):
        gpu.cost = lambda launch: 1 if 8 << rank == launch.B else 2
        winner = tune(sized(8, 16, 32), **({"do_bench": by_cost(gpu)} if has_own_timer else {}))
        return winner.kwargs["B"], gpu.launched[-1].B

    ((winner, launched),) = set(results(work))
    assert winner == launched


def test_each_model_of_gpu_has_its_own_winner(gpu):
    def work(rank):
        with stand_in.gpu(["sm_80", "sm_90"][rank]) as own:
            own.cost = lambda launch: 1 if 8 << rank == launch.B else 2
            return tune(sized(8, 16)).kwargs["B"]

    assert results(work, 2) == [8, 16]


def test_with_a_collective_in_do_bench_they_time_the_same_configs_in_spite_of_a_budget(gpu, monkeypatch, tmp_path):
    port = free_port()
    monkeypatch.setenv("TRITONCOMPAT_BUDGET", "0.01")

    def work(rank):
        torch.distributed.init_process_group("gloo", f"tcp://127.0.0.1:{port}", rank=rank, world_size=2)
        os.environ["TRITON_CACHE_DIR"] = str(tmp_path / f"machine{rank}")
        faults.for_warps(monkeypatch, [1 << rank], lambda: time.sleep(1))
        timed = []

        def do_bench(call, quantiles):
            call()
            timed.append([None, None])
            torch.distributed.all_gather_object(timed[-1], gpu.launched[-1].num_warps)
            return [1.0 + rank * len(timed)] * 3

        tune(WARPS, do_bench=do_bench)
        torch.distributed.barrier()
        return timed

    assert results(work, 2) == [[[1, 1], [2, 2], [4, 4], [8, 8]]] * 2


def test_a_store_that_does_not_answer_costs_one_warning(gpu, monkeypatch):
    monkeypatch.setattr(stores, "SECONDS_TO_ANSWER", 0.5)
    monkeypatch.setenv("TORCHELASTIC_USE_AGENT_STORE", "True")
    monkeypatch.setenv("MASTER_ADDR", "127.0.0.1")
    monkeypatch.setenv("MASTER_PORT", str(free_port()))
    gpu.cost = lambda launch: 1 / launch.B
    winner, (warning,) = finish(*start(lambda rank: tune(sized(8, 16)).kwargs["B"], 0, 2))
    assert (winner, "The other ranks cannot be reached" in warning) == (16, True)


def preferring(gpu, size):
    gpu.cost = lambda launch: 1 + (size != launch.B)
    return tune(sized(8, 16)).kwargs["B"]


def test_a_later_job_from_the_same_shell_tunes_for_itself(gpu):
    assert [results(lambda rank, size=size: preferring(gpu, size), 2) for size in (8, 16)] == [[8, 8], [16, 16]]


def test_a_batch_scripts_count_of_tasks_makes_no_job(monkeypatch):
    monkeypatch.setenv("SLURM_NTASKS", "8")
    assert not _ranks.are_several()
    monkeypatch.setenv("SLURM_STEP_ID", "0")
    assert _ranks.are_several()


def test_ranks_with_other_options_do_not_share_winners(gpu):
    turn = FORK.Barrier(2)

    def work(rank):
        gpu.cost = lambda launch: 1 / launch.B
        if rank == 0:
            os.environ["TRITONCOMPAT_BUDGET"] = "0"
        else:
            turn.wait()
        size = tune(sized(8, 16)).kwargs["B"]
        if rank == 0:
            turn.wait()
        return size

    assert results(work, 2) == [8, 16]


def test_the_winner_of_another_rank_is_checked_here(gpu):
    turn = FORK.Barrier(2)

    def work(rank):
        gpu.cost = lambda launch: 1 / launch.num_stages if rank == 0 else launch.num_stages
        gpu.effect = lambda launch, tensors: tensors[0].fill_(5 + (rank == 1 and launch.num_stages > 1))
        os.environ["TRITONCOMPAT_VERIFY"] = "1"
        configs = [triton.Config({"B": 8}, num_stages=stages) for stages in (1, 2)]
        if rank == 1:
            turn.wait()
        stages = tune(configs, do_bench=by_cost(gpu)).num_stages
        if rank == 0:
            turn.wait()
        return stages

    assert results(work, 2) == [2, 1]


@pytest.mark.parametrize("trouble", ["a wrong config", "no room"])
def test_ranks_that_time_around_a_collective_stay_in_step(gpu, monkeypatch, trouble):
    collective = FORK.Barrier(2)

    def timer(call, quantiles):
        collective.wait(20)
        return by_cost(gpu)(call, quantiles)

    def work(rank):
        gpu.cost = lambda launch: launch.B / launch.num_stages
        if rank == 1 and trouble == "no room":
            monkeypatch.setattr(backup.Backup, "_copy_on_device", lambda *args: False)
            monkeypatch.setattr(allocations, "host_room", lambda: 0)
        elif rank == 1:
            gpu.effect = lambda launch, tensors: tensors[0].fill_(launch.num_stages)
        tune([triton.Config({"B": size}, num_stages=stages) for size in (8, 16) for stages in (1, 2)], do_bench=timer)
        return len(gpu.launched)

    assert results(work, 2) == ([9, 1] if trouble == "no room" else [9, 9])


def test_a_group_whose_store_is_a_placeholder_meets_in_a_file(gpu):
    together = FORK.Barrier(2)

    def work(rank):
        from torch.testing._internal.distributed.fake_pg import FakeStore

        torch.distributed.init_process_group("fake", store=FakeStore(), rank=rank, world_size=2)
        together.wait()
        return preferring(gpu, 8 << rank)

    assert len(set(results(work, 2))) == 1


def test_a_slow_import_of_torch_distributed_is_not_taken_for_a_store_that_hangs(gpu, monkeypatch):
    class SlowImport:
        def find_spec(self, name, path, target=None):
            return importlib.machinery.ModuleSpec(name, self) if name == "torch.distributed" else None

        def create_module(self, spec):
            time.sleep(2)
            return torch.distributed

        def exec_module(self, module):
            pass

    def work(rank):
        monkeypatch.delitem(sys.modules, "torch.distributed")
        sys.meta_path.insert(0, SlowImport())
        return preferring(gpu, 8)

    monkeypatch.setattr(stores, "SECONDS_TO_ANSWER", 1.5)
    assert finish(*start(work, 0, 2)) == (8, [])
