"""The engine of the polyfills: what it leaves alone, what it caches, and what it says."""

import ast
import importlib.util
import inspect
import json
import re
from pathlib import Path

import pytest
import torch
import triton
import triton.language as tl
from triton.compiler import CompilationError

import tritoncompat as tc
from tests.install import page
from tests.support import processes, programs
from tests.support.build import since
from tritoncompat._base import patching
from tritoncompat._install.polyfills import caching, catalogue, cures, probes, usage
from tritoncompat._install.polyfills.entry import Polyfill, Sample
from tritoncompat._triton.compile.binding import CompileRequest

X = torch.zeros(4)
SCALED = """
SCALE = {}

@triton.jit
def kernel(x_ptr, out_ptr):
    tl.store(out_ptr, tl.load(x_ptr) * SCALE)
"""


def sample(source):
    return Sample(source, given=[], expected=[])


def new_kernel(source):
    """As a new process would define it, with nothing compiled or hashed."""
    return probes.load(sample(source)).kernel


def front_end(source):
    made = probes.source_of(sample(source))
    return probes.front_end(made, tc.Target.parse("sm_80"), {}, type(made).make_ir)


def names(uses):
    return {use.polyfill for use in uses}


def test_a_kernel_that_stock_takes_keeps_its_key_and_its_machine_code(gpu, monkeypatch, tmp_path):
    source = """
        @triton.jit
        def twice(x):
            return x * 2

        @triton.jit
        def kernel(x_ptr, out_ptr):
            x = tl.load(x_ptr + tl.arange(0, 4))
            tl.store(out_ptr, tl.sum(tl.maximum(twice(x), 0.5)))
    """
    stock = new_kernel(source)[(1,)](X, X)
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "other"))
    with tc.install(), usage.apart() as uses:
        ours = new_kernel(source)[(1,)](X, X)
    assert (ours.hash, ours.asm["cubin"], ours.metadata) == (stock.hash, stock.asm["cubin"], stock.metadata)
    assert not uses


def feature_tests():
    """How torch, unsloth, flash-linear-attention and others ask what Triton has."""

    def imports(module, name):
        try:
            exec(f"from {module} import {name}", {})
        except ImportError:
            return False
        return True

    def can_import_old_descriptors():
        try:
            from triton.tools.experimental_descriptor import create_1d_tma_descriptor  # noqa: F401
        except ImportError:
            return False
        return True

    def can_import_attributes_descriptor():
        try:
            from triton.backends.compiler import AttrsDescriptor  # noqa: F401
        except ImportError:
            return False
        return True

    language = ["advance", "_experimental_make_tensor_descriptor", "make_tensor_descriptor", "gather", "libdevice"]
    return {
        **{name: hasattr(tl, name) for name in language},
        "nv_tma_desc_type": "nv_tma_desc_type" in dir(tl),
        "round": hasattr(tl.math, "round"),
        "knobs": hasattr(triton, "knobs"),
        "AttrsDescriptor": (can_import_attributes_descriptor(), imports("triton.compiler.compiler", "AttrsDescriptor")),
        "create_specialize_impl": hasattr(triton.runtime.jit, "create_specialize_impl"),
        "experimental_descriptor": can_import_old_descriptors(),
        "find_spec": importlib.util.find_spec("triton.tools.experimental_descriptor") is not None,
        "Config": list(inspect.signature(triton.Config.__init__).parameters),
        "autotune": list(inspect.signature(triton.autotune).parameters),
    }


def test_feature_tests_keep_their_answers_also_after_the_polyfills_were_used():
    stock = feature_tests()
    with tc.install():
        assert feature_tests() == stock
        front_end("from triton.language.math import round\n" + SCALED.format("2.0").replace("SCALE)", "round(SCALE))"))
        assert feature_tests() == stock


def test_a_polyfilled_kernel_is_cached_for_install_and_not_for_stock(gpu, monkeypatch, tmp_path):
    source = """
        @triton.jit
        def kernel(x_ptr, out_ptr):
            tl.store(out_ptr, tl.math.tanh(tl.load(x_ptr)))
    """
    launched = new_kernel(source)
    with tc.install():
        first = launched[(1,)](X, X)
    for kernel in (launched, new_kernel(source)):
        with pytest.raises((CompilationError, AttributeError), match="tanh"):  # old hashers raise the second
            kernel[(1,)](X, X)

    (group,) = tmp_path.glob("kernels/*/__grp__*kernel.json")
    written = group.stat().st_ino  # Triton replaces the file when it compiles
    with tc.install(), usage.apart() as uses:
        assert new_kernel(source)[(1,)](X, X).asm["cubin"] == first.asm["cubin"]
    assert usage.Use("moved-math", launched.fn.__module__) in uses
    assert ("dead-names" in names(uses), group.stat().st_ino) == (False, written)

    monkeypatch.setattr(caching, "digest", lambda: "of a later release of this library")
    with tc.install():
        new_kernel(source)[(1,)](X, X)
    assert group.stat().st_ino != written


