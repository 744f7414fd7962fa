import logging
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import triton
import triton.language as tl
from triton.compiler.errors import CompilationError
from triton.runtime.errors import OutOfResources

import tritoncompat as tc
from tests.support import stand_in, workloads
from tests.support.build import BUILD, since
from tests.support.workloads import gemm, gemm_args, tile

ASYNC = {"TRITON_HIP_USE_ASYNC_COPY": "1"}
# Faults from the field: builds, target, tile and stages, output type, variables, bytes, and the stages that fit.
FIELD = [
    ("3.2 3.6 3.9", "sm_90", (128, 128, 128, 5), torch.float16, {}, 327_680, 3),
    ("3.6", "sm_86", (128, 256, 64, 3), torch.float16, {}, 98_304, 3),
    ("3.1", "gfx942", (256, 64, 64, 3), torch.float16, {}, 32_768, 3),
    ("3.2", "gfx942", (256, 64, 64, 3), torch.float16, {}, 81_920, 2),
    ("3.7", "gfx950", (128, 128, 128, 3), torch.float16, {}, 131_072, 3),
    ("3.7", "gfx950", (128, 128, 128, 3), torch.float16, ASYNC, 204_208, 2),
    ("3.8", "gfx950", (128, 128, 128, 3), torch.float16, {}, 204_208, 2),
    ("3.6", "sm_90", (128, 128, 16, 2), torch.float32, {}, 65_536, 2),
]


@pytest.mark.parametrize("row", [row[1:] for row in FIELD if BUILD in row[0].split()])
def test_cases_from_the_field(monkeypatch, row):
    target, shape, output, variables, need, stages = row
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    config, args = tile(*shape), gemm_args(output)
    assert tc.resources(gemm, args, config.all_kwargs(), target=target).shared_memory == need
    result = tc.prune(gemm, [config], args, target=target)
    if stages == config.num_stages:
        assert (result.kept, result.dropped) == ([config], [])
    else:
        assert [(d.config, d.need, d.limit) for d in result.dropped] == [(config, need, stand_in.SHARED_MEMORY[target])]
    fitted = tc.fit(gemm, config, args, target=target)
    assert (fitted.num_stages, config.num_stages) == (stages, shape[-1])
    if BUILD == "3.8":
        assert tc.resources(gemm, args, fitted.all_kwargs(), target=target).shared_memory == 136_112


def test_order_table_and_log(caplog):
    configs = [tile(64, 64, 32, 2), tile(128, 128, 128, 5), tile(32, 32, 32, 2), tile(32, 32, 32, 2, warps=64)]
    with caplog.at_level(logging.INFO, "tritoncompat"):
        result = tc.prune(gemm, configs, gemm_args(), target="sm_90")
    assert result.kept == [configs[0], configs[2]]
    assert [(d.resource, d.limit) for d in result.dropped] == [("shared memory", 232_448), ("threads", 1024)]
    assert result.dropped[1].reason == "needs 2,048 threads a block, and the limit is 1,024"
    lines = [line.split() for line in str(result).splitlines()]
    assert lines[0] == ["sm_90:", "2", "kept,", "2", "dropped"]
    assert lines[3][:3] + lines[3][-4:] == ["BM=128", "BN=128", "BK=128", "232,448", "dropped:", "shared", "memory"]
    assert ["dropped" in message for message in caplog.messages] == [True, True]


def test_threads_go_by_the_warp_size():
    config = tile(32, 32, 32, 1, warps=32)
    assert tc.prune(gemm, [config], gemm_args(), target="gfx942").dropped[0].need == 2048


@triton.jit
def two_products(A, B, C, K):
    rows, columns, inner = tl.arange(0, 256), tl.arange(0, 256), tl.arange(0, 16)
    first, second = tl.zeros((256, 256), tl.float32), tl.zeros((256, 256), tl.float32)
    for k in range(K):
        a = tl.load(A + k * 16 + rows[:, None] * 4096 + inner[None, :])
        first = tl.dot(a, tl.load(B + k * 16 + inner[:, None] * 4096 + columns[None, :]), first)
        second = tl.dot(a, tl.load(C + k * 16 + inner[:, None] * 4096 + columns[None, :]), second)
    tl.store(C + rows, tl.sum(first * second, 1))


@pytest.mark.skipif(not since(3, 3), reason="no Blackwell")
def test_tensor_memory_is_a_limit():
    (dropped,) = tc.prune(two_products, [tc.Config({}, 8, 2)], (*gemm_args()[:3], 64), target="sm_100").dropped
    assert (dropped.resource, dropped.limit) == ("tensor memory", 512)
    assert dropped.need >= 1024  # two accumulators of 256 by 256, in 128 lanes


def test_what_does_not_compile_is_kept_and_says_so_unless_nothing_does():
    broken, fine = tile(48, 32, 32, 2), tile(32, 32, 32, 2)
    result = tc.prune(gemm, [broken, fine], gemm_args(), target="sm_90")
    assert result.kept == [broken, fine]
    assert [verdict.config for verdict in result.unmeasured] == [broken]
    assert "kept, not measured" in str(result)
    with pytest.raises(CompilationError):
        tc.prune(gemm, [broken], gemm_args(), target="sm_90")


