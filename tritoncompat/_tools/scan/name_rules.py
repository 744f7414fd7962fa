"""Rules about Triton's names: those that are missing or broken, their keywords, and those of one vendor."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterator, Sequence

from tritoncompat._base.messages import did_you_mean
from tritoncompat._shim.probes.catalogue import FEATURES
from tritoncompat._tools.scan.conditions import Level
from tritoncompat._tools.scan.edits import LANGUAGE
from tritoncompat._tools.scan.installed import Installed
from tritoncompat._tools.scan.name_fixes import LIBDEVICE, MOVED_MATH, NameFixes, ours
from tritoncompat._tools.scan.problems import File, Problem
from tritoncompat._tools.scan.uses import Use, parts

_DESCRIPTORS = f"{LANGUAGE}.make_tensor_descriptor"

# What to use where a person must do it, by a pattern for the dotted name, which ends in "(" for a keyword's problem.
_ADVICE = {
    r"\.(\w+_reinterpret_tensor_descriptor|experimental_descriptor)\b": _DESCRIPTORS,
    r"\.experimental_device_tensormap_create\w+": _DESCRIPTORS,
    r"\._experimental_descriptor_load\b": f"{LANGUAGE}.load_tensor_descriptor",
    r"\._experimental_descriptor_store\b": f"{LANGUAGE}.store_tensor_descriptor",
    r"\.tools\.tensor_descriptor\b": _DESCRIPTORS,
    r"\.language\.gather\b": f"{LANGUAGE}.gather, under tritoncompat.supports('gather')",
    r"\.language\.(libdevice\b|math\.\w+$)": f"{LANGUAGE}.libdevice",
    r"\.set_allocator\b": "tritoncompat.scratch_allocator",
    r"\.Config\(": "tritoncompat.Config",
    r"\.autotune\(": "tritoncompat.autotune",
}
_FEATURE_OF = {name: feature.name for feature in FEATURES.values() for name in feature.names}
_ASSEMBLY = {
    "cuda": (
        "PTX",
        re.compile(r"\b[a-z]\w*(\.\w+)*\.(pred|b?f\d\d\w*|[bsu]\d\d?\w*|e\dm\d\w*|sync|cta|gl|sys|wait)\b"),
    ),
    "hip": ("AMD assembly", re.compile(r"\b(v|s|ds|buffer|global)_\w+")),
}


def paths_to_look_up(use: Use) -> Iterator[str]:
    yield use.path
    if moved := MOVED_MATH.fullmatch(use.dotted):
        yield f"{LIBDEVICE}:{moved[1]}"


def problems(
    file: File, build: Installed, fixes: NameFixes, takes_block_pointer: Collection[ast.Call]
) -> Iterator[Problem]:
    for use in (use for use in file.found.uses if use.guard.lets_through(build)):
        known, is_open = build.names[use.path], use.guard.level is Level.NONE
        if "missing" in known:
            if known["missing"] >= use.known and (is_open or build.checks_dead_branches):
                name = ".".join(parts(use.path)[: known["missing"] + 1])
                cause = f"{name} does not exist in this Triton.{known['hint']}"
                yield Problem(use.node, "missing", cause, _advice(use), fixes.fix(use))
        elif use.call is not None and is_open:
            yield from _of_call(use, use.call, file, build, fixes, takes_block_pointer)


def _of_call(
    use: Use, call: ast.Call, file: File, build: Installed, fixes: NameFixes, takes_block_pointer: Collection[ast.Call]
) -> Iterator[Problem]:
    name, known = use.dotted, build.names[use.path]
    feature = _FEATURE_OF.get(parts(use.path)[-1])
    if feature and (failure := build.failure(feature)):
        yield Problem(use.node, "broken", f"{name} exists, but {failure}", _advice(use), fixes.fix(use))
    elif not use.guard.asks_vendor:
        yield from _of_vendor(use, call, file, build)
    unknown = [each for each in call.keywords if each.arg and each.arg not in known.get("keywords", [each.arg])]
    for keyword in unknown:
        hint = did_you_mean(str(keyword.arg), known["keywords"], cutoff=0.8)
        cause = f"{name} has no parameter {keyword.arg!r} in this Triton.{hint}"
        yield Problem(keyword, "keyword", cause, _advice(use, "("), fixes.fix(use), use.node)
    for keyword in call.keywords:
        if keyword.arg in known.get("dropped", ()):
            cause = f"{name} takes {keyword.arg!r} in this Triton, and ignores it."
            yield Problem(keyword, "broken", cause, _advice(use, "("), call=use.node)
    if not unknown and call in takes_block_pointer and ours(use) in ("load", "store") and not _is_masked(call):
        yield Problem(
            use.node, "broken", f"{name} takes no block pointer in this Triton.", _advice(use), fixes.fix(use)
        )


def _is_masked(call: ast.Call) -> bool:
    """Then its variable holds a plain pointer here, whatever it holds elsewhere."""
    return any(keyword.arg == "mask" and not isinstance(keyword.value, ast.Constant) for keyword in call.keywords)


def _of_vendor(use: Use, call: ast.Call, file: File, build: Installed) -> Iterator[Problem]:
    for target in build.targets:
        vendor, subject = build.names[use.path].get("vendor"), f"{use.dotted} is for another vendor's GPUs"
        if parts(use.path)[-1] == "inline_asm_elementwise":
            text = _assembly_of(call, file)
            vendor = next((backend for backend, (_, pattern) in _ASSEMBLY.items() if pattern.search(text)), None)
            subject = f"This inline assembly is {_ASSEMBLY[vendor][0]}" if vendor else ""
        if vendor not in (None, target.backend):
            advice = f"{LANGUAGE}.libdevice" if ".libdevice." in use.dotted else "a branch on the backend"
            yield Problem(use.node, "vendor", f"{subject}, and does not compile for {target}.", advice)
            return


def _assembly_of(call: ast.Call, file: File) -> str:
    """Its text, also if that is in a variable."""
    given: Sequence[ast.AST] = [*call.args[:1], *(keyword.value for keyword in call.keywords if keyword.arg == "asm")]
    if given and isinstance(name := given[0], ast.Name):
        scopes = file.scopes
        statements = map(scopes.statement_of, scopes.bindings(name.id, scopes.scope_of(name.id, name)))
        earlier = [
            each for each in statements if isinstance(each, ast.Assign | ast.AnnAssign) and each.lineno < call.lineno
        ]
        given = sorted(earlier, key=lambda each: each.lineno)[-1:]
    texts = (node.value for root in given for node in ast.walk(root) if isinstance(node, ast.Constant))
    return "\n".join(text for text in texts if isinstance(text, str))


def _advice(use: Use, suffix: str = "") -> str | None:
    if same := ours(use):
        return f"{LANGUAGE}.{same}"
    return next((text for pattern, text in _ADVICE.items() if re.search(pattern, use.dotted + suffix)), None)
