"""`check` on unmodified libraries. Each finding is confirmed through Triton's own launch path."""

import importlib.util
import shutil
from pathlib import Path

import pytest

from tests.support import programs
from tests.support.build import BUILD
from tests.support.manual import blocks
from tests.support.processes import command, run

HERE = Path(__file__).parent
TARGETS = ("sm_86", "sm_90", "sm_100", "gfx942")
# To save time, each library is checked on one build. SageAttention has findings on the old one.
LIBRARIES = [("sage", 2)] if BUILD == "3.3" else [("linear_attention", 4), ("liger", 19), ("cut_entropy", 3)]


def confirm(program, target, findings):
    done = run(HERE / "programs" / "confirm.py", target, ",".join(finding["name"] for finding in findings), program)
    assert done.returncode == 0, done.stderr
    outcomes = {tuple(line.split()[1:]) for line in done.stdout.splitlines() if line.startswith("launch ")}
    expected = {(each["name"], str(each["need"] or each["error"].partition(":")[0])) for each in findings}
    assert {outcome for outcome in outcomes if outcome[1] != "ok"} == expected


@pytest.mark.parametrize(("name", "kernels"), LIBRARIES)
def test_each_target_runs_to_the_end_and_no_finding_is_false(name, kernels):
    program = HERE / "programs" / f"{name}.py"
    status, data = programs.check(program, targets=TARGETS)
    for target in TARGETS:
        launched = programs.launches(data, target)
        assert len(launched) == kernels
        if findings := [each for launches in launched.values() for each in launches if each["status"] != "ok"]:
            confirm(program, target, findings)
    assert status == bool(data["failures"])
    if name == "sage":  # its four stages overflow an MI300X
        assert data["failures"] == 2


@pytest.mark.skipif(BUILD == "3.3", reason="tox installs transformers beside the newest Triton")
def test_a_trainer_runs_to_its_end_and_leaves_a_real_checkpoint_alone(tmp_path):
    files = [tmp_path / "model.safetensors", tmp_path / "checkpoint-1/optimizer.pt", tmp_path / "config.json"]
    for file in files:
        file.parent.mkdir(exist_ok=True)
        file.write_text("real")
    status, data = programs.check(HERE / "programs/trainer.py", tmp_path, targets=["H100"])
    assert (status, len(programs.launches(data, "sm_90"))) == (0, 7)
    assert ([file.read_bytes() for file in files], data["protected"]) == ([b"real"] * 3, sorted(map(str, files)))


@pytest.mark.skipif(BUILD != "3.3", reason="the README's output is from 3.3")
def test_the_output_in_the_readme_is_real(tmp_path):
    shutil.copytree(Path(importlib.util.find_spec("sageattention").origin).parent, tmp_path / "sageattention")
    (tmp_path / "attend.py").write_text(
        "import torch\nfrom sageattention import sageattn\n"
        "sageattn(*(torch.randn(1, 4, 512, 128, device='cuda', dtype=torch.float16) for _ in range(3)))\n"
    )
    _, check, rescue = (part.splitlines() for part in blocks("README.md", "console").split("$ tritoncompat "))
    checked = command(*check[0].split(), cwd=tmp_path)
    on_an_mi300x = (HERE / "programs" / "confirm.py", "gfx942", "_attn_fwd", "attend.py")
    rescued = command("run", "--", *on_an_mi300x, cwd=tmp_path, first_on_path=tmp_path)
    for shown, printed in ((check, checked.stdout), (rescue, rescued.stderr)):
        assert [line for line in shown[1:] if line.removeprefix("...") not in printed] == []
