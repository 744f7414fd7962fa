"""`scan --fix`. What it writes is compiled on every build, and the rest is tested where block pointers are gone."""

import ast
import json
import runpy
import subprocess
import sys
import textwrap

import pytest

from tests.support import build
from tests.support.processes import command, script
from tritoncompat._tools.scan import findings

pytestmark = pytest.mark.skipif(not build.BUILD, reason="needs Triton")
without_block_pointers = pytest.mark.skipif(not build.since(3, 9), reason="there would be nothing to fix")

HEADER = "import triton\nimport triton.language as tl\n"
OLD = HEADER + textwrap.dedent("""\
    from triton.language.math import exp, tanh as squash
    from helpers import SHIFT, first

    ONLY_HERE = 2
    SHARED: tl.constexpr = 3


    @triton.autotune([triton.Config({})], key=["N", "gone"], warmup=1)
    @triton.jit
    def kernel(X, N):
        pointer = tl.make_block_ptr(X, (N,), (1,), (0,), (32,), (0,))
        left, right = N, N, tl.program_id(2)
        total = first(pointer) * ONLY_HERE + SHARED + SHIFT
        for _ in tl.range(0, N, 32, flatten=False):
            total += tl.math.tanh(tl.load(pointer, boundary_check=(0,)))
            pointer = tl.advance(pointer, (32,))
        total += tl.sum(tl._experimental_make_tensor_descriptor(X, [N, N], [N, 1], [8, 32]).load([0, 0]), 0)
        total += tl.make_tensor_descriptor(X, [N], [1], [32]).load([0])
        tl.store(pointer, exp(squash(total)))


    assert type(SHARED) is int
""")
HELPERS = HEADER + "SHIFT = 1\n@triton.jit\ndef first(pointer):\n    return tl.load(pointer)\n"
COMPILE = """
    import tritoncompat as tc
    from old import kernel
    print(len(tc.compile(kernel, (tc.TensorSpec([4096], "float32"), 64), target="sm_90").asm["ptx"]) > 0)
"""


def fix(*args):
    done = command("scan", "--fix", "--json", *args)
    data = json.loads(done.stdout)
    assert (done.returncode, data["skipped"]) == (bool(data["findings"]), [])
    return data


def fixed(tmp_path, source):
    (tmp_path / "code.py").write_text(textwrap.dedent(source))
    fix(tmp_path)
    return (tmp_path / "code.py").read_text()


def test_the_result_compiles_and_a_second_run_changes_nothing(tmp_path):
    (tmp_path / "old.py").write_text(OLD)
    (tmp_path / "helpers.py").write_text(HELPERS)
    first = fix(tmp_path)
    text = (tmp_path / "old.py").read_text()
    assert (first["fixed"] > 5, first["findings"], fix(tmp_path)["fixed"]) == (True, [], 0)
    assert (tmp_path / "old.py").read_text() == text
    assert script(tmp_path, COMPILE) == ["True"]


