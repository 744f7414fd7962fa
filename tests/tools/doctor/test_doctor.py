"""Each fault on an environment that really has it."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

import tritoncompat as tc
from tests.support import build, fake_libcuda
from tests.support.environments import Environment
from tests.support.processes import ROOT, command

pytestmark = [pytest.mark.once, pytest.mark.slow, pytest.mark.skipif(not build.BUILD, reason="needs Triton")]


QUICK_PIP = {"PIP_COMPILE": "0", "PYTHONPATH": ""}


@pytest.fixture(autouse=True)
def _no_cache_of_inductors(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path / "inductor"))


@pytest.fixture
def environment(tmp_path):
    return Environment(tmp_path).with_triton()


def faults(environment, *args, **options):
    done = environment.command("doctor", "--json", *args, **options)
    found = [check for check in json.loads(done.stdout)["checks"] if check["level"] == "fault"]
    assert done.returncode == bool(found)
    assert all(check["cure"] for check in found)
    return {check["check"]: f"{check['message']} | {check['cure']}" for check in found}


def run_command_in(found):
    command_line = found.rpartition(" | ")[2]
    done = subprocess.run(command_line, shell=True, capture_output=True, text=True, env=os.environ | QUICK_PIP)
    assert done.returncode == 0, done.stderr


def cure(environment, fault, *args, **options):
    """Run the command that the doctor prints for a fault, and see that fault go. Return the fault's text."""
    found = faults(environment, *args, **options)[fault]
    run_command_in(found)
    assert fault not in faults(environment, *args, **options)
    return found


def test_a_healthy_environment_is_clean_with_or_without_a_gpu(environment):
    assert faults(environment, "--target", "sm_90") == {}
    assert environment.command("doctor").stdout.endswith("No faults.\n")


def test_no_triton_is_cured_with_the_one_that_torch_pins(tmp_path):
    environment = Environment(tmp_path).with_metadata("torch", "2.4.0", ["triton==3.0.0"])
    assert faults(environment) == {
        "triton": f"Triton is not installed. | {environment.python} -m pip install triton==3.0.0"
    }


@pytest.mark.skipif(sys.version_info >= (3, 13), reason="old releases have no wheel")
def test_each_command_cures_its_fault(tmp_path):
    """One environment, broken in one way after another. Triton 3.1 is small, and has most faults."""
    environment = Environment(tmp_path).link("pip").with_metadata("torch", "2.5.1", ["triton==3.1.0"])
    found = faults(environment)["triton"]
    assert found.endswith("pip install triton==3.1.0")
    run_command_in(found)
    assert "No module named 'setuptools'" in cure(environment, "triton")

    environment.with_metadata("pytorch-triton", "3.1.0", files=["triton/__init__.py", "triton/runtime/jit.py"])
    assert "pytorch-triton 3.1.0 and triton 3.1.0 all own" in faults(environment)["owners"]
    subprocess.run([environment.python, "-m", "pip", "uninstall", "-y", "pytorch-triton"], check=True)
    found = cure(environment, "triton")
    assert "missing or cut short" in found
    assert found.endswith("--force-reinstall --no-deps triton==3.1.0")
    environment.with_metadata("pytorch-triton", "3.1.0", files=["triton/__init__.py"])
    cure(environment, "owners")

    assert faults(environment, "--target", "B200")["target"].endswith("Upgrade torch, which pins triton==3.1.0.")
    shutil.rmtree(environment.site / "torch-2.5.1.dist-info")
    assert cure(environment, "target", "--target", "B200").startswith("The LLVM is too old for sm_100")
    assert "pins triton==3.1.0" in cure(environment.with_metadata("torch", "2.5.1", ["triton==3.1.0"]), "torch")

    shutil.rmtree(environment.site / "torch-2.5.1.dist-info")
    assert "silently computes wrong values" in faults(environment.with_torch().with_package("numpy>=2"))["interpreter"]
    cure(environment, "interpreter")
    shutil.rmtree(environment.site)


