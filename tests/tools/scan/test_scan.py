import json
import textwrap

import pytest

from tests.support import build
from tests.support.environments import Environment
from tests.support.processes import command

pytestmark = pytest.mark.skipif(not build.BUILD, reason="needs Triton")
HEADER = "import triton\nimport triton.language as tl\n"


def scan(*args):
    done = command("scan", "--json", *args)
    findings = json.loads(done.stdout)["findings"]
    assert done.returncode == bool(findings)
    return findings


def assert_marked_lines_are_found(tmp_path, source, *args):
    """A line with a finding ends in `# !`, or in `# ! CONDITION` where it depends on the build."""
    lines = (HEADER + textwrap.dedent(source)).splitlines()
    (tmp_path / "code.py").write_text("\n".join(lines))
    scope = {"since": build.since, "fb": build.BUILD == "fb", "no_block_pointers": build.LACKS_BLOCK_POINTERS}
    marked = [line for line in lines if "# !" in line and eval(line.partition("# !")[2].strip() or "True", scope)]
    findings = scan(tmp_path, *args)
    assert [lines[finding["line"] - 1] for finding in findings] == marked
    return findings


def test_what_breaks_on_each_build(tmp_path):
    source = """
        from triton.tools.tensor_descriptor import TensorDescriptor  # ! not since(3, 4)
        from triton.compiler.compiler import triton_key  # ! since(3, 5)
        from triton.language.extra.libdevice import tanh
        from triton.runtime.driver import driver
        import triton.runtime.driver as the_driver
        import triton.ops  # ! since(3, 2)

        triton.runtime.driver.active.get_current_target()
        the_driver.active.get_current_target()
        triton.Config({}, num_consumer_groups=2)  # ! since(3, 4) and not fb or not since(3, 2)
        triton.autotune([], [], cache_results=True)  # ! not since(3, 4)
        triton.autotune([], [], do_bench=print)  # ! not since(3, 3)
        triton.compiler.CompiledKernel.launch_enter_hook  # ! since(3, 4)

        @triton.jit
        def kernel(X, HAS_BIAS: tl.constexpr):
            tl.math.tanh(X)  # !
            tl.make_tensor_descriptor(X, [1], [1], block_shape=[1])  # ! not since(3, 4)
            tl.sum(X, axis=0, keepdims=True)  # !
            for _ in tl.range(0, 1, flatten=True):  # ! not since(3, 3)
                if HAS_BIAS:
                    tl.make_block_ptr(X)  # ! no_block_pointers
            if hasattr(tl, "nothing"):
                tl.nothing()  # ! not since(3, 5)
                tl.load(X, nothing=1)
    """
    replacements = {finding["replacement"] for finding in assert_marked_lines_are_found(tmp_path, source)}
    assert "tritoncompat.language.libdevice" in replacements
    assert ("tritoncompat.language.make_tensor_descriptor" in replacements) == (not build.since(3, 4))
    assert ("tritoncompat.language.make_block_ptr" in replacements) == build.LACKS_BLOCK_POINTERS


def test_language_rules_are_found_where_they_fail(tmp_path):
    (tmp_path / "sizes.py").write_text("import math\nWIDE = 2 * math.pi\nLIVE = make()\n")
    source = """
        from sizes import WIDE, LIVE
        PLAIN = 4
        NOTED: tl.constexpr = 4
        RIGHT = tl.constexpr((4, 8))

        @triton.autotune([], key=["X", "gone"])  # !
        @triton.jit
        def kernel(X, SHAPE: tl.constexpr, SIZE: tl.constexpr = PLAIN):
            tl.store(X, PLAIN)  # !
            tl.store(X, WIDE + LIVE)  # !
            tl.store(X, NOTED)  # ! since(3, 3)
            tl.store(X, RIGHT.value[0] + SIZE.value)
            tl.store(X, SHAPE.value[0])  # ! since(3, 8)
            pair = (X, X)
            pair[0] = X  # ! since(3, 5) or not since(3, 3)
            first, *rest = X, X, X

        @triton.jit
        def shadows(PLAIN):
            NOTED = PLAIN
            return NOTED

        @cute.jit
        def another_language(X):
            X[0] = PLAIN

        kernel.fn.src = kernel.fn.src.replace("a", "b")  # ! since(3, 3)
        image.src = "a"
        if not hasattr(kernel, "_unsafe_update_src"):
            kernel.src = ""
    """
    assert_marked_lines_are_found(tmp_path, source)