@pytest.mark.once
@without_block_pointers
class TestEdits:
    def test_only_the_spans_change(self, tmp_path):
        before = """\
            import triton
            import triton.language as tl  # the usual
            from triton.language.math import (
                exp,  # stays
                pow,
            )
            SIZE = 16  # kernels alone read it
            @triton.autotune([], key=[
                "gone",
                "X", "too",  # why
            ])
            @triton.jit
            def kernel(X):
                é = tl.make_block_ptr(X, (64,), (1,), (0,),
                                      (SIZE,), (0,))  # ü
                tl.store( é,tl.load(é) + tl.load(X), boundary_check=(0,))
                tl.load(é, boundary_check=(0,))  # tritoncompat: ignore
        """
        after = """\
            import triton
            import triton.language as tl  # the usual
            from tritoncompat.language import load, make_block_ptr, store
            from triton.language.math import (
                exp,  # stays
            )
            from triton.language.extra.libdevice import pow
            SIZE = 16  # kernels alone read it
            SIZE_CONSTEXPR = tl.constexpr(SIZE)


            @triton.autotune([], key=[
                "X",  # why
            ])
            @triton.jit
            def kernel(X):
                é = make_block_ptr(X, (64,), (1,), (0,),
                                      (SIZE_CONSTEXPR,), (0,))  # ü
                store( é,load(é) + tl.load(X), boundary_check=(0,))
                tl.load(é, boundary_check=(0,))  # tritoncompat: ignore
        """
        assert fixed(tmp_path, before) == textwrap.dedent(after)

    def test_block_pointers_are_followed_through_aliases_annotations_and_tuples(self, tmp_path):
        (tmp_path / "helpers.py").write_text(
            f"{HEADER}@triton.jit\ndef first(pointer):\n    return tl.load(pointer)\n"
            "@triton.jit\ndef put(pair, value):\n    tl.store(pair[0], value)\n    tl.store(pair[1], 1.0)\n"
        )
        before = """\
            import triton
            import triton.language as tl
            from triton.language import make_block_ptr as block
            from helpers import first as read, put

            write = put

            @triton.jit
            def kernel(X, N):
                annotated: tl.tensor = block(X, (N,), (1,), (0,), (32,), (0,))
                wrapped = (tl
                           .make_block_ptr(X, (N,), (1,), (32,), (32,), (0,)))
                pair = (wrapped, X)
                unpacked, _ = pair
                write(pair, read(annotated) + tl.load(unpacked))
        """
        assert fixed(tmp_path, before).count("tritoncompat") == 1
        assert "tl.store(pair[1], 1.0)" in (tmp_path / "helpers.py").read_text()
        assert fix(tmp_path)["fixed"] == 0
        (tmp_path / "code.py").rename(tmp_path / "old.py")
        assert script(tmp_path, COMPILE) == ["True"]

    def test_new_constants_stand_together(self, tmp_path):
        before = f"{HEADER}A, B = 1, 2\n\n\n@triton.jit\ndef kernel(X):\n    return A + B\n"
        constants = "\n\n\nA_CONSTEXPR = tl.constexpr(A)\nB_CONSTEXPR = tl.constexpr(B)\n\n\n@triton.jit"
        assert constants in fixed(tmp_path, before)

    def test_taken_names_are_not_shadowed_and_triton_stays_optional(self, tmp_path):
        before = """\
            from json import load
            try:
                import triton; import triton.language as tl
            except ImportError:
                tl = None
            tc_load = WIDTH = 4
            if tl is not None:
                @triton.jit
                def kernel(X, advance):
                    tl.load(tl.advance(X, [WIDTH]), boundary_check=[0])
        """
        after = fixed(tmp_path, before).splitlines()
        assert after[2].endswith("as tl; from tritoncompat.language import advance as tc_advance, load as tc_load2")
        assert after[7] == "    WIDTH_CONSTEXPR = tl.constexpr(WIDTH)"
        assert after[-1] == "        tc_load2(tc_advance(X, [WIDTH_CONSTEXPR]), boundary_check=[0])"

    @pytest.mark.parametrize(
        "source",
        [
            f"{HEADER}N = 1\ndef grow():\n    global N\n    N += 1\n@triton.jit\ndef kernel(X):\n    return N\n",
            f"{HEADER}@triton.jit\ndef kernel(X):\n    return N\nN = 1\n",
            f"{HEADER}tl.load(X, boundary_check=(0,), nope=1)\ntl.math.nope(X)\ntl._experimental_descriptor_load(X)\n",
            f"{HEADER}KEY = ['gone']\n@triton.autotune([], KEY)\n@triton.jit\ndef kernel(X): pass\n",
            "from vllm.triton_utils import tl\ntl.advance(X)\n",
        ],
        ids=["reassigned", "assigned later", "no equivalent", "shared key", "placeholder"],
    )
    def test_what_is_not_safe_is_left_and_reported(self, tmp_path, source):
        (tmp_path / "code.py").write_text(source)
        data = fix(tmp_path)
        assert (data["fixed"], {finding["fix"] for finding in data["findings"]}) == (0, {None})
        assert (tmp_path / "code.py").read_text() == source

    @pytest.mark.parametrize(
        ("start", "newline", "encoding"),
        [("#", "\r\n", "utf-8-sig"), ("#\f", "\r", "utf-8"), ("# coding: latin-1", "\n", "latin-1")],
    )
    def test_encoding_line_endings_mode_and_links_stay(self, tmp_path, start, newline, encoding):
        def content(imports, call):
            return f"{start}\n{HEADER}{imports}x = 'é', {call}(x)".replace("\n", newline).encode(encoding)

        (real := tmp_path / "real.txt").write_bytes(content("", "tl.advance"))
        real.chmod(0o751)
        (tmp_path / "link.py").symlink_to(real)
        fix(tmp_path)
        assert real.read_bytes() == content("from tritoncompat.language import advance\n", "advance")
        assert (real.stat().st_mode & 0o777, sorted(file.name for file in tmp_path.iterdir())) == (
            0o751,
            ["link.py", "real.txt"],
        )

    def test_the_diff_is_a_patch_of_the_same_edits_and_the_json_has_them(self, tmp_path):
        source = f"{HEADER}tl.advance(x)"
        (path := tmp_path / "code.py").write_text(source)
        (finding,) = json.loads(command("scan", "--json", path).stdout)["findings"]
        span = {"line": 3, "column": 1, "end_line": 3, "end_column": 11}
        assert finding.items() >= span.items()
        assert finding["fix"] == {
            "edits": [{**span, "text": "advance"}],
            "imports": ["from tritoncompat.language import advance"],
        }
        done = command("scan", "--diff", "code.py", cwd=tmp_path)
        assert (done.returncode, path.read_text()) == (1, source)
        subprocess.run(["git", "apply", "-p0"], input=done.stdout, text=True, cwd=tmp_path, check=True)
        patched = path.read_text()
        path.write_text(source)
        assert command("scan", "--fix", path).stdout.startswith("Fixed 1. No findings left in 1 file")
        assert path.read_text() == patched != source


