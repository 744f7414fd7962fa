"""What each build does, reviewed against its source and its assembly. The library never reads this.

A cell has one letter for each build in `build.REVIEWED`, from 3.0 to 3.9 and then fbtriton: N is native, e emulated,
and a dot unsupported.
"""

import pytest

from tests.support.build import BUILD, IS_SNAPSHOT, REVIEWED

_TABLE = """
feature                sm_80       sm_90       sm_100      sm_120      gfx942      gfx950
tma.device             ....eeeeeee ...NNNNNNNN ...NNNNNNNN ...NNNNNNNN ....eeeeeee ....eeeeeee
tma.host               ....eeeeeee ....NNNNNNN ....NNNNNNN ....NNNNNNN ....eeeeeee ....eeeeeee
tma.legacy             ........... NNNN......N ...N......N ...N......N ........... ...........
tma.gather             ....eeeeeee ........... ...NNNNNNNN ......NNNNN ....eeeeeee ....eeeeeee
tma.scatter            ....eeeeeee ........... ...NNNNNNNN ........... ....eeeeeee ....eeeeeee
tma.reduce             ....eeeeeee ....NNNNNNN ....NNNNNNN ....NNNNNNN ....eeeeeee ....eeeeeee
tma.nan_padding        .....eeeeee .....NNNNNN .....NNNNNN .....NNNNNN .....eeeeee .....eeeeee
block_pointer          NNNNNNNNN.N NNNNNNNNN.N ...NNNNNN.N ...NNNNNN.N NNNNNNNNN.N ..NNNNNNN.N
async_copy             NNNNNNNNNNN NNNNNNNNNNN ...NNNNNNNN ...NNNNNNNN ....NNNNNNN ....NNNNNNN
buffer_ops             ........... ........... ........... ........... ..NNNNNNNNN ..NNNNNNNNN
pointer_range          ........... ........... ........... ........... ..NNNNNNNNN ..NNNNNNNNN
warp_specialize        ....eeeeeee ....NNNNNNe ....NNNNNN. ....NNNNNNN ....eeeeeee ....eeeeeee
fp8.e4m3               ........... NNNNNNNNNNN ...NNNNNNNN ...eeNNNNNN ....eeeeeee ...NNNNNNNN
fp8.e5m2               eeeeeeeeeee NNNNNNNNNNN ...NNNNNNNN ...eeNNNNNN eeeeeeeeeee ..eNNNNNNNN
fp8.e4m3fnuz           ........... ........... ........... ........... NNNNNNNNNNN .....eeeeee
fp8.e5m2fnuz           ........... ........... ........... ........... NNNNNNNNNNN .....eeeeee
dot.fp16               NNNNNNNNNNN NNNNNNNNNNN ...NNNNNNNN ...NNNNNNNN NNNNNNNNNNN ..NNNNNNNNN
dot.bf16               NNNNNNNNNNN NNNNNNNNNNN ...NNNNNNNN ...NNNNNNNN NNNNNNNNNNN ..NNNNNNNNN
dot.tf32               NNNNNNNNNNN NNNNNNNNNNN ...NNNNNNNN ...NNNNNNNN ...NNNNNNNN ...........
dot.scaled             ..eeeeeeeee ..eeeeeeeee ...NNNNNNNN ...eeeNNNNN ...eeeeeeee ...NNNNNNNN
atomic.bf16            ....eeeeeee ....NNNNNNN ....NNNNNNN ....NNNNNNN ....NNNNNNN ....NNNNNNN
gather                 ...NNNNNNNN ...NNNNNNNN ...NNNNNNNN ...NNNNNNNN ...NNNNNNNN ...NNNNNNNN
libdevice              NNNNNNNNNNN NNNNNNNNNNN ...NNNNNNNN ...NNNNNNNN NNNNNNNNNNN ..NNNNNNNNN
launch.pdl             ........... .....NNNNNN .....NNNNNN .....NNNNNN ........... ...........
launch.cluster         ........... NNNNNNNNNNN ...NNNNNNNN ...NNNNNNNN ........... ...........
range.flatten          ...NNNNNNNN ...NNNNNNNN ...NNNNNNNN ...NNNNNNNN ...NNNNNNNN ...NNNNNNNN
autotune.cache_results ....NNNNNNN ....NNNNNNN ....NNNNNNN ....NNNNNNN ....NNNNNNN ....NNNNNNN
constexpr_function     ....NNNNNNN ....NNNNNNN ....NNNNNNN ....NNNNNNN ....NNNNNNN ....NNNNNNN
gluon                  ....NNNNNNN ....NNNNNNN ....NNNNNNN ....NNNNNNN .....NNNNNN .....NNNNNN
"""
(_, *TARGETS), *_ROWS = (line.split() for line in _TABLE.strip().splitlines())


def cell(letters):
    """This build's letter."""
    if BUILD not in REVIEWED:
        pytest.skip(f"no reviewed values for Triton {BUILD} yet")
    return letters[REVIEWED.index(BUILD)]


def status(letters):
    return {"N": "native", "e": "emulated", ".": "unsupported"}[cell(letters)]


def yes(letters):
    return cell(letters) == "Y"


def features(target):
    of_release = {name: status(cells[TARGETS.index(target)]) for name, *cells in _ROWS}
    return of_release | ({"block_pointer": "native"} if IS_SNAPSHOT else {})
