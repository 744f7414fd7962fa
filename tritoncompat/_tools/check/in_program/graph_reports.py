"""Work out whether each kernel that Inductor generates for a graph would compile and load."""

from __future__ import annotations

import functools
import traceback
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING

import torch

from tritoncompat._base import patching
from tritoncompat._base.inventory import torch_names
from tritoncompat._base.messages import summary
from tritoncompat._install.inductor import graphs, selection
from tritoncompat._install.inductor.kernels import InductorKernel, Load
from tritoncompat._install.inductor.selection import KernelConfig, Reduced
from tritoncompat._install.inductor.templates import Choice, TemplateChoices
from tritoncompat._prune.policy import Candidate
from tritoncompat._shim.targets import limits
from tritoncompat._tools.cases import capture
from tritoncompat._tools.cases.cases import Case
from tritoncompat._tools.check import records
from tritoncompat._tools.check.fake_gpu import dynamo, tensors
from tritoncompat._tools.check.fake_gpu import inductor as simulated
from tritoncompat._tools.check.fake_gpu.eager import Eager
from tritoncompat._tools.check.in_program import launch_reports, stops, under_run
from tritoncompat._tools.check.in_program.graph_bundles import GraphBundler, registers_of
from tritoncompat._tools.check.in_program.launch_reports import LaunchReport
from tritoncompat._tools.check.records import Launched
from tritoncompat._tools.check.result import InductorKind
from tritoncompat._tools.check.settings import DryRunSettings
from tritoncompat._triton import kernels, knobs
from tritoncompat._triton.compile.binding import CompileRequest
from tritoncompat._triton.protocols import ConfigLike
from tritoncompat._triton.results import Goal
from tritoncompat.errors import UnsupportedError

if TYPE_CHECKING:
    from torch.fx import GraphModule, Node

_callers: dict[object, str] = {}  # of each graph's forward, whose backward is compiled elsewhere


def watch(settings: DryRunSettings) -> None:
    """From now on, report on each graph in place of compiling it. Inductor must have been imported."""
    simulated.prepare()
    bundler = None if settings.cache is None else GraphBundler(settings)

    def compile_graph(
        original: Callable[..., object], graph: GraphModule, inputs: Sequence[object], **options: object
    ) -> Eager:
        caller = _caller_of(options.get("graph_id"), is_backward=bool(options.get("is_backward")))
        options["cudagraphs"] = torch._inductor.utils.BoxedBool(False)
        with tensors.outside_modes():
            if caller:
                _GraphReport(settings, bundler, caller, functools.partial(original, **options)).write(graph, inputs)
            return Eager(graph)

    patching.wrap(patching.FOR_GOOD, *torch_names.COMPILE_GRAPH.locate(), compile_graph)


def _caller_of(graph_id: object, *, is_backward: bool) -> str:
    """Return the user's line that a graph comes from, or "" for one that has no tensor on the GPU."""
    if not is_backward or graph_id not in _callers:
        _callers[graph_id] = "" if dynamo.is_compiling_for_host() else stops.caller() or "?:0"
    return _callers[graph_id]