KERNEL = "@triton.jit\ndef kernel(X):\n    {}\n"
SCALED = f"{HEADER}SCALE: tl.constexpr = 2.0\n" + KERNEL.format("return X * SCALE")
TANH = KERNEL.format("return tl.math.tanh(X)")
LIGERS = """\
if compare_version("triton", operator.ge, "3.0.0") and not is_npu_available():
    from triton.language.extra.libdevice import tanh
else:
    from triton.language.math import tanh
"""


def under(opening, text):
    return f"{opening}\n{textwrap.indent(text, '    ')}"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


# By a part of the reason: kern.py, which alone is scanned, and the files around it.
LEFT = {
    "main.py:2 assigns SCALE": {"kern.py": SCALED, "main.py": "import kern\nkern.SCALE = 8.0"},
    "run.py:1 may assign any global of kern": {
        "src/pkg/kern.py": SCALED,
        "src/pkg/__init__.py": "",
        "pyproject.toml": "",
        "tools/run.py": "import pkg.kern; configure(pkg.kern)",
    },
    "try.ipynb assigns SCALE": {
        "kern.py": SCALED,
        "try.ipynb": json.dumps({"cells": [{"cell_type": "code", "source": "%time 1\nk.SCALE = 1"}]}),
    },
    "new.py may assign SCALE, and does not parse": {"kern.py": SCALED, "new.py": "kern.SCALE = $"},
    "may have no value": {"kern.py": f"{HEADER}if big:\n    N = 1\n" + KERNEL.format("return N")},
    "defined in a loop": {"kern.py": f"{HEADER}N = 1\n" + under("for _ in y:", KERNEL.format("return N"))},
    "may not be imported": {
        "kern.py": under("try:", HEADER)
        + "except ImportError:\n    tl = None\nN = 1\n"
        + under("def make():", KERNEL.format("return N"))
    },
    "lacks the attributes": {"kern.py": f"{HEADER}N = 1\n" + KERNEL.format("return N.real")},
    "Python's math": {"kern.py": f"{HEADER}from math import log\nN = 1\n" + KERNEL.format("return log(N + 1)")},
    "go to another target": {"kern.py": HEADER + KERNEL.format("a, b = c = X, X, X")},
    "is not Triton's may give": {"kern.py": f"{HEADER}@my.autotune([], ['gone'])\n" + KERNEL.format("pass")},
    "would change when it tunes": {"kern.py": f"{HEADER}@triton.autotune([], ('XY'))\n" + KERNEL.format("pass")},
    "bound on lines 2 and 4": {"kern.py": "if a:\n    from mine import tanh\nelse:\n" + LIGERS.splitlines(True)[-1]},
    "line 3 may keep this for another": {"kern.py": HEADER + under("if device == 'npu':", TANH)},
    "line 4 may keep this for another": {"kern.py": HEADER + "\n" + under("if torch.__version__ < '2.4':", TANH)},
    "another platform (ascend)": {"ops/_ascend/kern.py": HEADER + TANH, "ops/__init__.py": ""},
    "another platform (npu)": {"kern.py": f"import torch_npu\n{HEADER}{TANH}"},
    "puts its own tanh": {"kern.py": HEADER + TANH, "shim.py": f"{HEADER}tl.math.tanh = mine"},
    "may not be Triton's own": {"kern.py": "from compat import tl\ntl.math.tanh"},
}


