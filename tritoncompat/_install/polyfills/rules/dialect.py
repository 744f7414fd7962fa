"""A dialect is one release's whole set of rules, put in force for one kernel that this Triton refuses.

To fix only the line that raises would be wrong. A kernel with `signed_byte & 0xFF` was written when literals were
int32, so its `(byte & 15) - 8`, which every release compiles, must not wrap around either.
"""

from __future__ import annotations

import functools
import textwrap
from collections.abc import Callable, Sequence
from typing import Any

from tritoncompat._install.polyfills import probes
from tritoncompat._install.polyfills.entry import Polyfill, Sample

RULES_OF_3_1 = "rules-of-3.1"
RULES_OF_3_2 = "rules-of-3.2"
RULES_OF_3_6 = "rules-of-3.6"
RULES_OF_3_9 = "rules-of-3.9"

# A refused kernel tries the dialects in this order, which starts with those that most programs are written for.
_ORDER = (RULES_OF_3_6, RULES_OF_3_2, RULES_OF_3_1, RULES_OF_3_9)

NEWER_RULES = (RULES_OF_3_6, RULES_OF_3_9)
"""What a form implies that came after 3.1 and is still there."""
EARLIER_RULES = (RULES_OF_3_6, RULES_OF_3_2, RULES_OF_3_1)
"""What a form implies that went after 3.2."""

_PROBE = """
@triton.jit
def one():
    return 1

@triton.jit
def kernel(x_ptr, out_ptr):
    x = tl.load(x_ptr + tl.arange(0, 2))
"""


def rule(summary: str, probe: str, *, emits: str = "") -> Polyfill:
    """Make a rule, whose hooks are registered as an entry's are.

    The rule holds on this Triton already if a kernel compiles that has the statements of `probe`, and its IR has the
    text `emits`. In them `x` is a block of fp32, and `one()` a helper that returns 1. Under the interpreter a probe may
    fail for other reasons, so a rule's hooks must also be right on a Triton that does not need them.
    """
    body = textwrap.indent(textwrap.dedent(probe).strip(), "    ")

    def is_foreign() -> bool:
        try:
            return emits not in probes.stock_ir(Sample(_PROBE + body, given=(), expected=()))
        except Exception:
            return True

    return Polyfill(name="rule", summary=summary, needed=is_foreign)


def dialect(name: str, summary: str, rules: Sequence[Polyfill], samples: Sequence[Sample]) -> Polyfill:
    """Make the entry that applies all of these rules. An earlier rule sees an expression before a later one."""
    polyfill = Polyfill(
        name=name,
        summary=" ".join([summary, *(each.summary for each in rules)]),
        needed=lambda: any(each.is_needed() for each in rules),
        samples=samples,
        last_resort=_ORDER.index(name) + 1,
    )
    for each in rules:
        for call_hook in each.hooks.call:
            polyfill.on_call(_where_needed(each, call_hook))
        for operator_hook in each.hooks.operator:
            polyfill.on_operator(_where_needed(each, operator_hook))
        for kind, node_hooks in each.hooks.node.items():
            for node_hook in node_hooks:
                polyfill.on_node(kind)(_where_needed(each, node_hook))
    return polyfill


def _where_needed(owner: Polyfill, hook: Callable[..., object]) -> Callable[..., object]:
    @functools.wraps(hook)
    def gated(*arguments: Any) -> object:
        return hook(*arguments) if owner.is_needed() else NotImplemented

    return gated
