"""The examples in the README and docs/ run, and their links lead somewhere."""

import importlib.util
import json
import re
import shlex
import shutil

import pytest

import tritoncompat as tc
from tests.support import build, programs, surface
from tests.support.manual import PAGES, blocks, run_example
from tests.support.processes import ROOT, command, run, script

pytestmark = [pytest.mark.once, pytest.mark.skipif(not build.BUILD, reason="needs Triton")]


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in PAGES if blocks(name, "python")])
def test_the_python_of_each_page_runs_as_one_script(tmp_path, name):
    printed = script(tmp_path, blocks(name, "python"), cwd=tmp_path)
    if name == "README.md" and build.BUILD == "3.9":
        assert " ".join(printed) in " ".join(blocks(name, "text").split())


@pytest.mark.slow
@pytest.mark.skipif(not importlib.util.find_spec("tox"), reason="needs tox")
def test_the_tox_matrix_to_copy(tmp_path):
    (tmp_path / "tox.ini").write_text(blocks("ci.md", "ini").replace("../tritoncompat", str(ROOT)))
    (tmp_path / "test_kernels.py").write_text(blocks("ci.md", "python"))
    done = run("-m", "tox", "run", "-e", "triton30", cwd=tmp_path, env={"PYTHONPATH": None})
    assert done.returncode == 0, done.stdout + done.stderr
    assert "4 passed, 1 skipped" in done.stdout  # 3.0 cannot compile for sm_100


@pytest.mark.slow
def test_the_commands_of_the_ci_job_and_the_dockerfile(tmp_path):
    def words(line):
        return shlex.split(line.partition(" >> ")[0])

    (tmp_path / "src").mkdir()
    launches = "triton.autotune(sized(8, 16), [])(fill)[(1,)](a, 5)\n"
    programs.write(tmp_path, programs.HEAD, programs.CUDA, launches, name="smoke.py")
    on_an_h100 = programs.STAND_IN.replace("sm_86", "sm_90")
    without_compiler = "from triton.backends.nvidia.compiler import CUDABackend\nCUDABackend.make_ptx = None\n"
    programs.write(tmp_path, programs.HEAD, on_an_h100, without_compiler, launches, name="serve.py")
    dockerfile = blocks("run.md", "dockerfile")
    steps = re.findall(r"(?:run:|RUN) tritoncompat (.*)", blocks("ci.md", "yaml") + dockerfile)
    done = [command(*words(step), cwd=tmp_path) for step in steps]
    assert [step.returncode for step in done] == [0, 0, 0]
    assert "| fill | 2 of 2 fit | 2 of 2 fit | 2 of 2 fit |" in done[1].stdout
    image = shutil.copytree(tmp_path, tmp_path.with_name("image"))
    _, *start = json.loads(dockerfile.rpartition("CMD")[2])
    served = command(*start, cwd=image, env={"TRITON_CACHE_DIR": image / "cache"})
    assert (served.returncode, "Warning: The bundle" in served.stderr) == (0, False)


@pytest.mark.slow
def test_the_example_of_compare():
    assert run_example("transpose.py") == 1


def rows_of_the_reference():
    """By the name in each row's first cell."""
    return {
        row[1]: row[0] for row in re.finditer(r"(?m)^\| `((?:tc\.|TRITONCOMPAT_)[\w.]+).*", PAGES["api.md"].read_text())
    }


def test_the_reference_has_every_public_name_with_its_signature():
    rows = {name: row for name, row in rows_of_the_reference().items() if name.startswith("tc.")}
    modules = {"tc": tc, "tc.language": tc.language, "tc.kernels": tc.kernels}
    values = {f"{path}.{name}": getattr(module, name) for path, module in modules.items() for name in module.__all__}
    assert rows.keys() == values.keys()
    del values["tc.language.libdevice"]
    for name, value in values.items():
        spelt = re.sub(r"(, )?\*, _.*", ")", surface.describe(name, value))  # without what Triton's compiler passes
        heading, bracket, members = spelt.rpartition(")") if "(" in spelt else spelt.partition(":")
        assert rows[name].startswith(f"| `{heading}{bracket.strip(':')}` |")
        for member in set(members.replace(".", "").split()) - {"TritonCompatError"}:
            assert re.search(rf"\b{member}\b", rows[name])


def test_the_reference_has_every_variable():
    source = (ROOT / "tritoncompat/_base/settings.py").read_text()
    by_argument = {name.upper() for name in re.findall(r'_argument_or_variable\("(\w+)"', source)}
    names = {*re.findall(r'"TRITONCOMPAT_(\w+)"', source), *by_argument} - {"PROGRAM"}
    assert {name.partition("_")[2] for name in rows_of_the_reference() if name.isupper()} == names


@pytest.mark.parametrize("name", PAGES)
def test_links(name):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#\s]*)#?([^)\s]*)\)", PAGES[name].read_text()):
        text = (PAGES[name].parent / (path or name)).read_text()
        titles = [title.partition("](")[0] for title in re.findall(r"(?m)^#+ (.*)", text)]
        headings = [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
        assert not anchor or anchor in headings