class OwnManager(triton.runtime.cache.CacheManager):
    """One that shares no code with Triton's."""

    def __init__(self, key):
        self.key = key
        self.folder = Path(self.root, key)
        self.folder.mkdir(exist_ok=True)

    def get_file(self, name):
        return str(self.folder / name) if (self.folder / name).exists() else None

    def has_file(self, name):
        return self.get_file(name) is not None

    def put(self, data, name, binary=True):
        (self.folder / name).write_bytes(data if isinstance(data, bytes) else str(data).encode())
        return str(self.folder / name)

    def get_group(self, name):
        return json.loads(Path(path).read_text()) if (path := self.get_file(f"{name}.group")) else None

    def put_group(self, name, group):
        self.put(json.dumps(group), f"{name}.group")


@pytest.mark.skipif(not since(3, 4), reason="older releases remember the class for good")
def test_a_cache_manager_of_the_users_keeps_them_apart_too(gpu, monkeypatch, tmp_path):
    source = SCALED.format(0).replace("* SCALE", "+ tl.libdevice.tanh(1.0)")
    monkeypatch.setattr(OwnManager, "root", tmp_path, raising=False)
    monkeypatch.setenv("TRITON_CACHE_MANAGER", f"{__name__}:OwnManager")
    with tc.install():
        new_kernel(source)[(1,)](X, X)
    assert [path.name for path in tmp_path.glob("*/*.group")] == ["polyfilled.kernel.json.group"]
    with pytest.raises((CompilationError, AttributeError), match="libdevice"):
        new_kernel(source)[(1,)](X, X)


@pytest.mark.parametrize(
    ("definition", "read"),
    [
        ("SCALE = {}", "SCALE"),
        ("SCALE: tl.constexpr = {}", "SCALE"),
        ("class Settings: SCALE = {}", "Settings.SCALE"),
        ("import enum; Level = enum.Enum('Level', dict(HIGH={}))", "Level.HIGH.value"),
        ("import types; settings = types.ModuleType('settings'); settings.SCALE = {}", "settings.SCALE"),
        ("import array; TABLE = array.array('f', [{}])", "TABLE[0]"),  # which no key can describe
    ],
)
def test_a_changed_value_gives_another_kernel(warm_gpu, definition, read):
    source = SCALED.replace("* SCALE", f"* {read}").replace("SCALE = {}", definition)
    with tc.install():
        codes = [new_kernel(source.format(scale))[(1,)](X, X).asm["ttir"] for scale in (2.5, 3.5)]
    assert ("2.5" in codes[0], "3.5" in codes[1]) == (True, True)


def test_the_tuner_and_a_second_launch_take_a_kernel_that_reads_an_object(warm_gpu):
    source = """
        class Settings:
            def __init__(self):
                self.step = 3

        SETTINGS = Settings()
        NOTHING = float("nan")

        @triton.autotune([triton.Config({"B": 2}), triton.Config({"B": 4})], [])
        @triton.jit
        def kernel(x_ptr, B: tl.constexpr):
            tl.store(x_ptr + tl.arange(0, B), tl.where(tl.arange(0, B) < SETTINGS.step, 1.0, NOTHING))
    """
    warm_gpu.cost = lambda launch: 1 / launch.B
    with tc.install(verify=False), usage.apart() as uses:
        kernel = new_kernel(source)
        kernel[(1,)](X)
        kernel[(1,)](X)
    assert (kernel.best_config.kwargs, "plain-globals" in names(uses)) == ({"B": 4}, True)


def test_the_figures_of_a_polyfilled_kernel_do_not_answer_for_stock():
    kernel = new_kernel(SCALED.format(8.5))
    with tc.install():
        assert tc.resources(kernel, (X, X), target="sm_80").shared_memory == 0
    with pytest.raises(Exception, match="Cannot access global variable SCALE"):
        tc.resources(kernel, (X, X), target="sm_80")


def test_without_polyfills_it_fails_as_on_stock(warm_gpu):
    with tc.install(polyfills=False), pytest.raises(CompilationError, match="Cannot access global variable SCALE"):
        new_kernel(SCALED.format(7.5))[(1,)](X, X)


