"""`compare` replays real launches. TEST_OTHER_TRITON names a 3.9, as `--triton` would, for the miscompiles of 3.6."""

import json
import os
from pathlib import Path

import pytest
import torch
import triton

from tests.gpu.test_pruning import needs_inductor
from tests.support import processes, programs
from tests.support.build import BUILD, since

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not since(3, 5), reason="the launches use tuples and descriptors")]

ITSELF = Path(triton.__file__).parent
HEAD = "import torch, triton, triton.language as tl\n"

ARGUMENTS = """
from triton.tools.tensor_descriptor import TensorDescriptor

@triton.jit
def in_place(Pair, stride, B: tl.constexpr):
    at = tl.arange(0, B) * stride
    tl.store(Pair[0] + at, tl.load(Pair[0] + at) + tl.load(Pair[1] + at))

@triton.jit
def total(X, Out, B: tl.constexpr):
    tl.atomic_add(Out + tl.arange(0, B), tl.load(X + tl.program_id(0) * B + tl.arange(0, B)))

@triton.jit
def scatter(Count, Out):
    tl.store(Out + tl.atomic_add(Count, 1), tl.program_id(0))

def resize(named):
    named["source"].block_shape = named["target"].block_shape = [named["B"], 64]

@triton.autotune([triton.Config({"B": size}, pre_hook=resize) for size in (16, 32, 64)], [])
@triton.jit
def on_host(source, target, B: tl.constexpr):
    target.store([tl.program_id(0) * B, 0], source.load([tl.program_id(0) * B, 0]) * 2)

@triton.jit
def on_device(X, rows):
    tiles = tl.make_tensor_descriptor(X, [rows, 64], [64, 1], [16, 64])
    tiles.store([0, 0], tiles.load([16, 0]))

@triton.jit
def by_table(Table):
    tl.store(tl.load(Table).to(tl.pointer_type(tl.float32)), 1.0)

@triton.jit
def by_hand(X):
    tl.store(X, 1)

triton.set_allocator(lambda size, alignment, stream: torch.empty(size, dtype=torch.int8, device="cuda"))
x = torch.randn(4096, 64, device="cuda")
for _ in range(3):
    in_place[(1,)]((x[:, 1], x[:, 2]), 64, 128)
in_place[(1,)]((x[0], torch.ones(128).pin_memory()), 1, 128)
total[(4096,)](x.bfloat16(), torch.zeros(64, device="cuda", dtype=torch.bfloat16), 64)
scatter[(4096,)](torch.zeros(1, dtype=torch.int32, device="cuda"), torch.zeros(4096, dtype=torch.int32, device="cuda"))
y = torch.empty_like(x)
on_host[lambda meta: (4096 // meta["B"],)](*(TensorDescriptor.from_tensor(each, [1, 64]) for each in (x, y)))
on_device[(1,)](x, 4096)
by_table[(1,)](torch.tensor([x.data_ptr()], device="cuda"))
by_hand.warmup(x, grid=(1,))[1, 1, 1](x)
with torch.cuda.graph(torch.cuda.CUDAGraph()):
    on_device[(1,)](x, 4096)
"""

# A folder is linked under another path, which is all that tells the two releases apart.
TROUBLE = """
IS_OTHER = tl.constexpr("release-" in triton.__file__)

@triton.jit
def faults(X, far):
    tl.store(X + (far if IS_OTHER else 0), 1)

@triton.jit
def hangs(X):
    while tl.load(X, volatile=True) != (7 if IS_OTHER else 0):
        pass

@triton.jit
def slows(X, steps):
    value = tl.load(X)
    for _ in range(steps * (3 if IS_OTHER else 1)):
        value = tl.sin(value)
    tl.store(X, value)

@triton.jit
def overreaches(X):
    tl.store(X + tl.arange(0, 64), tl.where(tl.arange(0, 64) < 8, 1.0, 2.0 if IS_OTHER else 1.0))

x = torch.zeros(64, device="cuda")
faults[(1,)](x.clone(), 2**40)
hangs[(1,)](x)
slows[(1,)](x, 2000)
overreaches[(1,)](x[:8])
"""

