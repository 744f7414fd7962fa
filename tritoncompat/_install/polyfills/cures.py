"""Tell whether a failure on stock Triton is one that `run` or `scan --fix` cures."""

from __future__ import annotations

import copy
import re
from collections.abc import Sequence
from contextlib import ExitStack

from triton.compiler import ASTSource

from tritoncompat._install.polyfills import catalogue, engine, probes, usage
from tritoncompat._install.polyfills.entry import Polyfill
from tritoncompat._triton.compile.binding import CompileRequest


def of_compile(request: CompileRequest) -> list[Polyfill]:
    """Return the entries with which a kernel that stock Triton refuses passes the front end. Else return none.

    It patches Triton for the length of the call.
    """
    if not isinstance(request.source, ASTSource) or engine.is_on():
        return []
    source = copy.copy(request.source)
    source.fn = copy.copy(source.fn)
    source.fn.hash = None  # from 3.5, a hash that has failed leaves a placeholder there
    with ExitStack() as undo, usage.apart() as uses:
        engine.switch_on(undo)
        try:
            source.hash()
            probes.front_end(source, request.target, request.options, type(source).make_ir)
        except Exception:
            return []
    used = {use.polyfill for use in uses}
    return [polyfill for polyfill in catalogue.entries() if polyfill.name in used and not polyfill.is_correction]


def of_error(error: BaseException | str) -> list[Polyfill]:
    """Return the entries that cure an error of host code, which may be given as "TypeName: message"."""
    text = error if isinstance(error, str) else f"{type(error).__name__}: {error}"
    matching = [each for each in catalogue.entries() if any(re.search(symptom, text) for symptom in each.symptoms)]
    return [polyfill for polyfill in matching if polyfill.is_needed()]


def advice(polyfills: Sequence[Polyfill]) -> str:
    """Return a sentence that says which commands cure a failure, or "" if there are no entries."""
    if not polyfills:
        return ""
    # A dialect has no rewrite. Beside other entries, it has only come along with the forms that failed.
    forms = [polyfill for polyfill in polyfills if not polyfill.last_resort]
    names = ", ".join(polyfill.name for polyfill in forms or polyfills)
    if forms and all(polyfill.rewrites for polyfill in forms):
        return f"`tritoncompat run` fills this in ({names}), and `tritoncompat scan --fix` can rewrite it."
    return f"`tritoncompat run` fills this in ({names})."
