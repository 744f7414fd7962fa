"""Every finding in Liger and flash-linear-attention is confirmed by running the code that it points at."""

import ast
import contextlib
import importlib.util
import json
from pathlib import Path

import pytest

from tests.support import programs
from tests.support.build import since
from tests.support.processes import command, run


def execute(statement, scope):
    exec(compile(ast.Module([statement], []), "<downstream>", "exec"), scope)


def confirm(finding):
    tree = ast.parse(Path(finding["file"]).read_bytes())
    assert finding["kind"] in ("missing", "keyword"), finding
    place = (finding["line"], finding["column"] - 1)
    parents = {child: parent for parent in ast.walk(tree) for child in ast.iter_child_nodes(parent)}
    kinds = ast.alias | ast.keyword | ast.Attribute
    node = next(n for n in ast.walk(tree) if isinstance(n, kinds) and (n.lineno, n.col_offset) == place)
    if isinstance(node, ast.alias):
        parents[node].names = [node]
        with pytest.raises(ImportError):
            execute(parents[node], {})
        return
    scope = {}
    for statement in tree.body:
        if isinstance(statement, ast.Import | ast.ImportFrom) and ast.unparse(statement).split()[1].startswith(
            "triton"
        ):
            with contextlib.suppress(ImportError):
                execute(statement, scope)
    if isinstance(node, ast.keyword):
        function = eval(ast.unparse(parents[node].func), scope)
        with pytest.raises(TypeError, match=f"unexpected keyword argument '{node.arg}'"):
            getattr(function, "__wrapped__", function)(**{node.arg: None})
    else:
        with pytest.raises(AttributeError):
            eval(ast.unparse(node), scope)


@pytest.mark.parametrize("package", ["liger_kernel", "fla"])
def test_no_finding_is_false(package):
    folder = importlib.util.find_spec(package).submodule_search_locations[0]
    result = json.loads(command("scan", "--json", folder).stdout)
    assert result["files"] > 100
    assert result["findings"]  # both ship kernels for a fork, which fail on any upstream release
    for finding in result["findings"]:
        confirm(finding)
    print(f"{package}: {len(result['findings'])} findings in {result['files']} files, all confirmed")


def test_ligers_imports_for_other_tritons_are_left_alone():
    ops = Path(importlib.util.find_spec("liger_kernel").submodule_search_locations[0]) / "ops"
    files = list(ops.rglob("geglu.py"))
    assert sum("from triton.language.math import tanh" in file.read_text() for file in files) >= 2
    assert command("scan", "--diff", *files).stdout == ""


@pytest.mark.slow
def test_a_release_full_of_block_pointers_works_after_one_fix(tmp_path):
    assert (
        run("-m", "pip", "install", "--no-deps", "--no-compile", "--target", tmp_path, "fla-core==0.4.2").returncode
        == 0
    )
    fixed = json.loads(command("scan", "--fix", "--json", tmp_path / "fla").stdout)
    assert (fixed["fixed"] > 3000, fixed["findings"]) == (since(3, 9), [])
    program = Path(__file__).with_name("programs") / "linear_attention.py"
    status, data = programs.check(program, "attention", targets=["sm_90"], first_on_path=tmp_path)
    assert (status, len(programs.launches(data, "sm_90"))) == (0, 4)