@pytest.mark.once
@without_block_pointers
class TestMeaning:
    @pytest.mark.parametrize("reason", LEFT)
    def test_a_fix_that_could_change_it_is_left_with_the_reason(self, tmp_path, reason):
        write(tmp_path, LEFT[reason])
        result = findings.scan([str(next(tmp_path.rglob("kern.py")))])
        assert (result.repairs, [reason in finding["reason"] for finding in result.findings]) == ([], [True])

    def test_the_text_gives_the_reason_and_says_what_was_searched(self, tmp_path):
        write(tmp_path, LEFT["main.py:2 assigns SCALE"])
        assert "--fix leaves it: main.py:2 assigns SCALE" in command("scan", "--fix", ".", cwd=tmp_path).stdout
        (tmp_path / "main.py").write_text("import kern\nprint(kern.SCALE, getattr(kern, 'x'))\nself.SCALE = 1")
        words = " ".join(command("scan", "--fix", "kern.py", cwd=tmp_path).stdout.split())
        assert f"a copy of SCALE, made at import. No later assignment was found in {tmp_path}. Code elsewhere" in words

    def test_only_code_for_this_triton_is_fixed(self, tmp_path):
        files = {
            "geglu.py": LIGERS,
            "gpu.py": HEADER + under("if not is_npu_available():", TANH),
            "new.py": HEADER + under("if Version(triton.__version__) >= Version('3.0'):", TANH),
            "common.py": HEADER,
            "shimmed.py": "from common import tl\ntl.math.tanh",
        }
        write(tmp_path, files)
        assert fix(tmp_path)["findings"] == []
        changed = {name for name, text in files.items() if (tmp_path / name).read_text() != text}
        assert changed == {"gpu.py", "new.py", "shimmed.py"}

    @pytest.mark.parametrize("other", ["from json import *", "if not triton:\n    import triton.language as tl"])
    def test_a_copy_uses_a_name_that_is_sure_to_be_imported(self, tmp_path, other):
        fixed(tmp_path, f"import triton\n{other}\nN = 1\n" + KERNEL.format("return N"))
        assert runpy.run_path(str(tmp_path / "code.py"))["N_CONSTEXPR"].value == 1

    def test_odd_layouts(self, tmp_path):
        before = f'''{HEADER}from triton.language.math import exp, \\
    pow
N = 1
TEXT = """
# no comment"""
@(
    triton.autotune([], key=[("Z"), ((
        "Y")), "X"
        , "W"]))
@triton.autotune([], ("Z"))
@triton.autotune([], (("Z"),))
@triton.jit
def kernel(X):
    a, b = N, (X), (N)
'''
        (tmp_path / "code.py").write_text(before)
        assert fix(tmp_path)["findings"] == []
        after = f'''{HEADER}from triton.language.math import exp
from triton.language.extra.libdevice import pow
N = 1
TEXT = """
# no comment"""
N_CONSTEXPR = tl.constexpr(N)
@triton.autotune([], key=["X"])
@triton.autotune([], [])
@triton.autotune([], [])
@triton.jit
def kernel(X):
    a, b = N_CONSTEXPR, X
'''
        assert ast.dump(ast.parse((tmp_path / "code.py").read_text())) == ast.dump(ast.parse(after))

    @pytest.mark.parametrize("tool", [["patch", "-p0"], ["git", "apply", "-p0"]], ids=["patch", "git"])
    def test_a_patch_applies_whatever_the_path(self, tmp_path, tool):
        names = ["my kernels/a b.py", 'quo"te\\.py', "tab\t.py", " é.py"]
        write(tmp_path, dict.fromkeys(names, HEADER + TANH))
        (tmp_path / "link.py").symlink_to(names[0])
        patch = command("scan", "--diff", tmp_path, cwd=tmp_path).stdout
        subprocess.run(tool, input=patch, text=True, cwd=tmp_path, check=True)
        assert [(tmp_path / name).read_text().count("libdevice") for name in names] == [2] * 4

    @pytest.mark.parametrize("globals_", ["N", "N{}"], ids=["one global", "one each"])
    def test_the_work_is_linear_in_the_kernels(self, tmp_path, globals_):
        def calls(count):
            names = [globals_.format(number) for number in range(count)]
            kernel = "@triton.jit\ndef k{}(X, S: tl.constexpr):\n    return {} + S.value\n"
            text = "".join(f"{name} = 1\n" for name in set(names))
            (tmp_path / "code.py").write_text(HEADER + text + "".join(map(kernel.format, range(count), names)))
            events = []
            sys.setprofile(lambda *_: events.append(None))
            try:
                assert findings.scan([str(tmp_path)]).repairs[0].count == count
            finally:
                sys.setprofile(None)
            return len(events)

        _, few, more, most = map(calls, (1, 50, 100, 200))  # the first asks Triton
        assert most - more < 2.1 * (more - few)


@pytest.mark.skipif(not build.since(3, 3), reason="it reads an annotated global")
def test_a_global_that_may_differ_between_runs_is_left_where_the_cache_would_keep_its_old_value(tmp_path):
    source = """
        import math, os
        GAIN = float(os.environ["GAIN"])
        HALF = GAIN / 2
        LOG2E = 1 / math.log(2)
        STEP = 1
        if os.getenv("FAST"):
            STEP = 2

        @triton.jit
        def kernel(X):
            tl.store(X, GAIN + HALF + LOG2E + STEP)
    """
    (tmp_path / "code.py").write_text(HEADER + textwrap.dedent(source))
    data = fix(tmp_path)
    copied = {each["name"] for each in data["copied"]}
    assert copied == ({"GAIN", "HALF", "LOG2E", "STEP"} if build.since(3, 5) else {"LOG2E"})
    assert json.dumps(data["findings"]).count("cache would serve a kernel with its old value") == 4 - len(copied)
