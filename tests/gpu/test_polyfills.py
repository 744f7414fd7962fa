"""Launch each sample of the catalogue under `install`, and compare it with its reference."""

import pytest
import torch

import tritoncompat as tc
from tests.install import samples
from tritoncompat._install.polyfills import probes
from tritoncompat._install.polyfills.entry import HostSample

pytestmark = [pytest.mark.gpu, pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")]


@pytest.mark.parametrize("name", samples.ALL)
def test_sample(name):
    sample = samples.ALL[name]
    if not sample.applies():
        pytest.skip("this Triton cannot be made to take it")
    if isinstance(sample, HostSample):
        with tc.install():
            assert probes.load(sample).result() == sample.expected
        return
    major, minor = torch.cuda.get_device_capability()
    if not sample.amd if torch.version.hip else major * 10 + minor < sample.min_capability:
        pytest.skip("it needs another GPU")
    with tc.install():
        assert samples.launch(sample, "cuda") == samples.expected(sample)
