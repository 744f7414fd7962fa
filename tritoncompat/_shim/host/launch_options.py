"""The options of a plain launch, for every backend and release."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple

from tritoncompat._shim.host.configs import check_counts, check_options, takes_dependent_launch
from tritoncompat._shim.probes import answers
from tritoncompat._shim.targets import may_be_interpreter, resolve
from tritoncompat._shim.tracing import constant
from tritoncompat._triton import driver, install
from tritoncompat._triton.targets import Target, TargetLike


def launch_options(*, target: TargetLike = None, **options: object) -> dict[str, Any]:
    """Those of `options` that a launch on this target accepts: `kernel[grid](x, **launch_options(waves_per_eu=2))`.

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
    """An answer. One about a live device holds while `driver` runs and, if one is named, `device` is current."""

    accepted: _Accepted
    is_interpreting: Callable[[], bool] | None = None  # None for a named architecture, whose answer always holds
    interpreted: bool = False
    driver: Any = None
    device: int | None = None


_memo: dict[object, _Remembered] = {}


@constant
def _accepted(target: TargetLike, names: tuple[str, ...]) -> _Accepted:
    try:
        accepted, is_interpreting, interpreted, running, device = _memo[target, names]
    except (KeyError, TypeError):  # not asked yet, or an unhashable spelling
        return _ask(target, names)
    is_current = is_interpreting is None or (
        is_interpreting() == interpreted
        and running is driver.running_driver()
        and (device is None or device == running.get_current_device())
    )
    return accepted if is_current and not answers.is_overridden() else _ask(target, names)


def _ask(spelling: TargetLike, names: tuple[str, ...]) -> _Accepted:
    if install.is_absent():
        if spelling is not None:
            Target.parse(spelling)
        return (), 0
    install.load()
    from tritoncompat._triton import backends

    check_options(names)
    target = None if backends.is_interpreting() and may_be_interpreter(spelling) else resolve(spelling)
    defaults = backends.accepted_options(target)
    kept = [name for name in names if defaults is None or name in defaults]
    if "launch_pdl" in kept and target is not None and not takes_dependent_launch(target):
        kept.remove("launch_pdl")  # for good, also if unknown: no launch should wait for a probe to time out again
    is_amd = target is not None and target.backend == "hip"
    accepted = tuple(kept), defaults["num_stages"] if is_amd and defaults else 0
    if not answers.is_overridden() and (remembered := _remembered(accepted, target, backends.is_interpreting)):
        with contextlib.suppress(TypeError):  # an unhashable spelling
            _memo[spelling, names] = remembered
    return accepted


def _remembered(accepted: _Accepted, target: Target | None, is_interpreting: Callable[[], bool]) -> _Remembered | None:
    if target is not None and target.device is None:
        return _Remembered(accepted)
    running, device = driver.running_driver(), None
    if target is not None and running is None and len({each.kind for each in driver.devices()}) > 1:
        return None  # nothing quick tells which of them is current
    if target is not None and running is not None and not driver.is_uniform(running):
        device = running.get_current_device()
    return _Remembered(accepted, is_interpreting, is_interpreting(), running, device)
