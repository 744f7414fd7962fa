"""On generated programs, `scan --fix` changes neither a kernel's IR nor a module's values.

The original compiles because TRITON_ALLOW_NON_CONSTEXPR_GLOBALS is set for it. A kernel that was fixed must compile
without that. FIX_SEED and FIX_PROGRAMS choose other and more programs.
"""

import json
import os
import random
import shutil
import textwrap

import pytest

from tests.support import build
from tests.support.environments import Environment
from tests.support.processes import command, script

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not build.since(3, 3), reason="annotated globals need no fix")]

VALUES = ("2.0", "3", "-7", "True", "1 << 4", "2**31", "math.pi", "int('5')")
DEFINITIONS = (
    "{G} = {value}",
    "{G}: tl.constexpr = {value}",
    "{G}, spare = {value}, 0",
    "{G} = twin = {value}",
    "{G} = 1\n{G} = {value}",
    "if len('a'):\n    {G} = {value}\nelse:\n    {G} = 0",
    "try:\n    {G} = {value}\nexcept ValueError:\n    {G} = 0",
    "from {sizes} import {G}",
)
BEFORE_THE_KERNEL = ("", "# a comment", "TEXT = '''\n# a heading'''", "{G}_CONSTEXPR = 'taken'", "HALF = {G} / 2")
READS = ("x * {G}", "x + ({G} + 1)", "x * ({G} if {G} > 2 else 5)", "tl.where(x > {G}, x, {G})", "x - {G} * {G}")
KEYS = ('["N"]', '["N", ("Z")]', '("Z", "N")', '[\n    "Z",  # stale\n    "N"\n]', '["N", "Y",\n    "Z"]')
# Each gives the global another value after the kernel is defined: in its own module, or in the one that uses it.
OWN_CHANGES = (
    "{G} = 9",
    "{G} += 1",
    "for {G} in (8, 9):\n    pass",
    "({G} := 9)",
    "def grow():\n    global {G}\n    {G} = 9\ngrow()",
    "globals()['{G}'] = 9",
    "globals().update({G}=9)",
    "exec('{G} = 9')",
    "setattr(sys.modules[__name__], '{G}'.strip(), 9)",
    "from {sizes} import *",
)
USERS_CHANGES = (
    "{kern}.{G} = 9",
    "import {kern} as k\nk.{G} *= 3",
    "setattr({kern}, '{G}', 9)",
    "setattr({kern}, '{G}'.lower().upper(), 9)",
    "vars({kern}).update({G}=9)",
    "{kern}.__dict__['{G}'] = 9",
    "mock.patch('{kern}.{G}', 9).start()",
    "mock.patch.multiple('{kern}', {G}=9).start()",
    "{kern}.kernel.fn.fn.__globals__['{G}'] = 9",
    "def tune(module):\n    module.{G} = 9\ntune(sys.modules['{kern}'])",
)
USERS_READS = (
    "SAVED = json.dumps({kern}.{G})",
    "{G}_CONSTEXPR = load = 1\nfrom {kern} import *",
    "KIND = repr({kern}.{G})",
)
CHANGES = [*((change, "") for change in OWN_CHANGES), *(("", change) for change in USERS_CHANGES)]

OBSERVE = """
    import importlib, json, os, re, sys
    import tritoncompat as tc

    seen = {}
    for number, needs_switch in enumerate(json.loads(sys.argv[1])):
        os.environ["TRITON_ALLOW_NON_CONSTEXPR_GLOBALS"] = str(int(needs_switch))
        user, kern = (importlib.import_module(f"{name}{number}") for name in ("user", "kern"))
        code = tc.compile(kern.kernel.fn, (tc.TensorSpec([64], "float32"), 64), target="sm_80").asm["ttir"]
        lines = [re.sub(r" loc\\(.*", "", line) for line in code.splitlines() if not line.startswith("#loc")]
        seen[f"{number} code"] = lines
        seen[f"{number} key"] = [name for name in kern.kernel.keys if name in kern.kernel.arg_names]
        for module in (user, kern):
            for name, value in vars(module).items():
                if isinstance(value, (int, float, str, kern.tl.constexpr)) and not name.startswith("__"):
                    seen[f"{module.__name__}.{name}"] = repr(value)
    json.dump(seen, open("seen.json", "w"))
"""


