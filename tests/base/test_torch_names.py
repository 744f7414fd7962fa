"""The inventory of torch's private names holds on this torch. On a new release, the failing case names what broke."""

import pytest

from tritoncompat._base.inventory import features, torch_names

torch = pytest.importorskip("torch")

pytestmark = pytest.mark.once

# These follow Inductor's kernels, which docs/guides/torch-compile.md promises from torch 2.9.
NEED_TORCH_2_9 = [
    torch_names.TEMPLATE_RESCUE,
    torch_names.INDUCTOR_BUNDLE,
    torch_names.INDUCTOR_LAUNCHES,
    torch_names.SIMULATED_DYNAMO,
    torch_names.SIMULATED_INDUCTOR,
]


@pytest.mark.parametrize("feature", features.features_of("torch"), ids=lambda feature: feature.title)
def test_this_torch_has_every_name_of_a_feature(feature):
    if feature in NEED_TORCH_2_9 and torch.__version__ < "2.9" and feature.problem():
        pytest.skip(feature.notice())
    assert feature.problem() == ""