def test_a_truncated_library(environment):
    (library,) = environment.site.glob("triton/_C/libtriton*.so")
    library.unlink()
    library.write_bytes(b"\x7fELF")
    found = faults(environment)["triton"]
    assert ("such as triton/_C/libtriton" in found, "does not import: ImportError" in found) == (True, True)
    assert "--force-reinstall" in found


def test_an_error_without_a_known_cause_is_shown_as_it_is(environment):
    environment.append("triton/__init__.py", "\nraise KeyError('odd')\n")
    assert "KeyError: 'odd' | The cause is unknown" in faults(environment)["triton"]


@pytest.mark.parametrize("file", ["triton.py", "triton/__init__.py"])
@pytest.mark.parametrize("safe_path", [None, "1"], ids=["python -m", "script"])
def test_something_in_the_current_folder_shadows_it(environment, tmp_path, file, safe_path):
    (shadow := tmp_path / "project" / file).parent.mkdir(parents=True)
    shadow.touch()
    found = faults(environment, cwd=tmp_path / "project", env={"PYTHONSAFEPATH": safe_path})
    assert str(shadow).removesuffix("/__init__.py") in found["shadow"]


def test_a_stand_in(environment):
    (environment.site / "a.pth").write_text("import sys, types; sys.modules['triton'] = types.ModuleType('triton')")
    assert "put in sys.modules" in faults(environment)["shadow"]


def test_two_distributions_own_the_folder(environment):
    environment.with_metadata("pytorch-triton-rocm", "3.1.0", files=["triton/__init__.py"])
    found = faults(environment)["owners"]
    assert f"{build.DISTRIBUTION} {build.VERSION}" in found
    assert "pytorch-triton-rocm 3.1.0" in found
    assert "pip uninstall" in found


def test_torch_pins_another_triton(environment):
    pins = ['triton==1.0; platform_system == "Plan9"', 'triton (==2.3.1) ; platform_system == "Linux"']
    assert faults(environment.with_metadata("torch", "2.3.1", pins))["torch"].endswith("pip install triton==2.3.1")


def test_torch_pins_this_triton(environment):
    assert faults(environment.with_metadata("torch", "9", [f"{build.DISTRIBUTION}=={build.VERSION}"])) == {}


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"PATH": "/nowhere", "CC": None}, "no C compiler"),
        ({"CC": "gcc-99"}, "gcc-99"),
        ({"CC": "false"}, "which CC names, cannot compile"),
    ],
)
def test_no_c_compiler(environment, variables, message):
    assert message in faults(environment, env=variables)["c_compiler"]


def test_no_python_h(environment, tmp_path):
    (tmp_path / "home").mkdir()
    (tmp_path / "home/lib").symlink_to(f"{sys.base_prefix}/lib")
    found = faults(environment, env={"PYTHONHOME": tmp_path / "home"})
    assert f"no Python.h in {tmp_path}/home" in found["python_h"]


def test_a_compiler_that_is_too_old_for_the_gpu(environment):
    assert "too old for gfx1300" in faults(environment, "--target", "gfx1300")["target"]


def test_a_missing_ptxas_is_not_called_old(environment):
    shutil.rmtree(environment.site / "triton/backends/nvidia/bin")
    found = faults(environment, "--target", "sm_90", env={"PATH": "/usr/bin"})["target"]
    assert "unknown: the probe did not finish: Cannot find ptxas" in found
    assert "missing or cut short, such as triton/backends/nvidia/bin" in found


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("echo 'Cuda compilation tools, release 99.0, V99.0.1'", "A kernel compiles without TRITON_PTXAS"),
        (
            "echo 'release 11.0, V11.0.1'; [ $1 = --version ] && exit\n"
            "echo \"not defined for option 'gpu-name'\" >&2; exit 255",
            "ptxas is too old",
        ),
    ],
    ids=["too new", "too old"],
)
def test_the_variable_that_names_a_bad_ptxas(environment, tmp_path, script, words):
    (ptxas := tmp_path / "ptxas").write_text(f"#!/bin/sh\n{script}\n")
    ptxas.chmod(0o755)
    variables = {"TRITON_PTXAS_PATH": ptxas, "TRITON_PTXAS_BLACKWELL_PATH": ptxas, "TRITON_DISABLE_LINE_INFO": "1"}
    found = faults(environment, "--target", "sm_90", env=variables)["target"]
    assert words in found
    assert re.search(r"\| Unset TRITON_PTXAS(_BLACKWELL)?_PATH, or correct it.$", found)