MISCOMPILES = """
from tritoncompat._tools.doctor.in_child import miscompiles
miscompiles.sum_beside_dot("cuda"), miscompiles.empty_inner_loop("cuda")
"""

# Every optimised build of it is wrong on 3.6.
UNPACK = """
@triton.jit
def unpack(X, Out):
    byte = tl.load(X + tl.arange(0, 512))
    code = tl.interleave(byte >> 4, byte & 15) & 7
    bits = ((code >> 1) + 126).to(tl.int32) << 23
    bits |= (code & 1).to(tl.int32) << 22
    tl.store(Out + tl.arange(0, 1024), bits.to(tl.float32, bitcast=True))

@triton.jit
def clipped(X, Out):
    at = tl.arange(0, 512)
    tl.store(Out + at, tl.maximum(tl.load(X + at), 0.0) * 1000.0)

unpack[(1,)](torch.arange(512, device="cuda").to(torch.uint8), torch.zeros(1024, device="cuda", dtype=torch.bfloat16))
# From 3.9 the maximum stays float16, in which 100 * 1000 is infinite.
clipped[(1,)](torch.full((512,), 100.0, device="cuda").half(), torch.zeros(512, device="cuda"))
"""

COMPILED = """
import os

@triton.autotune([triton.Config({"B": size}) for size in (64, 1024)], [], restore_value=["X"])
@triton.jit
def add_one(X, count, B: tl.constexpr):
    at = tl.program_id(0) * B + tl.arange(0, B)
    tl.store(X + at, tl.load(X + at, at < count) + 1, at < count)

@triton.jit
def by_table(Table):
    tl.store(tl.load(Table).to(tl.pointer_type(tl.float32)), 1.0)
    tl.store(Table + 1, 0)  # or Inductor drops the launch

@torch.compile(dynamic=True)
def own(x, table):
    add_one[lambda meta: (triton.cdiv(x.numel(), meta["B"]),)](x, x.numel())
    by_table[(1,)](table)

spare = torch.zeros(1, device="cuda")
for count in (5000, 5000, 777):
    x = torch.zeros(count, device="cuda")
    own(x, torch.tensor([spare.data_ptr(), 0], device="cuda"))
    assert "_tools.check" in os.environ["TRITONCOMPAT_PROGRAM"] or x.eq(1).all()  # a check runs no kernel
graphed = torch.compile(lambda x: x.cumsum(1).erf(), mode="reduce-overhead")
for _ in range(4):
    graphed(torch.randn(512, 96, device="cuda"))
"""

COMPILED_MISCOMPILE = """
from tritoncompat._tools.doctor.in_child.miscompiles import count_inner
torch.compile(lambda out: count_inner[(1,)](out, 3, num_warps=1))(torch.ones(1, dtype=torch.int32, device="cuda"))
"""


def compare(folder, source, *options):
    path = programs.write(folder, HEAD, source)
    variables = {"TORCHINDUCTOR_CACHE_DIR": folder / "inductor"}
    done = processes.command("compare", "--json", *options, "--", path, cwd=folder, env=variables)
    assert done.stdout, done.stderr
    data = json.loads(done.stdout)
    assert done.returncode == data["status"]
    return data


def test_each_kind_of_argument_replays_or_is_listed(tmp_path):
    data = compare(tmp_path, ARGUMENTS, "--triton", ITSELF)
    found = {(each["kind"], each["kernel"]) for each in data["findings"]}
    assert found == {("not compared", name) for name in ("by_table", "by_hand")}, data["findings"]
    numbers = [(each["kernel"], each["launches"], each["numbers"]) for each in data["gpu"]["replayed"]]
    assert [row for row in numbers if row[0] not in ("total", "scatter")] == [
        ("in_place", 3, "identical"),
        ("in_place", 1, "identical"),
        ("on_host", 1, "identical"),
        ("on_device", 2, "identical"),
    ]
    assert {kind for name, _, kind in numbers if name in ("total", "scatter")} <= {"rounding", "varies"}