def test_uninstall_has_a_kernel_hashed_anew_that_only_a_polyfill_could_hash(warm_gpu):
    dead = "print_it(1)" if since(3, 5) else "os.nothing"
    kernel = new_kernel(
        f"import os\ndef print_it(x): pass\n{SCALED.format(0).replace('* SCALE)', ')')}    if False: {dead}"
    )
    with tc.install():
        kernel[(1,)](X, X)
    with pytest.raises((AttributeError, RuntimeError), match=r"nothing|print_it"):
        kernel[(1,)](X, X)


def test_each_operand_is_evaluated_once():
    source = """
        @triton.jit
        def kernel(x_ptr, out_ptr):
            tl.store(out_ptr, tl.math.max(tl.atomic_add(x_ptr, 1.0).to(tl.float32) + 1, 2.0))
    """
    with tc.install():
        assert front_end(source).count("tt.atomic_rmw") == 1


def test_the_error_is_that_of_the_line_which_no_polyfill_cures():
    with tc.install(), pytest.raises(CompilationError, match="misspelled is not defined"):
        front_end(SCALED.format(2.0) + "    tl.store(out_ptr, misspelled)")


def test_a_missing_name_may_lie_in_a_dead_branch_of_a_branch():
    source = """
        @triton.jit
        def kernel(x_ptr, out_ptr):
            if tl.load(x_ptr) > 0:
                if False:
                    tl.of_a_later_release()
                tl.store(out_ptr, 1.0)
    """
    with tc.install():
        assert "tt.store" in front_end(source)


def test_a_hook_recovers_from_a_function_of_tritons_that_failed_half_way(monkeypatch):
    entry = Polyfill(name="last-axis", summary="", needed=lambda: True)

    @entry.on_failed_call
    def use_the_last_axis(site, call, error):
        return site.call(tl.sum, call.args[0], 0) if call.function is tl.sum else NotImplemented

    source = """
        @triton.jit
        def kernel(x_ptr, out_ptr):
            for i in tl.static_range(2):
                tl.store(out_ptr + i, tl.sum(tl.load(x_ptr + tl.arange(0, 4)), 7))
    """
    with tc.install():
        monkeypatch.setattr(catalogue, "entries", lambda: (entry,))
        code = front_end(source)
    assert (code.count("tt.store"), len(re.findall(r"tt\.func.*[.\"@]sum", code))) == (2, 1)


def test_tritons_own_functions_get_no_hooks(monkeypatch):
    entry = Polyfill(name="watcher", summary="", needed=lambda: True, distrusts=lambda tree: True, mentions="sigmoid")
    seen = []

    @entry.on_operator
    def watch(site, operation):
        seen.append(operation.operator)
        return NotImplemented

    with tc.install():
        monkeypatch.setattr(catalogue, "entries", lambda: (entry,))
        front_end(SCALED.format(0).replace("* SCALE", "* tl.sigmoid(tl.load(x_ptr))"))
    assert seen == [ast.Mult]


@pytest.mark.skipif(since(3, 3), reason="it has tuples")
def test_a_form_that_cannot_be_filled_in_gets_a_note(warm_gpu):
    source = """
        @triton.jit
        def kernel(x_ptr, out_ptr):
            pair = (tl.load(x_ptr), tl.load(x_ptr + 1))
            tl.store(out_ptr, pair[1])
    """
    with (
        tc.install(),
        pytest.raises(CompilationError, match=r"kernel has `pair = .*lacks tuples in variables.*Use one"),
    ):
        new_kernel(source)[(1,)](X, X)


def test_an_entry_that_a_new_triton_breaks_is_off_alone(monkeypatch):
    entry = Polyfill(name="outdated", summary="", needed=lambda: True)

    @entry.on_install
    def patch(undo):
        patching.replace(undo, triton, "half_done", True)
        patching.wrap(undo, triton, "renamed_since", print)

    entries = (entry, *catalogue.entries())
    monkeypatch.setattr(catalogue, "entries", lambda: entries)
    with pytest.warns(RuntimeWarning, match="The polyfill outdated is off.*renamed_since"):
        installed = tc.install()
    with installed:
        assert not hasattr(triton, "half_done")
        assert "2.5" in front_end(SCALED.format(2.5))