@pytest.mark.skipif(not build.since(3, 7), reason="no ptxas of CUDA 13 comes with it")
def test_tools_that_are_too_new_for_the_gpu(environment):
    """NVIDIA's release notes: CUDA 13 has dropped Volta, and renamed sm_101. LLVM 21 has dropped gfx940."""
    variables = {"TRITON_PTXAS_PATH": environment.site / "triton/backends/nvidia/bin/ptxas-blackwell"}
    targets = [word for name in ("V100", "sm_101", "gfx940", "gfx803") for word in ("--target", name)]
    checks = json.loads(environment.command("doctor", "--json", *targets, env=variables).stdout)["checks"]
    found = [check for check in checks if check["level"] == "fault"]
    assert [check["message"].partition(":")[0] for check in found] == [
        "The ptxas is too new for sm_70",
        "The ptxas is too new for sm_101",
        "The LLVM is too new for gfx940",
        "This Triton compiles for the later gfx908, but not for gfx803",
    ]
    assert not any("upgrade" in check["cure"].lower() for check in found)


@pytest.mark.skipif(not build.since(3, 4), reason="it reads no entry points")
@pytest.mark.parametrize("code", [None, "", "import os; os.abort()"], ids=["no module", "no backend", "crash"])
def test_another_packages_entry_point_breaks_the_import(environment, code):
    for name, entry in (("npu-plugin", "[triton.backends]\nnpu = npu_backend"), ("idle", "[triton.other]\na = b")):
        info = environment.with_metadata(name, "1.2").site / f"{name.replace('-', '_')}-1.2.dist-info"
        (info / "entry_points.txt").write_text(entry)
    if code is not None:
        (environment.site / "npu_backend").mkdir()
        for module in ("compiler", "driver"):
            (environment.site / "npu_backend" / f"{module}.py").write_text(code)
    found = faults(environment)["triton"]
    assert "imports without the entry points of npu-plugin 1.2 (triton.backends: npu = npu_backend)" in found
    assert found.endswith("pip uninstall -y npu-plugin")


@pytest.mark.parametrize(
    ("file", "code", "words"),
    [
        ("extra.py", "raise SystemExit('no licence')", "arises in culprit 0.1, at"),
        ("extra.py", "import os; os.abort()", "arises in culprit 0.1, at"),
        ("extra.py", "", "arises in culprit 0.1, at"),
        ("triton/tools/patch.py", "1 / 0", "which culprit 0.1 has put into Triton's folder"),
    ],
    ids=["exit", "crash", "lacks a name", "inside"],
)
def test_another_packages_code_breaks_the_import(environment, file, code, words):
    (environment.with_metadata("culprit", "0.1", files=[file]).site / file).write_text(code)
    environment.append("triton/__init__.py", f"\nfrom {file.removesuffix('.py').replace('/', '.')} import thing\n")
    assert words in faults(environment)["triton"]


def test_a_backend_that_breaks_the_import_is_no_fault_of_the_driver(environment):
    (environment.site / "triton/backends/npu").mkdir()
    (environment.site / "triton/backends/npu/driver.py").write_text("1 / 0")
    environment.append("triton/__init__.py", "\nimport triton.backends.npu.driver\n")
    found = faults(environment)
    assert list(found) == ["triton"]
    assert found["triton"].endswith(f"Remove {environment.site}/triton/backends/npu.")


def test_a_python_whose_syntax_triton_cannot_read(environment):
    """As 3.5.1 on Python 3.14, which has no `ast.Num`."""
    file = environment.site / "triton/compiler/code_generator.py"
    file.write_text(file.read_text().replace("ast.Constant(0)", "ast.Gone(0)"))
    assert "cannot compile `for i in range(n)` on Python 3." in faults(environment)["python"]


