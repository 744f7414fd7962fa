import json
from pathlib import Path

import pytest
import triton

import tritoncompat as tc
from tests.support import build, expected
from tests.support.processes import command, script


@pytest.mark.parametrize("target", expected.TARGETS)
def test_every_feature_has_its_reviewed_status(target):
    done = command("report", "--json", "--target", target)
    answers = json.loads(done.stdout)["targets"][target]["features"]
    assert {name: answer["status"] for name, answer in answers.items()} == expected.features(target)
    assert {name: tc.probe(name, target).status for name in tc.features()} == expected.features(target)
    assert all(answer["reason"] for answer in answers.values())


def test_supports_is_true_for_emulation_only_on_request():
    assert tc.supports("fp8.e5m2", "sm_80") is False
    assert tc.supports("fp8.e5m2", "sm_80", emulated=True) is True
    assert tc.supports("fp8.e4m3", "sm_80", emulated=True) is False
    assert tc.require("fp8.e5m2", "sm_80", emulated=True) is None
    with pytest.raises(tc.UnsupportedError, match=r"fp8\.e5m2 is emulated for sm_80: .* emulated=True"):
        tc.require("fp8.e5m2", "A100")


def test_the_evidence_is_the_instruction():
    assert "wgmma.mma_async" in tc.probe("dot.bf16", "sm_90").evidence
    assert "v_mfma" in tc.probe("dot.bf16", "gfx942").evidence


def test_a_t4_loses_its_tensor_cores():
    assert tc.probe("dot.fp16", "T4").status == expected.status("NNN.eeeeeee")


def test_a_radeon_has_no_tma_although_torch_calls_it_capability_11():
    assert tc.supports("tma.device", "gfx1100") is False


def test_a_gpu_that_is_too_new_is_told_from_a_missing_feature():
    assert "cannot compile for sm_130" in tc.probe("dot.bf16", "sm_130").reason
    assert "cannot compile for" not in tc.probe("fp8.e4m3", "sm_80").reason


def test_a_probe_that_segfaults_is_an_answer_and_the_next_one_runs():
    assert tc.probe("tma.host", "gfx1250").status == expected.status("......e.NN.")
    assert ("crashed" in tc.probe("tma.host", "gfx1250").reason) == expected.yes(".......Y..Y")


def test_an_unknown_backend_gets_the_answers_that_need_no_compiler():
    from triton.backends.compiler import GPUTarget

    xpu = GPUTarget("xpu", {"architecture": 13136561920, "sub_group_sizes": [16, 32]}, 32)
    assert tc.probe("tma.device", xpu).status == "unknown"
    assert tc.probe("autotune.cache_results", xpu).status == expected.status("....NNNNNNN")
    assert tc.limits(xpu).shared_memory is None


@pytest.mark.parametrize("version", ["2.0.0", pytest.param("9.9.9", marks=pytest.mark.once)])
def test_a_falsified_version_changes_no_answer(tmp_path, cold, version):
    # Every process, the probing child included, imports Triton through this hook.
    (tmp_path / "sitecustomize.py").write_text(f"import triton\ntriton.__version__ = {version!r}\n")
    names = tc.features()[version == "9.9.9" :: 2]
    source = """
        import sys, tritoncompat as tc
        from tritoncompat._shim.probes.session import Session
        with Session(tc.Target.parse("sm_90")) as session:
            print(session.build()["version"], *(session.feature(name)["status"] for name in sys.argv[1:]))
    """
    seen, *statuses = script(tmp_path, source, *names, env=cold, first_on_path=tmp_path)
    assert seen == version
    assert statuses == [tc.probe(name, "sm_90").status for name in names]


def test_the_interpreter_switch_changes_no_answer(tmp_path, cold):
    source = "import triton, tritoncompat as tc; print(tc.probe('dot.bf16', 'sm_90').status)"
    assert script(tmp_path, source, env={**cold, "TRITON_INTERPRET": "1"}) == ["native"]


def test_the_report_names_the_build():
    triton = json.loads(command("report", "--json", "--target", "sm_90").stdout)["triton"]
    assert (triton["distribution"], triton["distribution_version"]) == (build.DISTRIBUTION, build.VERSION)


def test_a_ptxas_that_is_killed_is_no_answer(tmp_path, cold):
    real = sorted(Path(triton.__file__).parent.glob("backends/nvidia/bin/ptxas*"))[0]
    (ptxas := tmp_path / "ptxas").write_text(
        f'#!/bin/sh\n[ "$1" = --version ] || [ ! -e {tmp_path}/kill ] || kill -9 $$\nexec {real} "$@"\n'
    )
    ptxas.chmod(0o755)
    (tmp_path / "kill").touch()
    source = f"""
        import os, tritoncompat as tc
        print(tc.probe("dot.fp16", "sm_80").status)
        os.remove("{tmp_path}/kill")
        print(tc.probe("dot.fp16", "sm_80").status)
    """
    variables = dict.fromkeys(("TRITON_PTXAS_PATH", "TRITON_PTXAS_BLACKWELL_PATH"), ptxas)
    assert script(tmp_path, source, env=cold | variables) == ["unknown", "native"]


@pytest.mark.skipif(build.since(3, 3), reason="it starts no shell")
def test_a_temporary_folder_with_a_space_is_no_answer(tmp_path, cold):
    (folder := tmp_path / "my files").mkdir()
    source = "import tritoncompat as tc; print(tc.probe('dot.fp16', 'sm_80').status)"
    assert script(tmp_path, source, env={**cold, "TMPDIR": folder}, cwd=tmp_path) in (["unknown"], ["native"])
    assert script(tmp_path, source, env=cold) == ["native"]
