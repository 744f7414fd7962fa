"""The options of a plain launch, for every backend and release."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple

from tritoncompat._shim.host.configs import check_counts, check_options, takes_dependent_launch
from tritoncompat._shim.probes import answers
from tritoncompat._shim.targets import is_live, may_be_interpreter, resolve
from tritoncompat._shim.tracing import constant
from tritoncompat._triton import driver, install
from tritoncompat._triton.targets import Target, TargetLike


def launch_options(*, target: TargetLike = None, **options: object) -> dict[str, Any]:
    """Return those of `options` that this target accepts: `kernel[grid](x, **launch_options(waves_per_eu=2))`.

    The rules are those of `Config`. `launch_pdl` stays only where the feature `launch.pdl` is native.
    """
    # Dynamo traces this function, so that the values may be symbolic and the caller may change the dict.
    if "num_warps" in options or "num_stages" in options:
        num_warps = options.get("num_warps")
        check_counts(4 if num_warps is None else num_warps, options.get("num_stages"))
    names, stages_for_zero = _accepted(target, tuple(options))
    kept = {}
    for name in names:
        if options[name] is not None:
            kept[name] = options[name]
    if stages_for_zero and kept.get("num_stages") == 0:
        kept["num_stages"] = stages_for_zero
    return kept


_Accepted = tuple[tuple[str, ...], int]
"""The names to keep, and the stage count that 0 stands for."""


class _Remembered(NamedTuple):
    """An answer, and a function that says whether it still holds."""

    accepted: _Accepted
    holds: Callable[[], bool]


_remembered: dict[object, _Remembered] = {}


@constant
def _accepted(target: TargetLike, names: tuple[str, ...]) -> _Accepted:
    try:
        accepted, holds = _remembered[target, names]
    except (KeyError, TypeError):  # not asked yet, or an unhashable spelling of the target
        return _ask(target, names)
    return accepted if holds() and not answers.is_overridden() else _ask(target, names)


def _ask(spelling: TargetLike, names: tuple[str, ...]) -> _Accepted:
    if install.is_absent():
        if spelling is not None:
            Target.parse(spelling)  # a misspelt target is an error on every machine
        return (), 0
    install.load()
    from tritoncompat._triton import backends

    check_options(names)
    holds = _watch(spelling, backends.is_interpreting)
    target = None if backends.is_interpreting() and may_be_interpreter(spelling) else resolve(spelling)
    defaults = backends.accepted_options(target)
    kept = [name for name in names if defaults is None or name in defaults]
    if "launch_pdl" in kept and target is not None and not takes_dependent_launch(target):
        kept.remove("launch_pdl")  # for good, also if unknown: no launch should wait for a probe to time out again
    is_amd = target is not None and target.backend == "hip"
    stages_for_zero = defaults["num_stages"] if is_amd and defaults else 0
    accepted = (tuple(kept), stages_for_zero)
    if not answers.is_overridden():
        with contextlib.suppress(TypeError):  # an unhashable spelling of the target
            _remembered[spelling, names] = _Remembered(accepted, holds)
    return accepted


def _watch(spelling: TargetLike, is_interpreting: Callable[[], bool]) -> Callable[[], bool]:
    """Return a function that says whether `spelling` still means what it means now."""
    if may_be_interpreter(spelling) and is_interpreting():
        return is_interpreting
    if not is_live(spelling):
        return lambda: True
    has_same_gpu = driver.watch()
    return lambda: has_same_gpu() and not is_interpreting()
