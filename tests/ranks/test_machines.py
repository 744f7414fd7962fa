"""Two torchrun agents on the loopback address, each with a cache of its own, as on two machines."""

import json
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import faults, programs
from tests.support.processes import free_port, run, wait_until

SERVER = os.environ.get("TEST_REDIS_SERVER")
pytestmark = pytest.mark.skipif(not SERVER, reason="tox -e ranks installs a Redis server")

RANK = """
    import json, os, pathlib, time, pytest
    from tests.support import faults
    from tests.support.tuning import by_cost

    triton.knobs.cache.redis = triton.knobs.redis  # from 3.4, Triton's Redis backend looks for its settings there
    folder, rank = pathlib.Path(__file__).parent, int(os.environ["RANK"])
    compiles = faults.Log(folder)
    faults.in_ptx_stage(pytest.MonkeyPatch(), lambda options: compiles.add() or time.sleep(0.3))
    torch.distributed.init_process_group("gloo")
    torch.distributed.barrier()
    gpu.cost = lambda launch: 1 if launch.B == 128 << rank else 2
    launched = []
    for timer in ({}, {"do_bench": by_cost(gpu)}):
        triton.autotune(sized(128, 256, 512, 1024), ["N"], **timer)(fill)[(1,)](a, 5)
        launched.append(gpu.launched[-1].B)
    fill[(1,)](a, 5, B=8)
    (folder / f"rank{rank}.json").write_text(json.dumps(launched))
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()
"""
KERNELS = 5


@pytest.fixture
def redis_variables(tmp_path):
    import redis

    port = free_port()
    client = redis.Redis("127.0.0.1", port)

    def answers():
        try:
            return client.ping()
        except redis.ConnectionError:
            return False

    with subprocess.Popen([SERVER, "--bind", "127.0.0.1", "--port", str(port), "--save", ""], cwd=tmp_path) as server:
        try:
            wait_until(answers)
            yield {
                "TRITON_CACHE_MANAGER": "triton.runtime.cache:RemoteCacheManager",
                "TRITON_REMOTE_CACHE_BACKEND": "triton.runtime.cache:RedisRemoteCacheBackend",
                "TRITON_REDIS_HOST": "127.0.0.1",
                "TRITON_REDIS_PORT": port,
            }
        finally:
            server.kill()


def job(folder, caches, variables=None):
    """Run two agents of two ranks. Return the distinct lists of winners, and the count of compiles."""
    path, port = programs.write(folder, programs.HEAD, programs.STAND_IN, RANK), free_port()

    def agent(number):
        layout = ("--nnodes", 2, "--nproc-per-node", 2, "--node-rank", number)
        address = ("--master-addr", "127.0.0.1", "--master-port", port)
        own = {"TRITON_CACHE_DIR": folder / caches[number], "TRITONCOMPAT_CACHE_DIR": folder / f"answers{number}"}
        torchrun = ("-m", "torch.distributed.run", *layout, *address, path)
        return run("-m", "tritoncompat", "run", "--", *torchrun, env={**own, **(variables or {})})

    with ThreadPoolExecutor(2) as agents:
        for done in agents.map(agent, [0, 1]):
            assert done.returncode == 0, done.stderr
            assert "RuntimeWarning" not in done.stderr
            # An agent logs a traceback of its own if the other closes the store first. Its ranks have ended by then.
            others = re.sub(r"Error waiting on exit barrier.*\n.*Traceback", "", done.stderr)
            assert "Traceback" not in others, done.stderr
    winners = {tuple(json.loads((folder / f"rank{rank}.json").read_text())) for rank in range(4)}
    return len(winners), len(faults.Log(folder).pids)


def test_with_separate_caches_they_have_one_winner_and_each_machine_compiles_once(tmp_path):
    assert job(tmp_path, ["first", "second"]) == (1, 2 * KERNELS)


def test_with_a_shared_folder_they_compile_once(tmp_path):
    assert job(tmp_path, ["shared", "shared"]) == (1, KERNELS)


def test_with_tritons_remote_cache_they_compile_once(tmp_path, redis_variables):
    assert job(tmp_path, ["first", "second"], redis_variables) == (1, KERNELS)