def test_cures_of_failures_on_stock():
    def cure(source):
        made = probes.source_of(sample(source))
        return cures.of_compile(CompileRequest(made.fn, made, tc.Target.parse("sm_80"), {}))

    before = usage.uses()
    found = cure(SCALED.format(2.0))
    assert "plain-globals" in [polyfill.name for polyfill in found]
    assert cures.advice(found) == (
        "`tritoncompat run` fills this in (plain-globals), and `tritoncompat scan --fix` can rewrite it."
    )
    assert cure(SCALED.format(2.0) + "    misspelled") == []
    assert usage.uses() == before

    with pytest.raises(ImportError) as raised:
        from triton.language.math import tanh  # noqa: F401
    assert [polyfill.name for polyfill in cures.of_error(raised.value)] == ["moved-math"]
    assert cures.of_error(ImportError("No module named 'yaml'")) == []


@pytest.mark.once
@pytest.mark.slow
def test_the_interpreter_undoes_the_writes_of_the_launch_that_failed(tmp_path):
    source = """
        import torch, triton, triton.language as tl, tritoncompat as tc

        @triton.jit
        def helper(x):
            return tl.math.max(x, 5.0)

        @triton.jit
        def kernel(x_ptr):
            tl.store(x_ptr, tl.load(x_ptr) + 1)
            tl.store(x_ptr + 1, helper(tl.load(x_ptr)))

        x = torch.zeros(2)
        with tc.install():
            kernel[(1,)](x)
        print(*x.tolist())
    """
    assert processes.script(tmp_path, source, env={"TRITON_INTERPRET": 1}) == ["1.0", "5.0"]


@pytest.mark.once
@pytest.mark.slow
def test_run_names_the_polyfills_of_all_its_processes_once(tmp_path):
    programs.write(tmp_path, "from triton.language.math import tanh", name="old_package.py")
    child = "import subprocess, sys\nsubprocess.run([sys.executable, '-c', 'import old_package'], check=True)\n"
    path = programs.write(tmp_path, child, "from triton.language.math import pow")
    (temporary := tmp_path / "temporary").mkdir()
    done = processes.command("run", "--", path, cwd=tmp_path, env={"TMPDIR": temporary})
    assert done.stderr == "tritoncompat: polyfills used on this Triton: moved-math (__main__, old_package).\n"
    assert (done.returncode, list(temporary.iterdir())) == (0, [])

    done = processes.run("-m", "tritoncompat", "run", "--no-polyfills", "--", path, cwd=tmp_path)
    assert (done.returncode, "cannot import name 'tanh'" in done.stderr, "polyfills used" in done.stderr) == (
        1,
        True,
        False,
    )


@pytest.mark.once
@pytest.mark.slow
def test_a_bundle_and_a_launch_list_serve_a_polyfilled_kernel(tmp_path):
    kernel = "import torch, triton, triton.language as tl\n" + SCALED.format(2.5) + "\n"
    programs.write(tmp_path, kernel, name="old_package.py")
    launch = "from old_package import kernel\nkernel[(1,)](a, a)\n"
    warmed = programs.write(tmp_path, "import torch\n", programs.CUDA, launch, name="warmed.py")
    done = processes.command("warm", "--target", "sm_86", "--output", "bundle", "--", warmed, cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr

    no_compiler = "from triton.compiler.code_generator import CodeGenerator\nCodeGenerator.visit_FunctionDef = None\n"
    served = programs.write(tmp_path, "import torch\n", programs.STAND_IN, no_compiler, launch)
    cache = {"TRITON_CACHE_DIR": tmp_path / "empty"}
    done = processes.command(
        "run", "--bundle", "bundle", "--launches", "list.json", "--", served, cwd=tmp_path, env=cache
    )
    assert (done.returncode, "plain-globals (old_package)" in done.stderr) == (0, True), done.stderr

    # The list alone compiles it, in a fork, as soon as its module is imported.
    waiting = """
        import os, pathlib, old_package
        from tests.support.processes import wait_until
        wait_until(lambda: list(pathlib.Path(os.environ["TRITON_CACHE_DIR"]).glob("*/__grp__polyfilled.kernel.json")))
    """
    listed = programs.write(tmp_path, "import torch\n", programs.STAND_IN, waiting, no_compiler, launch)
    cache = {"TRITON_CACHE_DIR": tmp_path / "also_empty"}
    done = processes.command("run", "--launches", "list.json", "--", listed, cwd=tmp_path, env=cache)
    assert done.returncode == 0, done.stderr


@pytest.mark.once
def test_the_page_of_the_docs_is_current():
    assert page.PATH.read_text() == page.text(), "run `python -m tests.install.page`"
