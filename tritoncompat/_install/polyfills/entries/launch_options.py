"""Launch options of another release or of another vendor's backend.

They are dropped where Triton parses a launch's options, which it does only for a kernel that it has yet to compile. So
a launch of a known kernel runs no code of ours.
"""

from __future__ import annotations

import sys
import traceback
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import triton.backends

from tritoncompat._base.imports import ImportWatch
from tritoncompat._base.patching import wrap
from tritoncompat._install.polyfills import callers
from tritoncompat._install.polyfills.entry import Polyfill, Sample
from tritoncompat._triton.protocols import Arguments

# Options that change only the speed, or a check of a debug build.
_HINTS = frozenset(
    """
    allow_fp8e4b15 allow_fp8e4nv cluster_dims disable_lsr early_tma_store_lowering enable_persistent
    enable_warp_specialization generate_subtiled_region grf_mode instruction_sched_variant kpack launch_pdl
    matrix_instr_nonkdim maxRegAutoWS max_occupancy maxnreg minRegAutoWS min_shared_mem num_buffers_warp_spec
    num_consumer_groups optimize_epilogue pingpongAutoWS ptx_version reg_dec_producer reg_inc_consumer sanitize_overflow
    sched4reg schedule_hint waves_per_eu wgp_cu_mode
    """.split()  # noqa: SIM905
)

# Options that can change a result, with the value at which each asks for what a Triton without it does.
_NEUTRAL_VALUES: Arguments = {
    "allow_flush_denorm": False,
    "clc": False,
    "ctas_per_cga": None,
    "enable_reflect_ftz": True,
    "fpsan_homomorphic_casts": False,
    "instrumentation_mode": "",
    "ir_override": None,
    "launch_cooperative_grid": False,
    "llvm_fn_attrs": "",
    "ptx_options": None,
}
_COUNTS = ("num_warps", "num_stages", "num_ctas")
_INTERPRETER = "triton.runtime.interpreter"

_SAMPLE = """
@triton.jit
def kernel(x_ptr, out_ptr, kpack: tl.constexpr):
    offsets = tl.arange(0, 4)
    tl.store(out_ptr + offsets, kpack * tl.load(x_ptr + offsets))

def launch(x, out):
    kernel[(1,)](x, out, kpack=2, {options})
"""

polyfill = Polyfill(
    name="launch-options",
    summary="A launch drops the hints of other releases and vendors, such as `launch_pdl`, `waves_per_eu` and "
    "`cluster_dims`, and takes None for the default `num_warps` and `num_stages`, as on AMD it takes 0 stages. "
    "A typo still raises, and so does an "
    "option that would change the result, such as `launch_cooperative_grid=True`.",
    needed=lambda: True,  # no backend has the other vendors' options
    symptoms=[rf"Keyword argument ({'|'.join(sorted(_HINTS))}) was specified but unrecognised"],
    samples=[
        Sample(_SAMPLE.format(options=options), given=[1, 2, 3, 4], expected=[2, 4, 6, 8])
        for options in (
            "waves_per_eu=2, maxnreg=128, cluster_dims=(1, 1, 1), launch_pdl=False, enable_warp_specialization=False",
            "num_warps=None, num_stages=None, launch_cooperative_grid=False",
        )
    ],
)


@polyfill.on_install
def drop_options(undo: ExitStack) -> None:
    compilers = {backend.compiler for backend in triton.backends.backends.values()}
    for compiler in compilers:
        if "parse_options" in vars(compiler):
            wrap(undo, compiler, "parse_options", _parse_options)

    later = undo.enter_context(ExitStack())  # `undo` is emptied before the import may come

    def follow_interpreter(name: str) -> None:
        interpreter = sys.modules[name]
        if hasattr(interpreter, "RESERVED_KWS"):  # later interpreters ignore every unknown keyword
            wrap(later, interpreter.GridExecutor, "__call__", _interpret)

    if _INTERPRETER in sys.modules:
        follow_interpreter(_INTERPRETER)
    else:
        undo.callback(ImportWatch([_INTERPRETER], follow_interpreter).stop)


def _can_drop(name: str, value: object) -> bool:
    return name in _HINTS or (name in _NEUTRAL_VALUES and (value is None or value == _NEUTRAL_VALUES[name]))


def _parse_options(original: Callable[[Any, Arguments], Any], backend: object, given: Arguments) -> Any:
    options = _with_default_counts(original, backend, given)
    foreign = [name for name, value in given.items() if name not in vars(options) and _can_drop(name, value)]
    launch = _variables_of_launch(given) if foreign else None
    if launch is None:  # `triton.compile` ignores unknown options by itself
        return options
    foreign = [name for name in foreign if name not in launch["self"].arg_names]
    if foreign and not callers.has_fallback(KeyError):
        polyfill.note_use()
        # Triton next looks for unknown names in the dict that it gave us, or up to 3.2 in one of its own.
        for name in foreign:
            del given[name]
            launch.get("excess_kwargs", {}).pop(name, None)
    return options


def _with_default_counts(parse: Callable[[Any, Arguments], Any], backend: object, given: Arguments) -> Any:
    """Parse the options. Where this backend does not read a count of None as its default, leave that count out."""
    unset = [name for name in _COUNTS if name in given and given[name] is None]
    if given.get("num_stages") == 0 and _refuses_zero_stages(backend):
        polyfill.note_use()
        return parse(backend, {name: value for name, value in given.items() if name not in (*unset, "num_stages")})
    if not unset:
        return parse(backend, given)
    try:
        options = parse(backend, given)
        if all(getattr(options, name) is not None for name in unset):
            return options
    except TypeError:  # it has computed with the None. Any other cause is raised again below.
        pass
    polyfill.note_use()
    return parse(backend, {name: value for name, value in given.items() if name not in unset})


def _refuses_zero_stages(backend: object) -> bool:
    """Say whether this is an AMD backend that refuses `num_stages=0`, which once turned its pipeliner on."""
    lowering = getattr(getattr(type(backend), "make_ttgir", None), "__code__", None)
    if lowering is None:
        return False
    # Some assert against it. Others give their pipeliner a count of prefetches, which must be below that of stages.
    is_asserted = any("num_stages == 0" in str(constant) for constant in lowering.co_consts)
    return is_asserted or "global_prefetch" in lowering.co_varnames


def _variables_of_launch(keywords: Arguments) -> Arguments | None:
    """Return the local variables of the method of a jitted function that is launching with these keywords."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if frame.f_globals.get("__name__") == "triton.runtime.jit":
            variables = dict(frame.f_locals)
            return variables if variables.get("kwargs") is keywords and "self" in variables else None
    return None


def _interpret(original: Callable[..., object], executor: Any, /, *args: object, **kwargs: object) -> object:
    known = [*executor.arg_names, *sys.modules[_INTERPRETER].RESERVED_KWS]
    foreign = [name for name, value in kwargs.items() if name not in known and _can_drop(name, value)]
    if foreign:
        polyfill.note_use()
    return original(executor, *args, **{name: value for name, value in kwargs.items() if name not in foreign})