@pytest.mark.once
class TestOnAnyBuild:
    def test_kernels_and_tuners_in_any_spelling(self, tmp_path):
        source = """
            from triton import autotune as tuned, jit as compiled
            PLAIN = 4

            @tuned([], ["gone"])  # !
            @compiled(debug=True)
            def renamed(X):
                return PLAIN  # !

            def called(X):
                return PLAIN  # !

            def host_only(X):
                return PLAIN

            kernel = triton.autotune(
                [],
                key=["X", "gone"],  # !
                reset_to_zero=["X", "x"],  # !
                restore_value=["Y"],  # !
            )(triton.heuristics({})(triton.jit(called)))
            other = numba.jit(host_only)
        """
        findings = assert_marked_lines_are_found(tmp_path, source)
        assert [finding["fix"] is not None for finding in findings] == [True, True, False, True, False, False]

    def test_globals_of_any_sort(self, tmp_path):
        source = """
            LARGEST = torch.finfo(torch.float16).max / 2
            IS_HIP = torch.version.hip is not None
            LOG2 = 1 / np.log(2)
            TYPES = {"half": tl.float16}
            HALF, MADE = TYPES["half"], make(LARGEST)
            helpers = torch._inductor.runtime.triton_helpers

            @triton.jit
            def kernel(X):
                LARGEST  # !
                IS_HIP  # !
                LOG2  # !
                TYPES["half"]  # !
                HALF, MADE, helpers
        """
        findings = assert_marked_lines_are_found(tmp_path, source)
        assert [finding["fix"] is not None for finding in findings] == [True, True, False, False]

    @pytest.mark.parametrize(
        ("stars", "is_found"),
        [
            (("triton.language", "triton"), True),
            (("mine", "triton.language"), True),
            (("triton.language", "mine"), False),
        ],
    )
    def test_several_star_imports(self, tmp_path, stars, is_found):
        imports = "".join(f"from {module} import *\n" for module in stars)
        assert_marked_lines_are_found(tmp_path, f"{imports}helper(1)\nmath.nope(1){'  # !' * is_found}")

    def test_aliases_and_scopes(self, tmp_path):
        source = """
            from triton import language as lang, jit as compile_it
            from triton.language import load as read, nope  # !
            from . import triton as mine
            from mylib.triton_utils import tl as shimmed
            math = lang.math
            math.nope  # !
            read(1, nope=1)  # !
            nope(1).more
            shimmed.nope  # !
            mine.nope
            tl.added = 1
            tl.added.more
            text = "tl.nope"

            def shadowed(tl):
                tl.nope
                lang = 3
                return lang.nope, [math.nope for math in tl], lambda triton: triton.nope

            class Holder:
                tl = 1
                def method(self):
                    return tl.nope  # !

            def before_its_import():
                return later.nope  # !

            import triton.testing as later
        """
        assert_marked_lines_are_found(tmp_path, source)

    def test_guards_and_silence(self, tmp_path):
        source = """
            import contextlib
            from flags import HAS_NEW_API
            try:
                from triton.nope import thing
                import triton.language as guarded
                FOUND = True
            except ImportError:
                guarded = None
                FOUND = False
            thing.anything(a=1)
            guarded.nope  # !
            try:
                tl.nope  # !
            except KeyError:
                pass
            with contextlib.suppress(AttributeError):
                tl.nope
            NEW = parse(triton.__version__) >= parse("9")
            if NEW or FOUND:
                tl.nope
            else:
                tl.nope
            if HAS_NEW_API:
                tl.nope
            x = tl.nope if hasattr(tl, "nope") else None
            x = hasattr(tl, "nope") and tl.nope
            if has_bias and torch.cuda.is_available():
                tl.nope  # !
            tl.nope  # tritoncompat: ignore

            def early():
                if not hasattr(tl, "nope"):
                    return
                tl.nope
        """
        assert_marked_lines_are_found(tmp_path, source)

    @pytest.mark.parametrize(
        ("opening", "closing", "is_found"),
        [
            ('assert triton.__version__ >= "2.1.0"\nif True:', "", True),
            ('if parse(triton.__version__) < parse("2.1"):\n    raise ImportError\nif True:', "", True),
            ("assert TRITON_MAJOR_VERSION > 2\nif True:", "", True),
            ("try:\n    import triton", "except ImportError:\n    pass", True),
            ("from flags import HAS_TRITON\nif HAS_TRITON:", "else:\n    tl = None", True),
            ("try:\n    import triton\n    OK = True\nexcept ImportError:\n    OK = False\nif OK:", "", True),
            ('if find_spec("triton") is not None and is_triton_available():', "", True),
            ('if hasattr(tl, "load"):', "", True),
            ('V = Version(triton.__version__)\nif V >= Version("3.0"):', "", True),
            ("if api_version > 2 and self.supports_bias and hasattr(self, 'x') and torch.__version__ > '2':", "", True),
            ('if hasattr(tl, "nope"):', "", False),
            ('if Version(triton.__version__) >= Version("99"):', "", False),
            ("try:\n    from triton import nope", "except ImportError:\n    pass", False),
            ("from flags import TRITON_ABOVE_9\nif TRITON_ABOVE_9:", "", False),
            ('def is_new():\n    return tc.supports("gather")\nif is_new():', "", False),
        ],
    )
    def test_a_kernel_is_guarded_only_if_it_is_never_defined(self, tmp_path, opening, closing, is_found):
        kernel = f"    @triton.jit\n    def kernel(X):\n        tl.nope(X){'  # !' * is_found}"
        assert_marked_lines_are_found(tmp_path, "\n".join([opening, kernel, closing]))

    def test_words_alone_guard_nothing(self, tmp_path):
        source = """
            if api_version > 2:
                tl.nope  # !
            @triton.jit
            def kernel(X, VERSION: tl.constexpr, SUPPORT_MASK: tl.constexpr):
                if VERSION == 2 or SUPPORT_MASK:
                    tl.nope(X)  # !
                if IS_GATHER_SUPPORTED:
                    tl.load(X, nope=1)
        """
        assert_marked_lines_are_found(tmp_path, source)

    @pytest.mark.parametrize(
        "source",
        [
            "from .common import *\ntl.nope",
            "from triton.language import *\nload(1), print(nope(2))",
            "from .a import tl\ntl.nope",
        ],
    )
    def test_names_that_come_through_other_modules(self, tmp_path, source):
        (tmp_path / "code.py").write_text(source)
        assert [finding["cause"].split()[0] for finding in scan(tmp_path)] == ["triton.language.nope"]

    def test_a_notebook(self, tmp_path):
        cells = [
            ("markdown", "tl.nope ("),
            ("code", ["!pip install triton\n", "import triton.language as tl\n", "files = !ls"]),
            ("code", "%%bash\nls ("),
            ("code", "%%time\nx = (1\n  % 2)\nif x:\n    %timeit f()\ntl.math.tanh(1)"),
            ("code", "def broken(:"),
        ]
        notebook = {"nbformat": 4, "cells": [{"cell_type": kind, "source": source} for kind, source in cells]}
        (path := tmp_path / "try.ipynb").write_text(json.dumps(notebook))
        found = [(each["cell"], each["line"], each["kind"], each["fix"]) for each in scan(tmp_path, "--fix")]
        assert (found, path.read_text()) == (
            [(4, 6, "missing", None), (5, 1, "unreadable", None)],
            json.dumps(notebook),
        )

    def test_a_folder_without_python_is_not_clean(self, tmp_path):
        done = command("scan", tmp_path)
        assert (done.returncode, "no Python file" in done.stderr) == (2, True)

    def test_one_vendors_code_on_anothers_target(self, tmp_path):
        source = """
            from triton.language.extra.cuda import libdevice
            @triton.jit
            def kernel(X, IS_HIP: tl.constexpr):
                ASM: tl.constexpr = "mov.u32 $0, %smid;"
                tl.inline_asm_elementwise(asm=ASM)  # !
                tl.inline_asm_elementwise("tanh.approx.f32 $0, $1;")  # !
                tl.inline_asm_elementwise("v_exp_f32 $0, $1")
                libdevice.tanh(X)  # !
                tl.extra.cuda.globaltimer()  # !
                if not IS_HIP:
                    tl.extra.cuda.globaltimer()
        """
        assert_marked_lines_are_found(tmp_path, source, "--target", "MI300X")
        assert scan(tmp_path) == []
        assert [finding["line"] for finding in scan(tmp_path, "--target", "H100")] == [10]

    @pytest.mark.skipif(not build.since(3, 5), reason="no gdc_wait")
    def test_a_target_adds_what_fails_only_there(self, tmp_path):
        assert_marked_lines_are_found(tmp_path, "tl.extra.cuda.gdc_wait()")
        assert_marked_lines_are_found(tmp_path, "tl.extra.cuda.gdc_wait()  # !", "--target", "sm_80")

    @pytest.mark.parametrize(
        ("start", "newline", "encoding"),
        [
            ("#", "\n", "utf-8-sig"),
            ("#", "\r\n", "utf-8"),
            ("#\f", "\r", "utf-8"),
            ("# coding: latin-1", "\n", "latin-1"),
        ],
    )
    def test_files_read_as_python_reads_them(self, tmp_path, start, newline, encoding):
        text = f"{start}\n{HEADER}x = 'é\\d', tl.math.tanh\n".replace("\n", newline)
        (file := tmp_path / "code.py").write_bytes(text.encode(encoding))
        first = command("scan", file).stdout.splitlines()[0]
        assert first.startswith(f"{file}:4:12: triton.language.math.tanh does not exist")
        assert first.endswith("Use tritoncompat.language.libdevice.")

    def test_bad_files_are_reported_and_the_rest_go_on_without_being_run(self, tmp_path):
        files = {
            "a.py": b"def broken(:\n",
            "b.py": b"x = '\xff'\n",
            "c.py": b"\0",
            "d.py": b"#" * (2 * 2**20 + 1),
            "e.py": b"# coding: klingon\n",
            "f.py": HEADER.encode() + b"x = " + b"1 + " * 5000 + b"1",
            "g.py": f"{HEADER}open({str(tmp_path / 'ran')!r}, 'w')\ntl.nope".encode(),
            "env/pyvenv.cfg": b"",
            "env/h.py": b"(",
        }
        (tmp_path / "env").mkdir()
        for name, content in files.items():
            (tmp_path / name).write_bytes(content)
        findings = scan(tmp_path)
        assert [(f["file"][-4:], f["kind"]) for f in findings] == [
            *((f"{n}.py", "unreadable") for n in "abcdef"),
            ("g.py", "missing"),
        ]
        assert "limit of 2 MiB" in findings[3]["cause"]
        assert not (tmp_path / "ran").exists()

    def test_no_such_path_and_no_triton_exit_2(self, tmp_path):
        for done, message in (
            (command("scan", tmp_path / "absent"), "no file or folder"),
            (Environment(tmp_path).command("scan", tmp_path), "Triton is not installed"),
        ):
            assert (done.returncode, message in done.stderr) == (2, True)