def test_a_gpu_without_an_fp16_dot(environment):
    environment.append("triton/language/__init__.py", "\ndel dot\n")
    assert "An fp16 tl.dot fails for sm_75" in faults(environment, "--target", "T4")["dot"]


def test_a_torch_without_a_pin_whose_inductor_lacks_a_name(environment):
    assert "torch" not in faults(environment.with_torch())
    environment.append("triton/compiler/__init__.py", "\ndel CompiledKernel\n")
    assert "CompiledKernel" in faults(environment)["torch"]


def test_the_port_for_windows_needs_no_compiler_and_keeps_its_name(environment):
    (info,) = environment.site.glob("*triton-*.dist-info")
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: triton-windows\nVersion: 3.6.0.post25")
    (environment.site / "triton/runtime/tcc").mkdir()
    (environment.site / "triton/runtime/tcc/tcc.exe").touch()
    (environment.site / "triton/_C/extra.pyd").write_bytes(b"\0TRITON_IN_A_PYD\0")
    variables = {"PATH": "/nowhere", "CC": None, "TRITON_IN_A_PYD": "1"}
    assert faults(environment.with_metadata("torch", "2.10.0", ["triton==3.6.0"]), env=variables) == {}
    (environment.site / "triton/runtime/jit.py").unlink()
    assert faults(environment, env=variables)["triton"].endswith("triton-windows==3.6.0.post25")


def test_an_emptied_file_in_tritons_cache(environment, tmp_path):
    for folder, text in (("A" * 52, ""), ("B" * 52, "{}"), ("mine", "")):
        (tmp_path / "cache" / folder).mkdir(parents=True)
        (tmp_path / "cache" / folder / "kernel.json").write_text(text)
    assert f"{'A' * 52}/kernel.json" in cure(environment, "cache", env={"TRITON_CACHE_DIR": tmp_path / "cache"})
    assert sorted(folder.name for folder in (tmp_path / "cache").iterdir()) == ["B" * 52, "mine"]


@pytest.mark.parametrize("is_named", [True, False], ids=["named", "default"])
def test_damaged_json_in_inductors_cache(tmp_path, is_named):
    variables = {"TMPDIR": tmp_path, "LOGNAME": "a:b"} | ({} if is_named else {"TORCHINDUCTOR_CACHE_DIR": None})
    device = tmp_path / ("inductor" if is_named else "torchinductor_a_b") / "triton" / "0"
    contents = {"A": b'{"a": 1}}', "B": b'{"a": \0\0}', "C": b'{"a": "\xff"}', "D": b'{"a": 1}\n'}
    for letter, content in contents.items():
        (device / (letter * 52)).mkdir(parents=True)
        (device / (letter * 52) / "kernel.json").write_bytes(content)
    found = cure(Environment(tmp_path), "cache", env=variables)
    assert [f"{letter * 52}/kernel.json is not valid JSON" in found for letter in contents] == [True, True, True, False]
    assert [folder.name for folder in device.iterdir()] == ["D" * 52]


def test_a_cache_on_a_noexec_mount(environment, tmp_path):
    (folder := tmp_path / "mount").mkdir()
    mounted = ["unshare", "-rm", "sh", "-c", f'mount -t tmpfs -o noexec none {folder} && exec "$@"', "-"]
    if not shutil.which("unshare") or subprocess.run([*mounted, "true"], capture_output=True).returncode:
        pytest.skip("this user cannot mount in a namespace")
    variables = os.environ | {"TRITON_CACHE_DIR": str(folder), "PYTHONPATH": str(ROOT)}
    done = subprocess.run(
        [*mounted, environment.python, "-m", "tritoncompat", "doctor"], env=variables, capture_output=True, text=True
    )
    assert (done.returncode, "noexec" in done.stdout) == (1, True)


def test_a_driver_that_fails(environment, tmp_path):
    assert "CUDA error 803" in faults(environment, env=fake_libcuda.variables(tmp_path, error=803))["gpu"]


@pytest.mark.skipif(tc.current_target() is not None, reason="there is a real GPU")
def test_a_torch_that_does_not_see_the_gpu(environment, tmp_path):
    found = faults(environment.with_torch(), env=fake_libcuda.variables(tmp_path))["gpu"]
    assert re.match(r"torch does not see the sm_90: \w", found)


