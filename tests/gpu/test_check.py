"""`check` gives each launch the verdict that the GPU does, and simulates torch as it is with that GPU."""

import json

import pytest
import torch

from tests.support import launches, processes, programs
from tests.support.build import since

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not since(3, 5), reason="the launches use tuples and descriptors")]

ON_THE_GPU = """
for number, line in enumerate({lines!r}):
    try:
        eval(line), torch.cuda.synchronize()
    except Exception as error:
        print(number, type(error).__name__)
"""


@pytest.mark.parametrize("lines", [[*launches.KNOWN, launches.FAULT], launches.generated(80)], ids=["known", "drawn"])
def test_check_refuses_the_launches_that_the_gpu_does(tmp_path, lines):
    printed = processes.script(tmp_path, launches.KERNELS + ON_THE_GPU.format(lines=lines))
    real = {lines[int(number)]: kind for number, kind in zip(printed[::2], printed[1::2], strict=True)}
    refused = launches.refused_by_check(tmp_path, lines, "cuda:0")
    assert 0 < len(real) < len(set(lines))
    assert set(refused) == set(real)
    kinds = {line: each["error"].partition(":")[0] for line, each in refused.items() if line != launches.FAULT}
    assert kinds == {line: real[line] for line in kinds}


FACTS = """
    import json, sys, torch
    from torch.nn import functional as F
    half, full = torch.ones(4, 4, device="cuda", dtype=torch.bfloat16), torch.ones(4, 4, device="cuda")
    calls = [
        "F.softmax(half, 1)", "half.sum()", "half.exp()", "half ** 2", "F.layer_norm(half, [4])", "half.norm()",
        "full @ full", "F.linear(full, full)", "torch.addcmul(half, half, full)", "torch.cat([half, half])",
        "half.cumsum(0)", "half.sum(dtype=torch.half)", "F.cross_entropy(half, full.argmax(1))", "half.prod()",
        "F.silu(half)", "F.rms_norm(half, [4])", "torch.einsum('ij,jk', full, full)", "half.mean()", "half.trace()",
        "F.scaled_dot_product_attention(*[full[None, None]] * 3)", "full.cpu() @ full.cpu()", "half.rsqrt()",
    ]
    with torch.autocast("cuda", torch.bfloat16):
        facts = {call: str(eval(call).dtype) for call in calls}
    card = torch.cuda.get_device_properties(0)
    names = "name L2_cache_size gcnArchName max_threads_per_multi_processor shared_memory_per_multiprocessor"
    facts.update({name: getattr(card, name) for name in names.split()})
    facts["state"] = len(torch.cuda.default_generators[0].get_state())
    json.dump(facts, open(sys.argv[1], "w"))
"""


def test_autocast_and_the_cards_figures_are_the_real_ones(tmp_path):
    path, real, simulated = programs.write(tmp_path, FACTS), tmp_path / "real.json", tmp_path / "simulated.json"
    assert processes.run(path, real).returncode == 0
    programs.launches(
        programs.check(path, simulated, targets=[torch.cuda.get_device_name()], options=["--writable", tmp_path])[1],
        "sm_90",
    )
    assert json.loads(simulated.read_text()) == json.loads(real.read_text())


BY_HAND = ["(gpu, 5, 8)", "(gpu, 5.5, 8)", "(host, 5, 8)", "(gpu, 2**40, 8)"]


def test_a_launch_by_hand_is_refused_where_the_gpu_refuses_it(tmp_path):
    lines = [f"fill[(1,)](gpu, 5, B=8)[1, 1, 1]{arguments}" for arguments in BY_HAND]
    printed = processes.script(tmp_path, launches.KERNELS + ON_THE_GPU.format(lines=lines))
    caught = [f"with __import__('contextlib').suppress(Exception): {line}" for line in lines]
    refused = launches.refused_by_check(tmp_path, caught, "cuda:0")
    kinds = {str(caught.index(line)): each["error"].partition(":")[0] for line, each in refused.items()}
    assert kinds == dict(zip(printed[::2], printed[1::2], strict=True))
