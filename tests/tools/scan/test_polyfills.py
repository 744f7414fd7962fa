"""What `scan` takes from the catalogue of polyfills: its rewrites, and which findings `run` cures."""

import textwrap

import pytest

from tests.support import build
from tests.support.processes import command, script
from tritoncompat._tools.scan import command as scan

pytestmark = pytest.mark.skipif(not build.BUILD, reason="needs Triton")
HEADER = "import triton\nimport triton.language as tl\n"


def scanned(tmp_path, source, *, fix=False):
    """Return the findings, and the file's text after the header."""
    file = tmp_path / "kernels.py"
    file.write_text(HEADER + textwrap.dedent(source))
    data, _ = scan.scan([str(file)], [], fix=fix, diff=False)
    return data["findings"], file.read_text().removeprefix(HEADER)


@pytest.mark.parametrize(
    ("expression", "advice", "run_cures"),
    [
        ("tl.math.max(x, x)", "tl.maximum", True),
        ("tl.math.tanh(x)", "tritoncompat.language.libdevice", True),
        ("tl.libdevice.llrint(x)", "tritoncompat.language.libdevice", True),
        ("tl.math.misspelt(x)", None, False),
        ("tl.libdevice.misspelt(x)", None, False),
        ("tl.sum(x, misspelt=1)", None, False),
        ("PLAIN", "tl.constexpr(PLAIN)", True),
    ],
)
def test_the_advice_leads_somewhere_and_run_is_promised_only_what_it_fills_in(tmp_path, expression, advice, run_cures):
    (finding,), _ = scanned(tmp_path, f"PLAIN = 1\n@triton.jit\ndef kernel(x):\n    return {expression}\n")
    assert (finding["replacement"], finding["run_cures"]) == (advice, run_cures)


@pytest.mark.skipif(build.since(3, 4), reason="it has the module")
def test_the_hosts_descriptor_is_sent_to_ours(tmp_path):
    (finding,), _ = scanned(tmp_path, "from triton.tools.tensor_descriptor import TensorDescriptor\n")
    assert (finding["replacement"], finding["run_cures"]) == ("tritoncompat.tensor_descriptor", True)


@pytest.mark.once
def test_the_page_says_what_run_cures(tmp_path):
    scanned(tmp_path, "tl.math.tanh\ntl.misspelt\n")
    (tmp_path / "other.py").write_text(f"{HEADER}tl.misspelt\n")
    cured, left, summary = command("scan", "--exclude", "other.py", tmp_path).stdout.splitlines()
    assert ("`run` fills it in" in cured, "`run`" in left) == (True, False)
    assert summary.endswith("--fix fixes 1. `tritoncompat run` cures 1 with no edit.")


def test_names_that_go_to_different_modules_are_fixed_and_then_compile(tmp_path):
    source = """\
        from triton.language.math import tanh, min as least

        @triton.jit
        def kernel(X):
            x = tl.load(X)
            tl.store(X, least(tanh(x), tl.math.max(x, 0.0)))
    """
    findings, text = scanned(tmp_path, source, fix=True)
    assert findings == []
    assert text.splitlines()[:2] == [
        "from triton.language.extra.libdevice import tanh",
        "from triton.language import minimum as least",
    ]
    assert text.endswith("least(tanh(x), tl.maximum(x, 0.0)))\n")
    compiles = """
        import tritoncompat as tc
        from kernels import kernel
        ptx = tc.compile(kernel, (tc.TensorSpec([1], "float32"),), target="sm_90").asm["ptx"]
        print("max.f32" in ptx, "min.f32" in ptx)
    """
    assert script(tmp_path, compiles) == ["True", "True"]


@pytest.mark.skipif(not build.since(3, 2), reason="it takes fast_flush")
@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("f, fast_flush=True", "f"),
        ("f, fast_flush=(True), rep=5", "f, rep=5"),
        ("fast_flush=True", ""),
        ("fast_flush=True,", ""),
        ("(f), fast_flush=True,", "(f),"),
        ("\n    f,  # why\n    fast_flush=True,\n", "\n    f,  # why\n"),
        ("f, fast_flush=decide()", "f, fast_flush=decide()"),
    ],
)
def test_a_keyword_that_changes_no_result_is_dropped_unless_its_value_has_an_effect(tmp_path, before, after):
    findings, text = scanned(tmp_path, f"triton.testing.do_bench({before})\n", fix=True)
    assert text == f"triton.testing.do_bench({after})\n"
    assert ["may have an effect" in finding["reason"] for finding in findings] == [True] * (before == after)
