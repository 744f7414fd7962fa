"""The instructions of programmatic dependent launch.

A kernel that is launched with `launch_pdl` may start before the one ahead of it ends, and only its wait orders the two.
So the instructions are emitted wherever that option can take effect, and no probe, which may fail, is asked.
"""

from __future__ import annotations

import ast
import importlib
from typing import Literal

import triton.language as tl

from tritoncompat._shim.language import generators
from tritoncompat._shim.language.builtin import STATE, State
from tritoncompat._triton.rebinding import parameters
from tritoncompat.errors import UnsupportedError

_HAS_WAITED = "tritoncompat_has_waited"


def emit(action: Literal["wait", "launch_dependents"], state: State) -> None:
    """Emit one of the two instructions, where it can take effect."""
    if not state:  # the interpreter runs one kernel after another
        return
    options = generators.builder_of(state).options
    if not hasattr(options, "launch_pdl"):
        return
    if options.backend_name != "cuda" and options.launch_pdl and action == "wait":
        raise UnsupportedError(
            f"gdc_wait has no instruction for the {options.backend_name} backend, so this kernel would not wait. "
            "Pass launch_pdl through tritoncompat.launch_options, which leaves it out here."
        )
    # PTX has `griddepcontrol` from sm_90, and no older GPU starts a kernel early.
    if generators.is_hopper_or_later(state) and not (action == "wait" and _wait_at_start(state)):
        _emit_instruction(action, state)


def _wait_at_start(state: State) -> bool:
    """Have the kernel wait before all else if this wait may end up in a loop, and return whether it does.

    The pipeliner moves a loop's loads ahead of the loop, and so of a wait in it. A helper is compiled only at its first
    call. If that call may be skipped, a later one in a loop may be the first to run.
    """
    nodes = generators.open_nodes()
    if not nodes:
        raise UnsupportedError("gdc_wait cannot tell on this Triton whether it stands in a loop. Please report this.")
    kernel, _ = nodes[0]
    callers = [node for generator, node in nodes if generator is not nodes[-1][0]]
    is_in_loop = any(isinstance(node, ast.For | ast.While) for _, node in nodes)
    if not is_in_loop and not any(isinstance(node, ast.If | ast.IfExp) for node in callers):
        return False
    if not vars(kernel).get(_HAS_WAITED):
        vars(kernel)[_HAS_WAITED] = True
        kernels_state = {STATE: kernel.builder if STATE == "_builder" else kernel.semantic}
        with generators.inserting_into(generators.entry_block(kernel), kernel.builder):
            _emit_instruction("wait", kernels_state)
    return True


def _emit_instruction(action: str, state: State) -> None:
    own = getattr(importlib.import_module("triton.language.extra.cuda"), f"gdc_{action}", None)
    if own is not None and STATE in parameters(own):
        own(**state)
    else:  # 3.4 has the option, but its own functions take `_builder`, and so do not compile
        assembly = f"griddepcontrol.{action}; // dummy $0"
        tl.inline_asm_elementwise(assembly, "=r", [], dtype=tl.int32, is_pure=False, pack=1, **state)
