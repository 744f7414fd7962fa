"""Give a plain launch that overflows the most stages that fit."""

from __future__ import annotations

from tritoncompat._autotune.options import Options
from tritoncompat._model.launches import LaunchArgs
from tritoncompat._model.protocols import Arguments, ConfigLike, Kernel
from tritoncompat._select import policy as lowering
from tritoncompat._select.selector import ConfigSelector, Warnings
from tritoncompat._triton.tuner import stock


def as_config(call: LaunchArgs) -> tuple[LaunchArgs, ConfigLike]:
    """A plain launch, as one config that holds its stages and a call that holds the rest."""
    kwargs = dict(call.kwargs)
    fields = {"num_stages": kwargs.pop("num_stages", None), "num_warps": None, "num_ctas": None}
    return LaunchArgs(call.args, kwargs), stock.make_bare_config(fields)


class Rescuer:
    def __init__(self) -> None:
        self._notices = Warnings()

    def lowered(self, kernel: Kernel, call: LaunchArgs) -> Arguments | None:
        """The keywords with which the launch fits, or None."""
        rest, config = as_config(call)
        sieve = ConfigSelector(kernel, rest, Options(), self._notices)
        judge = sieve.judge
        if judge is None:
            return None
        (first,) = judge.build([sieve.adapt.with_default_stages(config)])
        if not first.is_too_big:
            return None
        (final,) = lowering.lowered([first], judge, judge.build, None)
        if not final.may_launch:
            return None
        self._notices.warn(
            f"{sieve.name} {first.verdict.reason} on {sieve.target}. It runs with num_stages={final.config.num_stages} "
            f"in place of {first.config.num_stages}.",
            once=sieve.name,
        )
        return rest.adding(final.config.all_kwargs()).kwargs
