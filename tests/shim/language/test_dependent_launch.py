import re

import pytest
import torch
import triton
import triton.language as tl
from triton.compiler.errors import CompilationError

import tritoncompat as tc
from tests.support import expected, stand_in
from tests.support.build import can_target, since
from tests.support.dependent import add_one, sum_of_products
from tritoncompat.language import gdc_launch_dependents, gdc_wait

X = torch.zeros(64)
ARGS = (X, X, 64, tl.float32)


@pytest.mark.parametrize("target", [t for t in ("sm_89", "sm_90", "sm_120", "gfx942") if can_target(t)])
def test_the_instructions_stand_in_order_wherever_launch_pdl_can_take_effect(target):
    asm = tc.compile(add_one, ARGS, target=target).asm
    found = re.findall(r"griddepcontrol\.\w+|ld\.global|st\.global", asm.get("ptx") or asm["amdgcn"])
    if since(3, 4) and target in ("sm_90", "sm_120"):
        order = ["griddepcontrol.wait", "ld.global", "griddepcontrol.launch_dependents", "st.global"]
        assert list(dict.fromkeys(found)) == order
    else:
        assert not re.search("griddep|grid_dep|inline_asm", asm["ttir"])


@triton.jit
def spelt(X, OURS: tl.constexpr):
    if OURS:
        gdc_wait()
        gdc_launch_dependents()
    else:
        tl.extra.cuda.gdc_wait()
        tl.extra.cuda.gdc_launch_dependents()
    tl.store(X, 1)


@pytest.mark.skipif(not since(3, 5), reason="Triton's own do not compile")
def test_the_code_is_upstreams():
    ours, theirs = (tc.compile(spelt, (X, which), target="sm_90").asm["ttir"] for which in (True, False))
    assert re.sub(r"loc.*\n", "", ours).strip("#") == re.sub(r"loc.*\n", "", theirs).strip("#")


@pytest.mark.parametrize(("target", "letters"), [("sm_80", "..........."), ("sm_90", ".....YYYYYY")])
def test_a_launch_is_dependent_only_where_every_spelling_of_the_wait_is_emitted(target, letters):
    tuned = tc.autotune([tc.Config({}, launch_pdl=True)], [])(add_one)
    with stand_in.gpu(target) as driver:
        add_one[(1,)](*ARGS, **tc.launch_options(launch_pdl=True))
        tuned[(1,)](*ARGS)
    assert [getattr(launch, "launch_pdl", False) for launch in driver.launched] == [expected.yes(letters)] * 2


@pytest.mark.once
def test_an_override_takes_launch_pdl_away_and_cannot_grant_it():
    def kept(target):
        return "launch_pdl" in tc.launch_options(target=target, launch_pdl=True)

    assert kept("sm_90") == since(3, 5)
    with tc.override({"launch.pdl": False}):
        assert not kept("sm_90")
    with tc.override({"launch.pdl": True}):
        assert not kept("sm_80")
    assert kept("sm_90") == since(3, 5)


@pytest.mark.once
@pytest.mark.skipif(not since(3, 4), reason="there is no such option to ask about")
def test_a_probe_that_gives_no_answer_leaves_launch_pdl_out_with_one_warning(monkeypatch):
    monkeypatch.setenv("TRITONCOMPAT_PROBE_TIMEOUT", "0.001")
    with pytest.warns(RuntimeWarning, match="launch_pdl is left out.*unknown for sm_103.*timed out") as caught:
        assert [tc.launch_options(target="sm_103", launch_pdl=True) for _ in range(2)] == [{}, {}]
    assert len(caught) == 1


@pytest.mark.once
@pytest.mark.skipif(not since(3, 5), reason="its AMD backend needs a linker")
def test_a_wait_is_not_left_out_silently_for_another_vendors_launch_pdl(monkeypatch, tmp_path):
    from triton.backends.amd.compiler import HIPOptions

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(HIPOptions, "launch_pdl", True, raising=False)  # as a later release might have it
    with pytest.raises(CompilationError) as caught:
        stand_in.compile_as_a_launch(add_one, ARGS, {}, "gfx942")
    assert "would not wait" in f"{caught.value} {caught.value.__cause__}"


@pytest.mark.skipif(not since(3, 4), reason="there is no such instruction")
@pytest.mark.parametrize("place", ["loop", "helper", "helper that was compiled before"])
def test_no_load_of_a_pipelined_loop_is_moved_ahead_of_the_wait(place):
    ptx = tc.compile(sum_of_products, (X.half(), X, 256, place), {"num_stages": 2}, target="sm_90").asm["ptx"]
    first = re.search(r"griddepcontrol\.wait|cp\.async|ld\.global|\bbra\b", ptx)
    assert (first[0], "cp.async" in ptx) == ("griddepcontrol.wait", True)
