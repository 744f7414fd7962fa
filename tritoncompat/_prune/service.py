"""The compile service, through which every compile of this library goes.

A family is a set of configs that differ only in their stages. Where stages make no difference, its members arrive at
the same code. Only the first is then compiled to a binary, and the others are its duplicates.
"""

from __future__ import annotations

import math
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from tritoncompat import _ranks
from tritoncompat._base import settings
from tritoncompat._base.messages import Warnings
from tritoncompat._prune import scheduler
from tritoncompat._prune.scheduler import Cores, Scheduler, Task
from tritoncompat._prune.tasks import CompileJob, CompileTask, Figures, LauncherTask
from tritoncompat._triton import backends, cache
from tritoncompat._triton.compile import disk_cache
from tritoncompat._triton.results import CompileResult
from tritoncompat._triton.targets import exceeded


class CompileService:
    """Compiles batches of jobs in workers, doing only what no cache has and no other thread or process is doing.

    A worker is a fork that sees the jobs as they are in memory. That is why jobs arrive as a batch, and not one by one.
    In a process that is `in_background`, they yield the cores to those that a program is waiting for.
    """

    def __init__(self) -> None:
        self.in_background = False
        self._warnings = Warnings()

    def compile(
        self, jobs: Sequence[CompileJob], *, workers: int | None = None, until: float = math.inf
    ) -> list[CompileResult]:
        """Return each job's result. Once the monotonic clock has passed `until` and one fits, the rest are "late"."""
        figures = {target: Figures(target) for target in {job.request.target for job in jobs}}
        tasks = [CompileTask(job, figures[job.request.target]) for job in jobs]
        missing = [task for task in tasks if not task.is_in_cache()]
        if missing:
            _name_families(tasks)
            trusted = [each for each in figures.values() if each.trusts_shortcut]
            self._run([task for task in missing if not task.is_done_elsewhere()], tasks, workers, until)
            if any(each.is_shortcut_refuted() for each in trusted):  # what it dropped may fit after all
                return self.compile(jobs, workers=workers, until=until)
        results = [self._result(task, tasks, workers) for task in tasks]
        for reason in {result.fallback for result in results} - {""}:
            self._warnings.warn(
                f"This Triton differs from the ones that tritoncompat knows: {reason}. So kernels are compiled in full "
                "through its public calls, which is slower and gives the same results. Please report this, with the "
                "output of `tritoncompat report`.",
                once="fallback",
                is_advice=True,
            )
        return results

    def _run(self, todo: list[CompileTask], batch: Sequence[CompileTask], workers: int | None, until: float) -> None:
        """Do those tasks of a batch whose result is not known yet."""
        if not todo:
            return
        for target in {task.job.request.target for task in todo}:
            backends.warm_up(target)
        todo.sort(key=lambda task: _priority(task.job, is_hurried=until < math.inf))

        def is_enough() -> bool:
            return time.monotonic() > until and any(map(_is_ready, batch))

        def run_here() -> str:
            cores = Cores(settings.workers(workers), in_background=self.in_background)
            launchers = _launchers(todo) if cores.limit > 1 or self.in_background else []
            for task in todo:
                task.prepare()
            Scheduler([*launchers, *todo], cores).run(is_enough)
            return "done"

        job = None if _ranks.membership is None else _ranks.job()
        if job is not None and todo[0].key and disk_cache.is_remote(todo[0].key):
            # Claims reach only those who share a folder. So one rank fills the remote cache while the others wait.
            seconds = min(scheduler.claim_patience(), until - time.monotonic())
            job.once(cache.key("compile", sorted(task.key for task in batch)), run_here, seconds)
            todo = [task for task in todo if task.result is None and not task.is_done_elsewhere()]
        if todo:
            run_here()

    def _result(self, task: CompileTask, batch: Sequence[CompileTask], workers: int | None) -> CompileResult:
        """Return a task's final result. A duplicate whose original is not in this batch is compiled after all."""
        result = task.result or CompileResult("late")
        if result.status == "duplicate":
            family = [other for other in batch if other.family == task.family]
            result = _of_original(result, family)
            if result.status == "duplicate" and not any(_is_original(other, result) for other in family):
                (result,) = self.compile([replace(task.job, family=None)], workers=workers)
                task.result = result
        return replace(result, key=task.key, met_io_error=result.met_io_error or task.io_errors > 0)


service = CompileService()


def _name_families(tasks: Sequence[CompileTask]) -> None:
    """Name each family after its members' keys, which are the same in every process."""
    families: defaultdict[object, list[CompileTask]] = defaultdict(list)
    for task in tasks:
        if task.job.family is not None and task.key:
            families[task.job.family].append(task)
    for members in families.values():
        if len(members) == 1:
            continue
        name = cache.key(sorted(task.key for task in members))
        for task in members:
            task.family = name
            if task.result is not None:  # a member that is in the cache takes its code before the others can
                scheduler.is_first_with(name, task.key, task.result.code)


def _is_original(task: CompileTask, duplicate: CompileResult) -> bool:
    return task.result is not None and task.result.status != "duplicate" and task.result.code == duplicate.code


def _of_original(duplicate: CompileResult, family: Sequence[CompileTask]) -> CompileResult:
    """Give a duplicate the figures of the job that was compiled in its place, or let it share that one's fate."""
    # One that crashed, or was given up, has not named its code.
    nameless = [task for task in family if task.result is None or not task.result.code]
    originals = [task for task in family if _is_original(task, duplicate)] or nameless
    if not originals:
        return duplicate
    result = originals[0].result or CompileResult("late")
    return replace(result, status="duplicate") if result.status == "compiled" else result


def _launchers(tasks: Sequence[CompileTask]) -> list[Task]:
    """Return a task for each distinct C launcher that the kernels will need."""
    requests = [task.job.request for task in tasks if task.key and backends.needs_launchers(task.job.request.target)]
    by_signature = {repr(request.source.signature): request for request in requests}
    return [LauncherTask(request) for request in by_signature.values()]


def _is_ready(task: CompileTask) -> bool:
    result = task.result
    return result is not None and result.status == "compiled" and not exceeded(result.resources, task.job.limits)


def _priority(job: CompileJob, *, is_hurried: bool) -> float:
    """Return a key by which jobs start. The slow go first, unless a budget may have them given up.

    A compile takes longer the more of a tile each warp has, and a tile is about the product of the constexprs.
    """
    request = job.request
    warps: int = request.options["num_warps"]
    if is_hurried:
        return -warps
    constants = () if request.source is None else request.source.constants.values()
    return math.log(warps or 1) - sum(math.log(value) for value in constants if type(value) is int and value > 1)
