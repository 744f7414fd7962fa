"""In a dry run: write the trace of a launch, with the answers of the probes that its kernel needs."""

from __future__ import annotations

import contextlib
import os
import signal
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from tritoncompat._base import files
from tritoncompat._base.messages import summary
from tritoncompat._base.processes import forked
from tritoncompat._tools.cases import meanings, standalone, traces
from tritoncompat._tools.cases.expression_recorder import ExpressionRecorder
from tritoncompat._tools.cases.traces import Trace
from tritoncompat._triton import cache
from tritoncompat._triton.compile import pipeline
from tritoncompat._triton.compile.binding import Binder, CompileRequest
from tritoncompat._triton.launches import LaunchArgs, TensorSpec
from tritoncompat._triton.targets import Target

_SECONDS = 300


def leave_trace(stem: str, make_request: Callable[[], CompileRequest]) -> None:
    """Run the front end on a launch, and write its trace beside its case.

    That happens in a fork, since the front end may abort, and since it must be patched.
    """
    Trace(problem="the process that noted its types has ended early").write(stem)  # the fork replaces this
    with forked.signals_deferred():
        try:
            pid = forked.quiet_fork()
        except OSError as error:
            Trace(problem=f"no process could be started to note its types ({error.strerror})").write(stem)
            return
        if pid == 0:
            try:
                _work_in_fork(stem, make_request)
            finally:
                os._exit(0)
    with contextlib.suppress(ChildProcessError):  # the program reaps every child itself
        os.waitpid(pid, 0)


def _work_in_fork(stem: str, make_request: Callable[[], CompileRequest]) -> None:
    nowhere = os.open(os.devnull, os.O_WRONLY)
    forked.leave_program(nowhere, nowhere)  # the compile that gave the verdict has printed any warning already
    forked.become_worker()
    signal.alarm(_SECONDS)
    try:
        trace = trace_of(make_request(), os.path.dirname(stem))
    except Exception as error:
        trace = Trace(problem=summary(error))
    if trace is None:
        os.unlink(traces.path_of(stem))
    else:
        trace.write(stem)


def trace_of(request: CompileRequest, folder: str) -> Trace | None:
    """Return the trace of a compile, or None if the front end refuses the kernel. Probes keep files in `folder`."""
    recorder = ExpressionRecorder(request.function)
    with contextlib.ExitStack() as undo:
        recorder.watch(undo)
        result = pipeline.run(request, pipeline.Plan("ir"))
    trace = recorder.trace
    if trace is None:
        # Only a compile without the recorder can tell a fault of the kernel's from one of ours.
        if pipeline.run(request, pipeline.Plan("ir")).error is not None:
            return None
        return Trace(problem=summary(result.error) if result.error else "its front end was not seen to run")
    used = [probe for probe in meanings.PROBES if any(map(probe.applies_to, trace.expressions.values()))]
    return replace(trace, meanings={probe.subject: _answer(probe, request, folder) for probe in used})


def _answer(probe: meanings.Probe, request: CompileRequest, folder: str) -> str:
    """Return a probe's answer for a launch's GPU. The other launches of the program find it in a file."""
    if probe.reads == "options":
        return probe.answer(repr(request.options))
    path = Path(folder, f"{cache.key(probe.subject, str(request.target))}.answer")
    if not path.exists():
        files.replace(str(path), _compile(probe, request.target, folder), is_durable=False)
    return path.read_text(encoding="utf-8")


def _compile(probe: meanings.Probe, target: Target, folder: str) -> str:
    """Compile a probe, and return its answer. Return "" if it has none on this release or for this GPU."""
    if probe.reads == "ptx" and target.backend != "cuda":
        return ""
    kernel = standalone.load_kernel(meanings.KERNEL.format(statement=probe.statement), "probe", folder)
    tensors = (TensorSpec((256,), probe.input_type), TensorSpec((256,), "fp32"))
    request = Binder(kernel, target).bind(LaunchArgs(tensors, {}))
    result = pipeline.run(request, pipeline.Plan("assembly" if probe.reads == "ptx" else "ir"))
    return probe.answer(result.asm[probe.reads]) if probe.reads in result.asm else ""
