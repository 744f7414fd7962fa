"""Changes of meaning between a real Triton 3.1 and this one. The types are those of Triton's promotion rules."""

import json
import sys

import pytest

from tests.support import build, drifting, processes
from tritoncompat._tools.cases import number_types
from tritoncompat._tools.cases.traces import Trace
from tritoncompat._tools.check.records import Launched
from tritoncompat._tools.compare import releases
from tritoncompat._tools.compare.meaning_changes import TracedLaunch

needs_both_releases = [
    pytest.mark.once,
    pytest.mark.skipif(build.BUILD != "3.9" or sys.version_info >= (3, 13), reason="it compares 3.1 with 3.9"),
]

# By case: the expression, its old and its new type, and whether that is a failure.
RETYPED = {
    "half times literal": ("x * 0.5", "float32", "float16", True),
    "half times constexpr": ("x * C", "float32", "float16", True),
    "bf16 times integer": ("x * 2", "float32", "bfloat16", True),
    "where": ("tl.where(at > 3, x, 0.0)", "float32", "float16", True),
    "nibble": ("x & 15", "int32", "uint8", True),
    "shift": ("x << 4", "int32", "uint8", True),
    "in place": ("y + 1", "int32", "int8", True),
    "cdiv": ("tl.cdiv(x, 4)", "int32", "int8", True),
    "tiny literal": ("x * 1e-50", "float64", "float32", True),
    "inverted bool": ("tl.load(X + at)", "int8", "int1", True),
    "sum of bf16": ("tl.sum(x)", "float32", "bfloat16", True),
    "sum of int8": ("tl.sum(x)", "int8", "int32", False),
    "cumsum of int8": ("tl.cumsum(x, 0)", "int8", "int32", False),
    "cumprod of int8": ("tl.cumprod(x, 0)", "int8", "int32", False),
    "cumsum of bf16": ("tl.cumsum(x, 0)", "float32", "bfloat16", True),
    "int64 that is 1": ("x * n", "int32", "int64", False),
    "annotated int": ("n: int", "int64", "int32", True),
    "annotated half": ("n: tl.float16", "float32", "float16", True),
    "annotated double": ("n: tl.float64", "float32", "float64", False),
    "constant of a helper": ("x * half()", "float32", "float16", True),
    "maximum": ("tl.maximum(x, x * x)", "float32", "bfloat16", True),
    "clamp": ("tl.clamp(x, -0.1, 0.1)", "float32", "float16", True),
    "comparison": ("x < 0.1", "float32", "float16", True),
    "fdiv": ("tl.fdiv(x, x + x)", "float16", "float32", False),
    "in a helper": ("value * 0.1", "float32", "float16", True),
    "in a loop": ("tl.sum(x)", "float32", "bfloat16", True),
    "into assembly": ("tl.maximum(x, 0.0)", "float32", "float16", True),
    "decides a branch": ("tl.load(X) - 8", "int32", "uint8", True),
}
# By case: the kind, whether it is a failure, and words of the old and of the new meaning.
REDEFINED = {
    "remainder": ("redefined", True, "as in Python", "as in C"),
    "rand": ("redefined", True, "64-bit generator", "32-bit generator"),
    "softmax": ("redefined", True, "ignores the axis", "works along the axis"),
    "dot": ("redefined", True, "precision ieee", "precision tf32"),
    "ravel": ("redefined", False, "may reorder", "keeps the order"),
    "unsigned offset": ("redefined", False, "signed", "with zeros"),
    "double times literal": ("redefined", False, "rounded to float32", "keeps its precision"),
    "negation": ("changed", False, "leaves 0.0", "into -0.0"),
    "exact division": ("changed", False, "approximate", "rounded correctly"),
}


@pytest.fixture(scope="module")
def compare(tmp_path_factory):
    """A function that traces cases on 3.1 and on this release, and returns the findings of each."""
    _, old = releases.provide([releases.parse("3.1.0")], str(tmp_path_factory.mktemp("release")))

    def findings_of(cases, on_old=None, on_new=None):
        folder = tmp_path_factory.mktemp("traces")
        (folder / "cases.json").write_text(json.dumps(cases))
        for name, variables in (("old", on_old or {"PYTHONPATH": old.environment["PYTHONPATH"]}), ("new", on_new)):
            (folder / name).mkdir()
            words = "-m", "tests.support.drifting", folder / name, folder / "cases.json"
            done = processes.run(*words, env=variables, cwd=processes.ROOT)
            assert done.returncode == 0, done.stderr
        launch = Launched("kernel", "", 0, "", "ok", 1, 1)
        traces = {case: [Trace.read(str(folder / name / case)) for name in ("old", "new")] for case in cases}
        return {
            case: list(TracedLaunch(launch, "sm_80", "3.1", "3.9", *pair).findings())
            for case, pair in traces.items()
            if all(pair)
        }

    return findings_of