class _GraphReport:
    """Writes a record for each kernel of a graph, and for each template that is timed or has no config that fits."""

    def __init__(
        self, settings: DryRunSettings, bundler: GraphBundler | None, caller: str, compile: Callable[..., object]
    ) -> None:
        self._settings = settings
        self._bundler = bundler
        self._caller = caller
        self._compile = compile
        self._limits = replace(limits(settings.target), shared_memory=settings.shared_memory)
        self._requests: list[CompileRequest] = []
        self._templates: dict[str, str] = {}  # the name of each node's template, by the name of the node
        self._failed: set[str] = set()  # the nodes for which no template loads
        self._found: list[tuple[Launched, Exception | None]] = []  # each record, and the error that a GPU would give

    def write(self, graph: GraphModule, inputs: Sequence[object]) -> None:
        """Write the graph's records. In a rerun, raise what its compile would on the GPU."""
        try:
            with knobs.cache_in(self._settings.cache) if self._settings.cache else ExitStack():
                self._examine(graph, inputs)
        except Exception as error:
            traceback.print_exc()
            stops.note_unseen("region", summary(getattr(error, "inner_exception", error)), self._caller)
        for record, failure in self._found:
            raises = self._settings.raises(record.kernel_place, record.launch_place)
            records.write(self._settings.records, replace(record, caught=raises and failure is not None))
            if raises and failure is not None:
                raise stops.raised_for(torch._inductor.exc.InductorError(failure, None), record)

    def _examine(self, graph: GraphModule, inputs: Sequence[object]) -> None:
        generated = simulated.generate(self._compile, graph, inputs, self._choose)
        # One batch keeps all cores busy. Each kernel then finds its results in the service's cache.
        self._assess([(each.kernel, config) for each in generated.kernels for config in each.kernel.configs])
        for each in generated.kernels:
            self._report_kernel(each)
        self._report_wrapper(generated)
        if self._bundler and self._failed:  # `run` first compiles the graph as it is
            as_given = simulated.generate(self._compile, graph, inputs, _first_template)
            self._assess([(each.kernel, config) for each in as_given.kernels for config in each.kernel.configs])
        if self._bundler:
            self._bundler.add_for_workers(self._requests)

    def _assess(self, pairs: Sequence[KernelConfig]) -> list[Candidate]:
        candidates = selection.assess(pairs, "cache" if self._bundler else "assembly", self._limits)
        self._requests += [each.request for each in candidates if each.request]
        return candidates

    def _choose(self, offered: TemplateChoices) -> Choice | None:
        """Report on a node's templates, and pick one. Nothing can be timed, so ATen wins, or the first that loads."""
        is_timed = len(offered.choices) > 1 or offered.has_others
        goal: Goal = "cache" if self._bundler and is_timed else "resources"
        given = selection.assess_choices(offered.choices, goal, self._limits)
        self._requests += [each.request for each in given if each.request and goal == "cache"]
        name = self._templates[offered.node.name] = offered.choices[0].name
        blank = self._blank(name, [offered.node], len(given), "template")
        report = launch_reports.as_given(given)
        loading = [choice for choice, each in zip(offered.choices, given, strict=True) if each.may_launch]
        if not loading and not offered.has_others:  # this torch may still try one again, with fewer stages
            assess = functools.partial(selection.assess, goal=goal, limits=self._limits)
            last = {each: self._load(each.kernel, assess).candidate for each in offered.choices}
            loading = [choice for choice, each in last.items() if each.may_launch]
            if not loading:
                self._failed.add(offered.node.name)
                report = launch_reports.as_given([selection.with_tiles(*pair) for pair in last.items()])
                return (
                    self._report_failure(blank, report, selection.reduce(offered.choices, given)) or offered.choices[0]
                )
        if is_timed:
            self._found.append((replace(report.as_record(blank, None), status="ok", cure="", error=None), None))
        return None if offered.has_others else loading[0]

    def _report_failure(self, blank: Launched, report: LaunchReport, reduced: Reduced | None) -> Choice | None:
        """Report a node with no template that loads. Return the choice that `run` would take, to go on with."""
        stages = None if reduced is None else reduced.choice.config.num_stages
        if reduced is not None and self._settings.as_run:
            report = LaunchReport("ok", reduced.candidate, 0, runs_with=reduced.options)
        elif reduced is not None:
            report = replace(report, under_run="`tritoncompat run` does that for you.")
        record = replace(report.as_record(blank, blank.called_from if report.error else None), stages=stages)
        if report.status == "too big":
            record = replace(record, cure=f"It fits with {reduced.options}." if reduced else "No smaller config fits.")
        self._add(record, report)
        return None if reduced is None else reduced.choice

    def _report_kernel(self, generated: simulated.Generated) -> None:
        kernel = generated.kernel
        nodes = generated.nodes
        count = len(kernel.configs)
        report = self._load(kernel, self._assess)
        if self._bundler:
            self._bundler.add(report.candidate, is_users=generated.function is not None)
        is_template = "_tem_" in kernel.name  # Inductor's word for it, beside "_poi_" and "_red_"
        template = next((node for node in nodes if is_template and node.name in self._templates), None)
        if template is not None and template.name in self._failed:
            return
        if template is not None:
            blank = self._blank(self._templates[template.name], [template], count, "template")
        elif generated.function is not None:
            file, line = kernels.place_of(generated.function)
            blank = replace(self._blank(kernel.name, nodes, count, "user"), file=file, line=line)
        else:
            blank = self._blank(kernel.name, nodes, count, "generated")
        record = report.as_record(blank, blank.called_from if report.error else None)
        cure = record.cure if blank.inductor == "user" else ""  # nobody sets the stages of a generated kernel
        # Triton's error names its own type, and the user has written torch's.
        if "fp8" in (record.error or "") and (types := graphs.float8_types(nodes)):
            cure = f"The region uses {' and '.join(types)} there. Take a type that this GPU has."
        self._add(replace(record, cure=cure), report)

    def _report_wrapper(self, generated: simulated.GeneratedGraph) -> None:
        try:
            with torch.no_grad(), torch._C._DisableAutocast():
                error = generated.run_wrapper()
        except UnsupportedError as reason:
            stops.note_unseen("wrapper", str(reason), self._caller)
            return
        if error is not None:
            blank = self._blank("Inductor's wrapper", [], 1, "generated")
            cure = ""
            if (error.name or "").startswith("_Runner__"):
                cure = "Python renames what starts with two underscores in a class, so rename the kernel."
            record = replace(blank, status="error", error=summary(error), error_at=blank.called_from, cure=cure)
            self._found.append((record, error))

    def _add(self, record: Launched, report: LaunchReport) -> None:
        if report.status == "error" and record.inductor == "user" and not self._settings.as_run:
            record = replace(record, under_run=under_run.of_compile(report.candidate, None))
        self._found.append((record, report.raised))
        if (request := report.candidate.request) is not None:
            case = Case(record.name, record.file, record.line, record.arguments, str(self._settings.target))
            capture.leave_request(case, request, report.candidate.config)

    def _load(
        self, kernel: InductorKernel, assess: Callable[[Sequence[KernelConfig]], list[Candidate]]
    ) -> LaunchReport:
        """Let this torch decide what becomes of a kernel, from what the compile service says of each config."""
        given = assess([(kernel, config) for config in kernel.configs])
        seen = {id(each.config): each for each in given}

        def load(config: ConfigLike) -> Load:
            if id(config) not in seen:
                (seen[id(config)],) = assess([(kernel, config)])
            candidate = seen[id(config)]
            if candidate.is_too_big:
                return Load(load_error=LaunchReport("too big", candidate, 0).raised)
            # By its registers, Inductor adds a config to a reduction.
            count = registers_of(candidate) if self._bundler else candidate.result.registers
            return Load(candidate.result.error, registers=count)

        report = launch_reports.as_given(given)
        try:
            first = seen[id(kernel.loaded(load)[0])]
        except Exception as error:
            if failed := [each for each in seen.values() if each.result.error is error]:
                return LaunchReport("error", failed[0], report.fit)
            if report.status == "ok":
                raise  # no verdict of torch's, but a fault in following it
            return launch_reports.as_given(list(seen.values()))
        if report.status == "ok":
            return report
        stages = first.config.num_stages  # this torch has tried again with fewer
        return LaunchReport("ok", first, 0, stages, runs_with=f"num_stages={stages}")

    def _blank(self, name: str, nodes: Sequence[Node], count: int, kind: InductorKind) -> Launched:
        """Return the record of a kernel with `count` configs that has no verdict yet."""
        place = graphs.place_of(nodes) or self._caller
        file, _, line = place.rpartition(":")
        arguments = graphs.describe_inputs(nodes)
        return Launched(name, file, int(line), place, "unknown", count, 0, arguments=arguments, inductor=kind)


def _first_template(offered: TemplateChoices) -> Choice | None:
    return None if offered.has_others else offered.choices[0]
