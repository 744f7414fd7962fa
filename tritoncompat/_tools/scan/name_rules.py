"""Rules about Triton's names: those that are missing or broken, their keywords, and those of one vendor."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterator, Sequence

from tritoncompat._base.messages import did_you_mean
from tritoncompat._shim.probes.catalogue import FEATURES
from tritoncompat._tools.scan.conditions import Level
from tritoncompat._tools.scan.edits import LANGUAGE
from tritoncompat._tools.scan.installed import InstalledTriton
from tritoncompat._tools.scan.name_fixes import LIBDEVICE, NameFixes
from tritoncompat._tools.scan.problems import File, Problem
from tritoncompat._tools.scan.uses import Use, parts

# What to use where no rewrite is exact, so that a person must do it. The keys are patterns for the dotted name, which
# ends in "(" when the problem is one of its keywords.
_ADVICE = {
    r"\.tools\.(tensor|experimental)_descriptor\b": "tritoncompat.tensor_descriptor",
    r"\._experimental_reinterpret_tensor_descriptor\b": f"{LANGUAGE}.make_tensor_descriptor",
    r"\.experimental_device_tensormap_create\w+": f"{LANGUAGE}.make_tensor_descriptor",
    r"\._experimental_descriptor_load\b": f"{LANGUAGE}.load_tensor_descriptor",
    r"\._experimental_descriptor_store\b": f"{LANGUAGE}.store_tensor_descriptor",
    r"\.language\.gather\b": f"{LANGUAGE}.gather, under tritoncompat.supports('gather')",
    r"\.set_allocator\b": "tritoncompat.scratch_allocator",
    r"\.Config\(": "tritoncompat.Config",
    r"\.autotune\(": "tritoncompat.autotune",
}
_FEATURE_OF = {name: feature.name for feature in FEATURES.values() for name in feature.names}

# For each backend: what its assembly is called, and a pattern for one of its instructions.
_ASSEMBLY_NAMES = {"cuda": "PTX", "hip": "AMD assembly"}
_INSTRUCTIONS = {
    "cuda": re.compile(r"\b[a-z]\w*(\.\w+)*\.(pred|b?f\d\d\w*|[bsu]\d\d?\w*|e\dm\d\w*|sync|cta|gl|sys|wait)\b"),
    "hip": re.compile(r"\b(v|s|ds|buffer|global)_\w+"),
}


class NameRules:
    """Judges each use of a name in one file. `block_pointer_accesses` are the calls that get a block pointer."""

    def __init__(
        self, file: File, build: InstalledTriton, fixes: NameFixes, block_pointer_accesses: Collection[ast.Call]
    ) -> None:
        self._file = file
        self._build = build
        self._polyfills = build.polyfills
        self._fixes = fixes
        self._block_pointer_accesses = block_pointer_accesses

    def problems(self) -> Iterator[Problem]:
        for use in self._file.found.uses:
            if not use.guard.lets_through(self._build):
                continue
            if not self._build.has(use.path):
                yield from self._missing_name(use)
            elif use.call is not None and use.guard.level is Level.NONE:
                yield from self._broken_function(use, use.call)
                yield from self._bad_keywords(use, use.call)
                yield from self._block_pointer_access(use, use.call)

    def _missing_name(self, use: Use) -> Iterator[Problem]:
        facts = self._build.names[use.path]
        if facts["missing"] < use.known:
            return  # the import or assignment that bound the alias has its own finding
        if use.guard.level is not Level.NONE and not self._build.checks_dead_branches:
            return
        name = ".".join(parts(use.path)[: facts["missing"] + 1])
        cause = f"{name} does not exist in this Triton.{facts['hint']}"
        # What is left of a kernel's guard is a branch that only Triton's hashing looks into, and `run` sees to that.
        is_in_dead_branch = use.guard.level is Level.IN_KERNEL and self._polyfills.supplies_form("dead_branch")
        run_cures = is_in_dead_branch or self._polyfills.supplies_name(use.dotted)
        yield Problem(use.node, "missing", cause, self._advice(use), self._fixes.fix(use), run_cures=run_cures)

    def _broken_function(self, use: Use, call: ast.Call) -> Iterator[Problem]:
        feature = _FEATURE_OF.get(parts(use.path)[-1])
        failure = self._build.failure(feature) if feature else ""
        if failure:
            cause = f"{use.dotted} exists, but {failure}"
            run_cures = self._polyfills.supplies_name(use.dotted)
            yield Problem(use.node, "broken", cause, self._advice(use), self._fixes.fix(use), run_cures=run_cures)
        elif not use.guard.asks_vendor:
            yield from self._other_vendor(use, call)

    def _bad_keywords(self, use: Use, call: ast.Call) -> Iterator[Problem]:
        facts = self._build.names[use.path]
        unknown = self._unknown_keywords(use, call)
        for keyword in call.keywords:
            name = str(keyword.arg)
            if keyword in unknown:
                hint = did_you_mean(name, facts["keywords"], cutoff=0.8)
                cause = f"{use.dotted} has no parameter {name!r} in this Triton.{hint}"
                fix = self._fixes.fix(use) or self._fixes.fix_keyword(use, keyword)
                run_cures = self._polyfills.supplies_keyword(use.dotted, name)
                yield Problem(keyword, "keyword", cause, self._advice(use, "("), fix, use.node, run_cures)
            elif name in facts.get("dropped", ()):
                cause = f"{use.dotted} takes {name!r} in this Triton, and ignores it."
                yield Problem(keyword, "broken", cause, self._advice(use, "("), call=use.node)

    def _unknown_keywords(self, use: Use, call: ast.Call) -> list[ast.keyword]:
        accepted = self._build.names[use.path].get("keywords")
        if accepted is None:
            return []
        return [keyword for keyword in call.keywords if keyword.arg is not None and keyword.arg not in accepted]

    def _block_pointer_access(self, use: Use, call: ast.Call) -> Iterator[Problem]:
        """Find a load or a store that has nothing wrong with it but its pointer."""
        if call not in self._block_pointer_accesses or self._unknown_keywords(use, call) or _is_masked(call):
            return
        if self._fixes.new_name(use) in (f"{LANGUAGE}.load", f"{LANGUAGE}.store"):
            cause = f"{use.dotted} takes no block pointer in this Triton."
            run_cures = self._polyfills.supplies_name("triton.language.make_block_ptr")
            yield Problem(use.node, "broken", cause, self._advice(use), self._fixes.fix(use), run_cures=run_cures)

    def _other_vendor(self, use: Use, call: ast.Call) -> Iterator[Problem]:
        if not self._build.targets:
            return
        vendor = self._build.names[use.path].get("vendor")
        subject = f"{use.dotted} is for another vendor's GPUs"
        if parts(use.path)[-1] == "inline_asm_elementwise":
            text = _assembly_of(call, self._file)
            vendor = next((backend for backend, pattern in _INSTRUCTIONS.items() if pattern.search(text)), None)
            if vendor is not None:
                subject = f"This inline assembly is {_ASSEMBLY_NAMES[vendor]}"
        for target in self._build.targets:
            if vendor not in (None, target.backend):
                advice = LIBDEVICE if ".libdevice." in use.dotted else "a branch on the backend"
                yield Problem(use.node, "vendor", f"{subject}, and does not compile for {target}.", advice)
                return

    def _advice(self, use: Use, suffix: str = "") -> str | None:
        """Return what to use in the place of a name, if anything is known to serve."""
        new = self._fixes.new_name(use)
        if new is None:
            return next((text for pattern, text in _ADVICE.items() if re.search(pattern, use.dotted + suffix)), None)
        if new.startswith(LIBDEVICE):
            return LIBDEVICE
        return re.sub(r"^triton\.language\.", "tl.", new)


def _is_masked(call: ast.Call) -> bool:
    """Say whether a call has a mask. Then its variable holds a plain pointer here, whatever it holds elsewhere."""
    return any(keyword.arg == "mask" and not isinstance(keyword.value, ast.Constant) for keyword in call.keywords)


def _assembly_of(call: ast.Call, file: File) -> str:
    """Return the text of a call's inline assembly, also if that is in a variable."""
    given: Sequence[ast.AST] = [*call.args[:1], *(keyword.value for keyword in call.keywords if keyword.arg == "asm")]
    if given and isinstance(given[0], ast.Name):
        given = _last_assignment(given[0], file)
    values = [node.value for root in given for node in ast.walk(root) if isinstance(node, ast.Constant)]
    return "\n".join(value for value in values if isinstance(value, str))


def _last_assignment(variable: ast.Name, file: File) -> list[ast.stmt]:
    """Return the nearest assignment above a read of a variable, in a list that is empty if there is none."""
    scopes = file.scopes
    bindings = scopes.bindings(variable.id, scopes.scope_of(variable.id, variable))
    earlier = [
        statement
        for statement in map(scopes.statement_of, bindings)
        if isinstance(statement, ast.Assign | ast.AnnAssign) and statement.lineno < variable.lineno
    ]
    return [max(earlier, key=lambda statement: statement.lineno)] if earlier else []