def write_program(folder, number, draw, with_block_pointers):
    """Every second one changes its global. Return whether it does."""
    own, users = CHANGES[number // 2 % len(CHANGES)] if number % 2 else ("", "")
    body = ["x = tl.load(X)", f"tl.store(X, {draw.choice(READS)})"]
    if with_block_pointers:
        body[0] = "x = tl.sum(tl.load(tl.advance(tl.make_block_ptr(X, (N,), (1,), (0,), (32,), (0,)), (8,))))"
    key = draw.choice(KEYS[:1] if build.since(3, 9) else KEYS)  # 3.9 refuses a stale one
    kernel = f"@triton.autotune([triton.Config({{{{}}}})], key={key})\n@triton.jit\ndef kernel(X, N):\n"
    kernel += textwrap.indent("\n".join(body), "    ")
    if draw.random() < 0.3:
        kernel = "if sys.argv:\n" + textwrap.indent(kernel, "    ")
    head = "import math, sys\nimport triton\nimport triton.language as tl"
    files = {
        "sizes": ["{G} = 11"],
        "kern": [head, draw.choice(DEFINITIONS), draw.choice(BEFORE_THE_KERNEL), kernel, own],
        "user": ["import json, sys\nfrom unittest import mock\nimport {kern}", users, draw.choice(USERS_READS)],
    }
    words = {"G": f"G{number}X", "value": draw.choice(VALUES), "kern": f"kern{number}", "sizes": f"sizes{number}"}
    for name, lines in files.items():
        (folder / f"{name}{number}.py").write_text("\n".join(lines).format(**words) + "\n")
    return bool(own or users)


def observe(folder, needs_switch):
    script(folder, OBSERVE, json.dumps(needs_switch), cwd=folder, env={"TRITONCOMPAT_FORK": "0"})
    return json.loads((folder / "seen.json").read_text())


def assert_same_meaning(tmp_path, count, run, *, with_block_pointers):
    draw = random.Random(int(os.environ.get("FIX_SEED", "0")))
    (before := tmp_path / "before").mkdir()
    changes = [write_program(before, number, draw, with_block_pointers) for number in range(count)]
    after = shutil.copytree(before, tmp_path / "after")
    # The files that use the kernels are outside the scan.
    data = json.loads(run("scan", "--fix", "--json", *after.glob("[ks]*.py"), cwd=after).stdout)
    left = {os.path.basename(finding["file"]) for finding in data["findings"]}
    is_left = [f"kern{number}.py" in left for number in range(count)]
    old, new = observe(before, [True] * count), observe(after, is_left)
    assert {name: new[name] for name in old} == old
    assert (is_left, data["skipped"]) == (changes, [])
    assert all(finding["reason"] for finding in data["findings"])
    return after


@pytest.mark.once
def test_globals(tmp_path):
    count = int(os.environ.get("FIX_PROGRAMS", 2 * len(CHANGES)))
    assert_same_meaning(tmp_path, count, command, with_block_pointers=False)


@pytest.mark.skipif(build.BUILD != "3.7", reason="one release that takes both is enough")
def test_block_pointers_and_stale_keys(tmp_path):
    """The programs are fixed on a copy of this Triton that lacks block pointers, and compared on this one."""
    lacking = Environment(tmp_path).with_triton()
    lacking.append("triton/language/__init__.py", "\ndel make_block_ptr, advance\n")
    after = assert_same_meaning(tmp_path, 10, lacking.command, with_block_pointers=True)
    assert not any("tl.advance" in file.read_text() for file in after.glob("kern*.py"))
