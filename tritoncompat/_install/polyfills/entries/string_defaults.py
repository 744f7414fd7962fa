"""A string as the default of a parameter that is not annotated as a constexpr, which came after 3.9."""

from __future__ import annotations

import ast

import triton.language as tl
from triton.runtime.jit import JITFunction

from tritoncompat._install.polyfills import probes
from tritoncompat._install.polyfills.dispatch import is_users
from tritoncompat._install.polyfills.entry import Polyfill, Sample
from tritoncompat._install.polyfills.rules.dialect import RULES_OF_3_9
from tritoncompat._install.polyfills.site import Call, Site
from tritoncompat._shim.language.builtin import plain

_SAMPLE = Sample(
    """
    @triton.jit
    def activate(x, kind="relu"):
        if kind == "relu":
            x = tl.maximum(x, 0.0)
        return x

    @triton.jit
    def kernel(x_ptr, out_ptr):
        offsets = tl.arange(0, 2)
        x = tl.load(x_ptr + offsets)
        tl.store(out_ptr + offsets, activate(x) * 10 + activate(x, "none"))
    """,
    given=[-1, 2],
    expected=[-1, 22],
)

polyfill = Polyfill(
    name="string-defaults",
    summary="A helper's parameter may have a string as its default, with no annotation.",
    needed=lambda: probes.refuses(_SAMPLE),
    samples=[_SAMPLE],
    implies=[RULES_OF_3_9],
)


@polyfill.on_node(ast.Assign)
def skip_default(site: Site, node: ast.Assign) -> object:
    """Triton assigns each default as if it were a statement. The call's argument then takes its place in any case."""
    if site.generator.visiting_arg_default_value and isinstance(plain(site.visit(node.value)), str):
        return None
    return NotImplemented


@polyfill.on_call
def pass_defaults(site: Site, call: Call) -> object:
    """From 3.3 to 3.5 a call also fails to make such a default a constexpr."""
    if not isinstance(call.function, JITFunction) or not is_users(call.function.fn):
        return NotImplemented
    defaults = {
        parameter.name: tl.constexpr(parameter.default)
        for parameter in call.function.params[len(call.args) :]
        if isinstance(parameter.default, str) and not parameter.is_constexpr and parameter.name not in call.kwargs
    }
    return site.call(call.function, *call.args, **call.kwargs, **defaults) if defaults else NotImplemented
