"""Make configs fit by giving them fewer stages. Tile sizes are never changed, since the result may depend on them."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tritoncompat._compile import jobs
from tritoncompat._model.compiles import FRONT_END, THREADS
from tritoncompat._model.configs import copy_of, is_same, label, with_stages
from tritoncompat._model.protocols import ConfigLike
from tritoncompat._model.results import table
from tritoncompat._select.candidates import Candidate, Judge
from tritoncompat._triton import errors

Assess = Callable[[Sequence[ConfigLike]], list[Candidate]]


def lowered(trials: Sequence[Candidate], judge: Judge, assess: Assess, argument: str | None) -> list[Candidate]:
    """For each trial, that of its config with the most stages that may launch, or else the last one tried.

    `argument` names a kernel argument that holds a stage count. It is lowered first, and then `num_stages`.
    """
    final = list(trials)
    while True:
        fewer = {index: _one_stage_fewer(trial, judge, argument) for index, trial in enumerate(final)}
        retry = {index: config for index, config in fewer.items() if config is not None}
        if not retry:
            return final
        for index, trial in zip(retry, assess(list(retry.values())), strict=True):
            final[index] = trial


def distinct(trials: Sequence[Candidate], beside: Sequence[Candidate] = ()) -> list[Candidate]:
    """Lowering may lead several configs to the same one."""
    kept: list[Candidate] = []
    for trial in trials:
        if not any(is_same(trial.config, other.config) for other in (*beside, *kept)):
            kept.append(trial)
    return kept


def _one_stage_fewer(trial: Candidate, judge: Judge, argument: str | None) -> ConfigLike | None:
    # The pipeliner also causes some failures of later passes.
    failed_late = trial.build.status == "failed" and trial.build.stage not in (FRONT_END, "hash", jobs.TIMED_OUT)
    if not (failed_late or (trial.is_too_big and trial.verdict.resource != THREADS.name)):
        return None
    config = trial.config
    if argument is not None and argument != "num_stages":
        count = config.kwargs.get(argument)
        if isinstance(count, int) and count > 1:
            changed = copy_of(config)
            changed.kwargs[argument] = count - 1
            return changed
    stages = config.all_kwargs().get("num_stages")
    if stages in (None, 1) or "num_stages" in judge.call.kwargs:
        return None
    return with_stages(config, stages - 1 if stages else 1)  # AMD pipelines with 0 stages up to 3.1, and not with 1


def failure(first: Sequence[Candidate], final: Sequence[Candidate], judge: Judge, argument: str | None) -> Exception:
    """The error for configs of which none launches, before or after `lowered`."""
    pairs = [(before, after) for before, after in zip(first, final, strict=True) if before.is_too_big]
    if not pairs:
        return next(trial.build.error for trial in first if trial.build.error is not None)
    tried = [before for before, _ in pairs] + [after for before, after in pairs if after is not before]
    too_big = [trial.verdict for trial in tried if trial.is_too_big]
    if any(after.verdict.need != before.verdict.need for before, after in pairs):
        advice = ", even with fewer stages. Add one with smaller blocks or fewer warps."
    else:
        advice = f". {_why_not_lowered(pairs, judge, argument)}Add one with smaller blocks or fewer warps."
    lines = [f"out of resource: no config of {judge.name} fits {judge.target}{advice}", table(too_big)]
    lines += [
        f"{label(trial.config)} does not compile: {jobs.one_line(trial.build.error)}"
        for trial in distinct([*first, *final])
        if trial.build.error is not None
    ]
    return errors.NothingFitsError("\n".join(lines), too_big)


def _why_not_lowered(pairs: Sequence[tuple[Candidate, Candidate]], judge: Judge, argument: str | None) -> str:
    given = judge.call.named(judge.compiler.binder.parameters)
    for name in (argument, "num_stages"):
        if name in given:
            return f"Stages were not lowered, because the launch sets {name}: move it into the configs. "
    if all(after is before for before, after in pairs):
        return ""
    if any(_stages_of(before) == _stages_of(after) for before, after in pairs) and argument is None:
        return "Stages were not lowered, because a heuristic sets num_stages: move it into the configs. "
    hint = "" if argument else ' If an argument holds the count for tl.range, name it with stages="NAME".'
    return f"Lowering {argument or 'num_stages'} made no difference.{hint} "


def _stages_of(trial: Candidate) -> object:
    return trial.launch and trial.launch.options.get("num_stages")
