"""Drop exactly the configs that do not fit, by asking the compiler what each one takes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from tritoncompat._capture.configs import Adapter, check_names
from tritoncompat._model.launches import LaunchArgs
from tritoncompat._model.protocols import ConfigLike, Kernel
from tritoncompat._model.results import PruneResult
from tritoncompat._model.targets import TargetLike
from tritoncompat._select.offline import compiler_for
from tritoncompat._torch.tracing import constant
from tritoncompat.errors import UnsupportedError, warn

if TYPE_CHECKING:
    from tritoncompat._select.candidates import Candidate, Judge


@constant
def prune(
    kernel: Kernel,
    configs: Iterable[ConfigLike],
    args: Sequence[object],
    kwargs: Mapping[str, object] | None = None,
    *,
    target: TargetLike = None,
    workers: int | None = None,
) -> PruneResult:
    """Sort configs into those whose resources fit for `kernel[grid](*args, **kwargs)`, and those that do not."""
    judge, trials = _measured(kernel, configs, LaunchArgs.checked(args, kwargs), target, workers)
    return PruneResult(judge.target, [trial.verdict for trial in trials])


@constant
def fit(
    kernel: Kernel,
    config: ConfigLike,
    args: Sequence[object],
    kwargs: Mapping[str, object] | None = None,
    *,
    target: TargetLike = None,
    stages: str | None = None,
) -> ConfigLike:
    """`config` with the most stages, up to its own, that fit. Raises `NothingFitsError` if not even one does.

    `stages` names a kernel argument that holds the stage count, as in `tl.range(..., num_stages=S)`.
    """
    if stages is not None and hasattr(kernel, "arg_names"):
        check_names("stages", [stages], kernel.arg_names)
    judge, first = _measured(kernel, [config], LaunchArgs.checked(args, kwargs), target, 1)
    from tritoncompat._select import policy as lowering

    final = lowering.lowered(first, judge, judge.measure, stages)
    if not final[0].may_launch:
        raise lowering.failure(first, final, judge, stages)
    return final[0].config


def _measured(
    kernel: Kernel, configs: Iterable[ConfigLike], call: LaunchArgs, target: TargetLike, workers: int | None
) -> tuple[Judge, list[Candidate]]:
    compiler = compiler_for(kernel, target, workers)
    from tritoncompat._select.candidates import Judge

    judge = Judge(compiler, call)
    adapt = Adapter(compiler.binder.parameters, compiler.target, sets_stages="num_stages" not in call.kwargs)
    trials = judge.measure([adapt(config) for config in configs])
    errors = [trial.build.error for trial in trials if trial.build.error is not None]
    if errors and len(errors) == len(trials):
        # An error that every config meets lies in the kernel or the arguments, so it is raised as Triton wrote it.
        if not any(isinstance(error, UnsupportedError) for error in errors):
            raise errors[0]
        message = f"No config of {judge.name} could be measured for {judge.target}, so none is dropped: {errors[0]}"
        warn(message)
    return judge, trials
