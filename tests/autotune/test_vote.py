"""The vote, on planted numbers."""

import pytest

from tritoncompat._autotune.verify.vote import Runs, vote

pytestmark = pytest.mark.once


@pytest.mark.parametrize(
    ("suspect", "plain", "atomics", "kind", "trusted"),
    [
        ((1, 1), [(1, 1), (1.001, 1.001), (1, 1)], False, "right", (0, 1, 2)),
        ((1.06, 1.06), [(1, 1)], False, "wrong", (0,)),
        ((1, 1.06), [(1, 1), (1, 1)], False, "unsteady", (0, 1)),
        ((2, 2), [(2, 2), (1, 1), (1, 1)], False, "wrong", (1, 2)),  # wrong with these warps, whatever the stages
        ((1, 1), [(1, 1), (2, 2), (1, 1)], False, "right", (0, 2)),  # the witness is the one at fault
        ((1, 1.5), [(1, 1.4), (1, 1), (1, 1)], False, "unsteady", (1, 2)),
        ((1, 1), [(1, 1), (2, 2)], False, "unclear", (0, 1)),
        ((1, 1), [(1, 1), (2, 2), (3, 3)], False, "unclear", (0, 1, 2)),
        ((1, 1.1), [(1.05, 0.95), (0.9, 1), (1.1, 1)], False, "right", (0, 1, 2)),  # all builds are as noisy
        ((1, 1.1), [(1, 1), (1, 1.05), (1, 1)], True, "right", (0, 1, 2)),
        ((2, 2), [(1, 1)], True, "unclear", (0,)),
        ((2, 2), [(1, 1), (1, 1)], True, "wrong", (0, 1)),
    ],
)
def test_rulings(suspect, plain, atomics, kind, trusted):
    ruling = vote(Runs(*suspect), [Runs(*runs) for runs in plain], lambda a, b: abs(a - b), 0.01, atomics=atomics)
    assert (ruling.kind, ruling.trusted) == (kind, trusted)


@pytest.mark.parametrize(
    ("suspect", "plain", "atomics", "kind", "trusted"),
    [
        ((2, 2), [(2, 2), (2, 2), (2, 2), (1, 1)], False, "wrong", (3,)),  # every optimised build has the fault
        ((2, 2), [(2, 2), (2, 2), (2, 2), (1, 1)], True, "wrong", (3,)),
        ((2, 2), [(2, 2), (1, 1), (2, 2), (1, 1)], False, "wrong", (1, 3)),
        ((2, 2), [(2, 2), (1, 1), (1, 1), (2, 2)], False, "wrong", (1, 2)),  # the fault lies before the optimiser
        ((1, 1), [(1, 1), (1, 1), (1, 1), (2, 3)], False, "right", (0, 1, 2)),  # it disagrees with itself
    ],
)
def test_the_build_with_optimisation_off_is_trusted_most(suspect, plain, atomics, kind, trusted):
    runs = [Runs(*each) for each in plain]
    ruling = vote(Runs(*suspect), runs, lambda a, b: abs(a - b), 0.01, atomics=atomics, last_is_unoptimized=True)
    assert (ruling.kind, ruling.trusted) == (kind, trusted)