def test_an_unknown_limit_drops_nothing(monkeypatch):
    from tritoncompat._triton import hardware

    monkeypatch.delitem(hardware.SHARED_MEMORY, "sm_90")
    result = tc.prune(gemm, [tile(128, 128, 128, 5)], gemm_args(), target="sm_90")
    assert len(result.kept) == 1
    assert "limit of shared memory on sm_90 is unknown" in result.unmeasured[0].reason


def test_when_not_even_one_stage_fits():
    with stand_in.gpu("sm_90", shared_memory=1000), pytest.raises(OutOfResources) as caught:
        tc.fit(gemm, tile(64, 64, 32, 2), gemm_args())
    error = pickle.loads(pickle.dumps(caught.value))
    assert (type(error), error.limit, error.name) == (tc.NothingFitsError, 1000, "shared memory")
    assert [verdict.config.num_stages for verdict in error.verdicts] == [2, 1]
    assert all(f"{verdict.need:,}" in str(error) for verdict in error.verdicts)


@pytest.mark.parametrize("target", ["sm_90", "gfx942"])
def test_a_portable_config_launches_on_both_vendors(target):
    amd = {"waves_per_eu": 2, "kpack": 2, "matrix_instr_nonkdim": 16}
    config = tc.Config({"BM": 32, "BN": 32, "BK": 32}, maxnreg=128, num_consumer_groups=0, **amd)
    assert type(config) is triton.Config
    (ready,) = tc.prune(gemm, [config], gemm_args(), target=target).kept
    launched = stand_in.compile_as_a_launch(gemm, gemm_args(), ready.all_kwargs(), target).metadata._asdict()
    own = {"maxnreg": 128, "num_stages": 3} if target == "sm_90" else {**amd, "num_stages": 2 if since(3, 2) else 0}
    assert own.items() <= launched.items()
    assert config.all_kwargs().items() >= {**amd, "maxnreg": 128}.items()


def test_zero_stages_mean_the_default_on_amd_only():
    assert tc.fit(gemm, tile(32, 32, 32, 0), gemm_args(), target="gfx942").num_stages == (2 if since(3, 2) else 0)
    # Beside one that compiles, since Meta's fork rejects 0 on NVIDIA.
    kept = tc.prune(gemm, [tile(32, 32, 32, stages) for stages in (0, 2)], gemm_args(), target="sm_80").kept
    assert [config.num_stages for config in kept] == [0, 2]


def test_a_misspelt_option_is_an_error():
    with pytest.raises(tc.ConfigError, match=r"'wave_per_eu'.*waves_per_eu"):
        tc.Config({}, wave_per_eu=2)
    with pytest.raises(tc.ConfigError, match=r"'wave_per_eu'.*waves_per_eu"):
        tc.prune(gemm, [triton.Config({"wave_per_eu": 2})], gemm_args(), target="sm_90")
    with pytest.raises(tc.ConfigError, match="power of 2"):
        tc.Config({}, num_warps=3)


def test_a_hook_cannot_harm_the_callers_tensors():
    c = torch.ones(64, 64, dtype=torch.float16)
    config = tc.Config({"BM": 32, "BN": 32, "BK": 32}, pre_hook=lambda named: named["C"].zero_())
    assert tc.prune(gemm, [config], (c, c, c, *[64] * 6), target="sm_90").verdicts[0].fits
    assert c.all()


@pytest.mark.skipif(not since(3, 4), reason="no host descriptors")
def test_hooks_resize_descriptors_for_their_own_config_only():
    def resize(named):
        for name, rows, columns in (("a", "BM", "BK"), ("b", "BK", "BN"), ("c", "BM", "BN")):
            named[name].block_shape = [named[rows], named[columns]]

    descriptors = [tc.tensor_descriptor(workloads.matrix(), [8, 8]) for _ in range(3)]
    configs = [tc.Config(dict.fromkeys(("BM", "BN", "BK"), size), 4, 5, pre_hook=resize) for size in (128, 64)]
    result = tc.prune(workloads.host_gemm, configs, (*descriptors, 4096), target="sm_90")
    assert [verdict.fits for verdict in result.verdicts] == [False, True]
    assert [descriptor.block_shape for descriptor in descriptors] == [[8, 8]] * 3


def test_threads_agree_with_one_worker():
    configs = [tile(16, 16 * 2**n, 64, stages, warps=2) for n in range(2) for stages in (2, 3)]

    def needs(workers):
        return [v.need for v in tc.prune(gemm, configs, gemm_args(), target="sm_80", workers=workers).verdicts]

    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(needs, [4, 2, 1]))
    full = [stand_in.compile_as_a_launch(gemm, gemm_args(), c.all_kwargs(), "sm_80").metadata.shared for c in configs]
    assert found == [full] * 3
    with pytest.raises(ValueError, match="workers is 0"):
        needs(0)