@needs_inductor
def test_the_launches_of_inductor_replay_also_from_its_caches(tmp_path):
    for _ in ("cold", "warm"):
        data = compare(tmp_path, COMPILED, "--triton", ITSELF)
        found = [(each["kind"], each["kernel"]) for each in data["findings"]]
        assert found == [("not compared", "by_table")], json.dumps(data["findings"])
        rows = [(each["kernel"], each["launches"], each["numbers"]) for each in data["gpu"]["replayed"]]
        assert [row for row in rows if row[0] == "add_one"] == [("add_one", count, "identical") for count in (2, 1)]
        assert [row[2] for row in rows if "cumsum" in row[0]] == ["identical"]


def test_a_fault_and_a_hang_are_findings_and_the_rest_go_on(tmp_path):
    data = compare(tmp_path, TROUBLE, "--triton", ITSELF)
    found = {each["kernel"]: each for each in data["findings"] if each["is_failure"]}
    assert {name: each["kind"] for name, each in found.items()} == {
        "faults": "fails",
        "hangs": "fails",
        "slows": "slower",
        "overreaches": "differs",
    }, data["findings"]
    assert ("illegal memory access" in found["faults"]["detail"], "hangs" in found["hangs"]["summary"]) == (True, True)
    assert 2 < found["slows"]["ratio"] < 4


@pytest.fixture
def other():
    if "TEST_OTHER_TRITON" not in os.environ or BUILD != "3.6" or torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("needs Hopper, Triton 3.6 and TEST_OTHER_TRITON")
    return os.environ["TEST_OTHER_TRITON"]


def test_a_miscompile_under_inductor_is_cured_and_its_script_reproduces(tmp_path, other):
    data = compare(tmp_path, COMPILED_MISCOMPILE, "--triton", other, "--reproduce", "scripts")
    (cured,) = (each for each in data["findings"] if each["kind"] == "cured")
    assert (cured["kernel"], cured["blames"], cured["script_problem"]) == ("count_inner", ["3.6.0"], "")
    done = processes.run("-I", cured["script"], cwd=tmp_path)
    assert (done.returncode, "is off by" in done.stdout) == (1, True)


def test_a_fault_of_the_assembler_is_blamed_and_a_retyped_expression_is_not(tmp_path, other):
    data = compare(tmp_path, UNPACK, "--triton", other)
    found = [each for each in data["findings"] if each["launches"] and each["kind"] not in ("slower", "faster")]
    assert [(each["kind"], each["kernel"], each["blames"], each["variable"], each["expression"]) for each in found] == [
        ("retyped", "clipped", [], "", "tl.maximum(tl.load(X + at), 0.0)"),
        ("cured", "unpack", ["3.6.0"], "DISABLE_PTXAS_OPT=1", ""),
    ], data["findings"]


def test_the_miscompiles_of_3_6_are_blamed_on_it_and_their_scripts_reproduce(tmp_path, other):
    data = compare(tmp_path, MISCOMPILES, "--triton", other, "--triton", "3.6.0", "--reproduce", "scripts")
    wrong = [each for each in data["findings"] if each["kind"] == "wrong"]
    assert {(each["kernel"], *each["blames"], each["script_problem"]) for each in wrong} == {
        ("sum_and_dot", "3.6.0", ""),
        ("count_inner", "3.6.0", ""),
    }, data["findings"]
    for each in wrong:
        done = processes.run("-I", each["script"], cwd=tmp_path)
        assert (done.returncode, "is off by" in done.stdout, "AssertionError" in done.stderr) == (1, True, True)