@pytest.mark.skipif(tc.current_target() is not None, reason="there is a real GPU")
def test_a_gpu_that_torch_sees_and_cannot_use(environment, tmp_path):
    environment.with_torch().append("triton/__init__.py", "\nimport torch\ntorch.cuda.is_available = lambda: True\n")
    found = faults(environment, env=fake_libcuda.variables(tmp_path))["gpu"]
    assert re.match(r"A kernel on sm_90 failed: \w+Error: .*The cause is unknown", found, re.DOTALL)


def test_a_system_without_ldconfig(environment, tmp_path):
    driver = environment.site / "triton/backends/nvidia/driver.py"
    driver.write_text(driver.read_text().replace("/sbin/ldconfig", "/nowhere/ldconfig"))
    variables = fake_libcuda.variables(tmp_path)
    found = faults(environment, env=variables)["libcuda"]
    assert re.search(r"/nowhere/ldconfig.* \| Set TRITON_LIBCUDA_PATH", found)
    assert "libcuda" not in faults(environment, env=variables | {"TRITON_LIBCUDA_PATH": tmp_path})


def test_a_missing_private_name_is_shown_with_what_it_switches_off(environment):
    def internals():
        checks = json.loads(environment.command("doctor", "--json").stdout)["checks"]
        return [(check["level"], check["message"]) for check in checks if check["check"] == "internals"]

    assert [level for level, _ in internals()] == ["ok"]
    environment.append("triton/compiler/compiler.py", "\ndel CompiledKernel._init_handles\n")
    rescue = re.compile(r"rescue of plain launches is off: .*CompiledKernel._init_handles.*too big")
    assert [level for level, message in internals() if rescue.search(message)] == ["remark"]


def test_an_unwritable_cache(environment, tmp_path):
    (tmp_path / "file").touch()
    assert "Set TRITON_CACHE_DIR" in faults(environment, env={"TRITON_CACHE_DIR": tmp_path / "file/cache"})["cache"]


def test_ignored_variables(environment):
    read = {"TRITON_PRINT_AUTOTUNING": "1", "TRITON_DISABLE_LINE_INFO": "1", "TRITON_SERVER_VERSION": "2"}
    assert faults(environment, env=read) == {}
    assert "TRITON_PRINT_AUTOTUNE is ignored" in faults(environment, env={"TRITON_PRINT_AUTOTUNE": "1"})["variables"]
    assert "no program" in faults(environment, env={"TRITON_PTXAS_PATH": "/nowhere/ptxas"})["variables"]


def test_the_variable_that_breaks_a_dot_is_blamed_and_not_the_release(environment):
    variables = {"TRITON_F32_DEFAULT": "tf33", "TRITON_DISABLE_LINE_INFO": "1"}
    found = faults(environment, "--target", "sm_90", env=variables)["dot"]
    assert found.endswith("It compiles without TRITON_F32_DEFAULT. | Unset TRITON_F32_DEFAULT, or correct it.")


def test_variables_that_lead_nowhere(environment):
    wrong = {
        "TRITON_CACHE_MANAGER": "gone:Manager",
        "TRITON_LIBDEVICE_PATH": "/nowhere/libdevice.bc",
        "TRITONCOMPAT_BUDGET": "soon",
        "TRITONCOMPAT_WINNERS": "/nowhere/winners.json",
        "TRITONCOMPAT_BUNDLE": "/nowhere",
    }
    right = {"TRITON_REMOTE_CACHE_BACKEND": "triton.runtime.cache:RedisRemoteCacheBackend", "TRITONCOMPAT_VERIFY": "1"}
    checks = json.loads(environment.command("doctor", "--json", env=wrong | right).stdout)["checks"]
    assert {check["cure"] for check in checks if check["level"] == "fault"} == {
        f"Unset {name}, or correct it." for name in wrong
    }


def test_a_bad_target_exits_2():
    assert command("doctor", "--target", "blackwell").returncode == 2
