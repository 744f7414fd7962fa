"""A template that does not fit: what stock torch does, what `check` says of it, and what `install` makes of it."""

import json
import re
from types import SimpleNamespace

import pytest

from tests.inductor.test_check import HEAD
from tests.support import processes, programs

# On sm_86 the forward fits with two stages, and the backward only with smaller tiles.
PROGRAM = """
from tests.support.inductor import outcome
inputs = [rand(1, 1, 128, 256, grad=True) for _ in range(3)]
forward = {"fwd_BLOCK_M": 32, "fwd_BLOCK_N": 64, "fwd_num_warps": 4, "fwd_num_stages": 5}
def attend(options=forward, mode=None):
    return torch.compile(flex_attention, mode=mode)(*inputs, kernel_options=options)
def train(options=forward):
    attend(options).sum().backward()
def tune():
    with torch.no_grad():
        attend({"BLOCK_M": 64, "BLOCK_N": 128, "num_stages": 1}, "max-autotune")

if not os.path.exists("outcomes.json"):
    found = {"stock": outcome(train), "installed": outcome(train, installed=True), "stock again": outcome(train)}
    advised = {}
    for message in found["installed"][1]:
        advised.update(json.loads(message[message.index("{") : message.index("}") + 1]))
    found["advised"] = outcome(lambda: train({**forward, **advised}), installed=True)
    json.dump(found, open("outcomes.json", "w"))
torch.compiler.reset()
try:
    train()
except Exception:
    pass
tune()
"""


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rescue")
    _, data = programs.check(
        programs.write(folder, HEAD, PROGRAM), cwd=folder, options=["--writable", "."], reruns=False
    )
    launches = programs.launches(data)
    forward, tuned = sorted(launches["flex_attention"], key=lambda each: each["configs"])
    (backward,) = launches["flex_attention_backward"]
    outcomes = json.loads((folder / "outcomes.json").read_text())
    return SimpleNamespace(outcomes=outcomes, forward=forward, backward=backward, tuned=tuned)


def required(outcome):
    return int(re.search(r"out of resource.*Required: (\d+)", outcome[0])[1])


def test_check_gives_the_verdict_and_the_figure_of_stock(found):
    forward, need = found.forward, required(found.outcomes["stock"])
    if need == 114_688:  # From 2.13, torch retries with one stage. The backward still needs that much.
        assert (forward["status"], forward["stages"], found.backward["need"]) == ("ok", 1, need)
    else:
        assert (forward["status"], forward["need"], forward["stages"]) == ("too big", need, 2)
    assert found.backward["status"] == "too big"
    assert '"bwd_BLOCK_M1": 32, "bwd_BLOCK_N1": 32, "bwd_BLOCK_M2": 32, "bwd_BLOCK_N2": 32' in found.backward["cure"]


def test_install_rescues_what_check_says_with_options_that_need_no_rescue(found):
    error, warnings = found.outcomes["installed"]
    cures = [each["cure"] for each in (found.forward, found.backward) if each["status"] != "ok"]
    assert error == ""
    assert [re.search("{.*}", each)[0] for each in warnings] == [re.search("{.*}", each)[0] for each in cures]
    assert found.outcomes["advised"] == ["", []]


def test_a_rescue_leaves_nothing_in_the_caches_of_stock(found):
    assert required(found.outcomes["stock again"]) == required(found.outcomes["stock"])


def test_with_no_valid_choice_the_users_own_tiles_shrink(found):
    assert (found.tuned["status"], found.tuned["fit"], found.tuned["configs"] > 1) == ("too big", 0, True)
    assert '"fwd_BLOCK_M": 64, "fwd_BLOCK_N": 64' in found.tuned["cure"]


WITHOUT_A_HOOK = """
import warnings, torch, tritoncompat as tc
from torch._inductor import compile_fx, select_algorithm
stock = compile_fx._compile_fx_inner
with tc.install():
    print(compile_fx._compile_fx_inner is stock)
del select_algorithm.TritonTemplate.generate
with warnings.catch_warnings(record=True) as given, tc.install():
    print(compile_fx._compile_fx_inner is stock, ["TritonTemplate.generate" in str(each.message) for each in given])
"""


def test_a_torch_without_a_hook_is_left_as_it_is_with_one_warning(tmp_path):
    assert processes.script(tmp_path, WITHOUT_A_HOOK) == ["False", "True", "[True]"]
