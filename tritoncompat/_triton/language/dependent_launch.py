"""The instructions of programmatic dependent launch.

A kernel that is launched with `launch_pdl` may start before the one ahead of it ends, and only its wait orders the two.
So the instructions are emitted wherever that option can take effect, and no probe, which may fail, is asked.
"""

from __future__ import annotations

import importlib
import re
from typing import Literal

import triton.language as tl

from tritoncompat._triton.language.builtin import STATE, State
from tritoncompat._triton.rebinding import parameters
from tritoncompat.errors import UnsupportedError

_FIRST_ARCH = 90  # PTX has `griddepcontrol` from sm_90, and no older GPU starts a kernel early


def emit(action: Literal["wait", "launch_dependents"], state: State) -> None:
    if not state:  # the interpreter runs one kernel after another
        return
    options = (state[STATE] if STATE == "_builder" else state[STATE].builder).options
    if not hasattr(options, "launch_pdl"):
        return
    if options.backend_name != "cuda":
        if options.launch_pdl and action == "wait":
            raise UnsupportedError(
                f"gdc_wait has no instruction for the {options.backend_name} backend, so this kernel would not wait. "
                "Pass launch_pdl through tritoncompat.launch_options, which leaves it out here."
            )
        return
    if (arch := re.search(r"\d+", str(options.arch))) and int(arch[0]) < _FIRST_ARCH:
        return
    own = getattr(importlib.import_module("triton.language.extra.cuda"), f"gdc_{action}", None)
    if own is not None and STATE in parameters(own):
        own(**state)
    else:  # 3.4 has the option, but its own functions take `_builder`, and so do not compile
        assembly = f"griddepcontrol.{action}; // dummy $0"
        tl.inline_asm_elementwise(assembly, "=r", [], dtype=tl.int32, is_pure=False, pack=1, **state)
