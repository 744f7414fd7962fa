"""What a check finds beyond a launch's verdict, and how its page shows that. The program needs no torch."""

import pytest

from tests.support import build, programs
from tritoncompat._tools import layout
from tritoncompat._tools.check import page

pytestmark = [pytest.mark.once, pytest.mark.slow, pytest.mark.skipif(not build.since(3, 5), reason="needs Triton 3.5")]

PROGRAM = """\
import triton, triton.language as tl, tritoncompat as tc

huge = tc.TensorSpec((2**32,), "int8")
half = tc.TensorSpec((512, 512), "float16")

@triton.jit
def rows(X, stride, B: tl.constexpr):
    row = tl.program_id(0)
    tl.store(X + row * stride + tl.arange(0, B), 1)

@triton.jit
def sized(X, N: tl.constexpr, B: tl.constexpr):
    tl.store(X + tl.arange(0, B), 1.0, mask=tl.arange(0, B) < N)

@triton.jit
def product(X, BLOCK_K: tl.constexpr):
    m, k = tl.arange(0, 64), tl.arange(0, BLOCK_K)
    a, b = tl.load(X + m[:, None] * 512 + k[None, :]), tl.load(X + k[:, None] * 512 + m[None, :])
    tl.store(X + m[:, None] * 512 + m[None, :], tl.dot(a, b))

SCALE = 2.0

@triton.jit
def old(X):
    tl.store(X, SCALE)

@triton.jit
def tall(X, B: tl.constexpr):
    tl.store(X + tl.arange(0, B), 1.0)

rows[(2048,)](huge, 2**20, B=8)  # it ends just below 2**31
for count in (2048, 2049, 4096):
    rows[(count,)](huge, 2**20, B=8)
configs = [triton.Config({"B": 16}), triton.Config({"B": 32})]
triton.autotune(configs, [])(rows)[(4096,)](huge, 2**20)
tc.autotune(configs, [])(rows)[(4096,)](huge, 2**20)
for size in (100, 200, 300, 400, 500):
    sized[(1,)](half, size, triton.next_power_of_2(size))
product[(1,)](half, 512, num_stages=1)
old[(1,)](half)
for block in (8, 16, 32):
    tall[(1, 70_000 + block)](half, block)
import triton.ops.matmul_perf_model
"""


def line_of(words):
    return PROGRAM[: PROGRAM.index(words)].count("\n") + 1


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    status, data = programs.check(programs.write(tmp_path_factory.mktemp("findings"), PROGRAM), reruns=False)
    assert status == 1
    return data


def launches_of(found, name):
    return [launch for launch in found["targets"]["sm_86"]["launches"] if launch["name"] == name]


def test_an_offset_that_wraps_fails_at_a_later_size_and_under_each_tuner(found):
    by_line = {int(launch["called_from"].rpartition(":")[2]): launch for launch in launches_of(found, "rows")}
    assert len(by_line) == len(launches_of(found, "rows"))
    assert by_line.pop(line_of("rows[(2048,)]"))["status"] == "ok"
    assert sorted(by_line) == [line_of("rows[(count,)]"), line_of("triton.autotune"), line_of("tc.autotune")]
    for launch in by_line.values():
        assert (launch["status"], launch["caught"]) == ("error", False)
        assert launch["error_at"].endswith(f"program.py:{line_of('row * stride')}")
        assert f"tl.program_id(0).to(tl.int64) on line {line_of('row = ')}" in launch["cure"]


def test_a_constexpr_that_follows_a_size_gets_one_note(found):
    (note,) = found["targets"]["sm_86"]["notes"]
    assert note["what"].startswith("sized is compiled again for each value of the constexpr N, ")
    assert note["at"].endswith(f"program.py:{line_of('def sized')}")


def test_where_no_stages_fit_it_says_which_constexpr_to_halve(found):
    (launch,) = launches_of(found, "product")
    # The two operands take 2 * 64 * BLOCK_K * 2 bytes, and the limit is 101,376.
    assert (launch["need"], launch["cure"]) == (131_072, "No count of stages fits. It fits with BLOCK_K=256.")


def test_what_a_polyfill_cures_says_so(found):
    (launch,) = launches_of(found, "old")
    (stop,) = found["targets"]["sm_86"]["stopped"]
    assert "`tritoncompat run` fills this in" in launch["under_run"]
    assert "`tritoncompat scan --fix` can rewrite it" in launch["under_run"]
    assert ("triton.ops" in stop["error"], "`tritoncompat run` fills this in" in stop["under_run"]) == (True, True)
    assert found["never_launched"] == []


def test_the_page_has_one_row_for_each_cause_and_the_rest_behind_verbose(found):
    brief = layout.markdown(page.render(found))
    assert len(launches_of(found, "tall")) == 3
    (row,) = [line for line in brief.splitlines() if "tall on sm_86" in line]
    assert row.endswith("The same goes for 2 more of its launches.")
    assert brief.count("wraps in 32 bits") == 1
    verbose = layout.markdown(page.render(found, verbose=True))
    assert ["| sized | fits |" in text for text in (brief, verbose)] == [False, True]
    assert ["Registers (spills)" in text for text in (brief, verbose)] == [False, True]
