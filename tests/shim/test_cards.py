"""What a program can read of a simulated GPU. The figures are the vendors'."""

import pytest

import tritoncompat as tc
from tritoncompat._triton import cards, hardware

pytestmark = pytest.mark.once


@pytest.mark.parametrize(("arch", "threads", "blocks"), [("sm_107", 1024, 16), ("sm_101", 1536, 24)])
def test_what_a_multiprocessor_holds(arch, threads, blocks):
    assert (hardware.threads_per_multiprocessor(arch), hardware.blocks_per_multiprocessor(arch)) == (threads, blocks)


@pytest.mark.parametrize(
    ("spelling", "gibibytes", "is_known"),
    [
        ("A100-SXM4-40GB", 40, True),
        ("NVIDIA A100-PCIE-40GB", 40, True),
        ("A100", 80, True),
        ("V100 16GB", 16, True),
        ("H200 141GB", 141, True),
        ("GH200 480GB", 96, True),
        ("RTX 3080 12GB", 10, False),
    ],
)
def test_a_products_memory_is_the_one_that_is_named(spelling, gibibytes, is_known):
    card = cards.card(tc.Target.parse(spelling), spelling)
    assert (card.memory >> 30, not card.stands_in_for) == (gibibytes, is_known)
