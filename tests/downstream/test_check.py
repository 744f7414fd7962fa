"""`check` on unmodified libraries. Each finding is confirmed through Triton's own launch path."""

from pathlib import Path

import pytest

from tests.support import programs
from tests.support.build import BUILD
from tests.support.processes import command, run

HERE = Path(__file__).parent
# To save time, each library is checked on one build and two targets. SageAttention has findings on the old build. One
# kernel of cut-cross-entropy's is Inductor's.
ON_THE_OLD_BUILD = [("sage", 2, ("sm_90", "gfx942"))]
ON_THE_NEW_BUILD = [
    ("linear_attention", 4, ("sm_90", "gfx942")),
    ("liger", 19, ("sm_100", "gfx942")),
    ("cut_entropy", 4, ("sm_86", "sm_100")),
]


def confirm(program, target, findings):
    done = run(HERE / "programs" / "confirm.py", target, ",".join(finding["name"] for finding in findings), program)
    assert done.returncode == 0, done.stderr
    outcomes = {tuple(line.split()[1:]) for line in done.stdout.splitlines() if line.startswith("launch ")}
    expected = {(each["name"], str(each["need"] or each["error"].partition(":")[0])) for each in findings}
    assert {outcome for outcome in outcomes if outcome[1] != "ok"} == expected


@pytest.mark.parametrize(("name", "kernels", "targets"), ON_THE_OLD_BUILD if BUILD == "3.3" else ON_THE_NEW_BUILD)
def test_each_target_runs_to_the_end_and_no_finding_is_false(name, kernels, targets):
    program = HERE / "programs" / f"{name}.py"
    status, data = programs.check(program, targets=targets)
    for target in targets:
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
    before = programs.snapshot(tmp_path)
    status, data = programs.check(HERE / "programs/trainer.py", tmp_path, targets=["H100"])
    assert (status, len(programs.launches(data, "sm_90"))) == (0, 7)
    assert (programs.snapshot(tmp_path), data["protected"]) == (before, sorted(map(str, files)))


@pytest.mark.skipif(BUILD != "3.3", reason="SageAttention overflows on 3.3")
def test_run_rescues_what_check_has_found():
    programs_of = HERE / "programs"
    rescued = command("run", "--", programs_of / "confirm.py", "gfx942", "_attn_fwd", programs_of / "sage.py")
    assert "_attn_fwd needs 90,112 bytes of shared memory, and the limit is 65,536 on gfx942" in rescued.stderr
    assert "It runs with num_stages=3 in place of 4." in rescued.stderr