@pytest.fixture(scope="module")
def found(compare):
    return compare(drifting.CASES)


class TestTwoReleases:
    pytestmark = needs_both_releases

    @pytest.mark.parametrize("case", RETYPED)
    def test_only_the_first_expression_of_another_type_is_reported(self, found, case):
        described = [(each.expression, each.old_type, each.new_type, each.is_failure) for each in found[case]]
        assert described == [RETYPED[case]]

    def test_a_finding_has_the_line_of_its_expression(self, found):
        for case, text in (("in a helper", "return value * 0.1"), ("in place", "y += 1")):
            file, _, line = found[case][0].error_at.rpartition(":")
            with open(file) as source:
                assert source.readlines()[int(line) - 1].strip() == text

    def test_the_advised_cast_ends_the_finding(self, found, compare):
        edited = {}
        for case, (expression, _, _, is_narrower) in RETYPED.items():
            dtype, statements, *parameter = drifting.CASES[case]
            if is_narrower and expression in statements:
                edited[case] = dtype, statements.replace(expression, found[case][0].replacement), *parameter
        assert len(edited) >= 15
        assert compare(edited) == {case: [] for case in edited}

    @pytest.mark.parametrize("case", REDEFINED)
    def test_a_meaning_that_changes_with_the_same_type_is_probed(self, found, case):
        kind, is_failure, old, new = REDEFINED[case]
        (finding,) = found[case]
        on_old, _, on_new = finding.detail.partition("On 3.9")
        assert (finding.kind, finding.is_failure, old in on_old, new in on_new) == (kind, is_failure, True, True)

    def test_no_cast_is_advised_where_it_would_not_keep_the_values(self, found):
        assert [(each.kind, each.replacement) for each in found["randint"]] == [("redefined", ""), ("retyped", "")]

    @pytest.mark.parametrize("case", [case for case in drifting.CASES if case.startswith("quiet")])
    def test_a_change_that_alters_no_stored_value_is_no_finding(self, found, case):
        assert found[case] == []

    def test_another_default_of_fusion_is_named_once(self, compare):
        cases = {"product": ("fp32", "y = x * x + x * 3.0"), "sum": ("fp32", "y = x + x")}
        found = compare(cases, on_old={"TRITON_DEFAULT_FP_FUSION": "1"}, on_new={"TRITON_DEFAULT_FP_FUSION": "0"})
        assert [(each.summary, each.is_failure) for each in found["product"]] == [
            ("a * b + c of floats is rounded twice", False)
        ]
        assert found["sum"] == []


@pytest.mark.skipif(not build.BUILD, reason="needs Triton")
@pytest.mark.filterwarnings("ignore:TRITON_DEFAULT_FP_FUSION")
def test_this_release_gives_types_and_answers_every_probe(tmp_path):
    cases = {name: drifting.CASES[name] for name in ("nibble", "comparison", *REDEFINED)}
    drifting.write_traces(tmp_path, cases)
    traces = {name: Trace.read(str(tmp_path / name)) for name in cases}

    def type_of(case, text):
        (expression,) = (each for each in traces[case].expressions.values() if each.text == text)
        return expression.evaluations[0].result.type

    assert type_of("nibble", "x & 15") == ("uint8" if build.since(3, 2) else "int32")
    assert type_of("comparison", "x < 0.1") == ("fp16" if build.since(3, 9) else "fp32")
    assert [name for name in REDEFINED if not traces[name].meanings or not all(traces[name].meanings.values())] == []


@pytest.mark.once
@pytest.mark.parametrize("number", [0.1, 1e-8, 3e-8, 6e-5, 65504.0, 65520.0, -1e6, 257, 1e39, 1e-50])
def test_a_literal_is_rounded_as_torch_rounds_it(number):
    torch = pytest.importorskip("torch")
    for name, dtype in (("fp16", torch.float16), ("bf16", torch.bfloat16), ("fp32", torch.float32)):
        assert number_types.converted(number, name) == torch.tensor(number, dtype=torch.float64).to(dtype).item()
