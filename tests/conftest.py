import importlib.util
import os
import warnings

import pytest
from hypothesis import HealthCheck, settings

from tests.support import build
from tritoncompat._autotune.winners import store

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

_HAS_KERNELS = build.BUILD is not None and importlib.util.find_spec("torch") is not None
_NEED_TRITON_AND_TORCH = [
    "autotune",
    "gpu",
    "install",
    "prune",
    "ranks",
    "shim/host",
    "shim/language",
    "shim/probes",
    "shim/tracing",
    "tools/cases",
    "tools/check/test_launch_rules.py",
    "triton",
]
collect_ignore = [] if _HAS_KERNELS else list(_NEED_TRITON_AND_TORCH)
collect_ignore += ["downstream", "inductor"]  # tox names their files, where it has installed what they need
pytest_plugins = ["pytester"]


@pytest.fixture(scope="session", autouse=True)
def _own_caches(tmp_path_factory):
    """The user's caches are neither read nor written. tox names a folder, whose answers the support table reuses."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRITON_CACHE_DIR", str(tmp_path_factory.mktemp("triton")))
        patch.setenv(
            "TRITONCOMPAT_CACHE_DIR", os.environ.get("TEST_CACHE_DIR") or str(tmp_path_factory.mktemp("answers"))
        )
        yield


@pytest.fixture(scope="session", autouse=True)
def _tritons_own_warning(_own_caches):
    """3.9 warns once in a process, at its first compile. No test that counts warnings should be the one to get that."""
    if _HAS_KERNELS and build.since(3, 9):
        from triton.backends.compiler import GPUTarget
        from triton.compiler import make_backend

        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            make_backend(GPUTarget("cuda", 80, 32)).parse_options({})


@pytest.fixture(autouse=True)
def _own_winners(monkeypatch):
    """A process keeps the winners that it has tuned or loaded, and those of one test must not serve another."""
    monkeypatch.setattr(store, "_store", store._Store())


@pytest.fixture
def cold(tmp_path):
    """Variables for a process that starts with nothing cached."""
    return {"TRITONCOMPAT_CACHE_DIR": tmp_path / "answers", "TRITON_CACHE_DIR": tmp_path / "kernels"}


@pytest.fixture
def gpu(monkeypatch, tmp_path):
    """A stand-in A100 with little shared memory, and an empty cache of kernels."""
    from tests.support import stand_in, tuning

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "kernels"))
    with stand_in.gpu("sm_80", tuning.LIMIT) as driver:
        yield driver


@pytest.fixture
def warm_gpu():
    """The same, with the kernels that other tests have compiled."""
    from tests.support import stand_in, tuning

    with stand_in.gpu("sm_80", tuning.LIMIT) as driver:
        yield driver


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a GPU")
