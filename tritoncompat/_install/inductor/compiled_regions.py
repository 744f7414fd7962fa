"""Under `install`: rescue a graph of `torch.compile` whose template does not fit, and hand Inductor the bundle."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING

from tritoncompat._base import patching, settings
from tritoncompat._base.inventory import torch_names
from tritoncompat._base.messages import Warnings, summary
from tritoncompat._install.inductor import bundle, graphs, selection, templates
from tritoncompat._install.inductor.templates import Choice, TemplateChoices
from tritoncompat._shim.targets import limits

if TYPE_CHECKING:
    from torch.fx import GraphModule

_warnings = Warnings()


def take_over(undo: ExitStack) -> None:
    """Patch Inductor, which must have been imported. What this torch lacks a name for is left alone, with a warning."""
    if notice := torch_names.TEMPLATE_RESCUE.notice():
        _warnings.warn(notice, once=notice)
    else:
        patching.wrap(undo, *torch_names.COMPILE_GRAPH.locate(), _compile)
    if settings.bundle() is None:
        return
    if notice := torch_names.INDUCTOR_BUNDLE.notice():
        _warnings.warn(notice, once=notice)
    else:
        bundle.supply(undo)


def _compile(original: Callable[..., object], graph: GraphModule, *args: object, **kwargs: object) -> object:
    """Compile as on stock. Only if that overflows, compile again and measure each template."""
    if not graphs.may_lack_a_choice(graph):
        return original(graph, *args, **kwargs)
    spare = graphs.copy_of(graph)  # Inductor's passes change the graph that they get
    try:
        return original(graph, *args, **kwargs)
    except Exception as error:
        if not graphs.may_be_overflow(error):
            raise
        rescue = _Rescue()
        try:
            # A later run without us must not find this graph under stock's key.
            with graphs.uncached(), templates.choosing(rescue.choose, may_time=True):
                compiled = original(spare, *args, **kwargs)
        except Exception as second:
            if not graphs.may_be_overflow(second):
                _warnings.warn(f"A graph that ran out of shared memory could not be rescued: {summary(second)}")
            raise error from error.__cause__
    for message in rescue.messages:
        _warnings.warn(message, once=message)
    return compiled


class _Rescue:
    """Picks a smaller choice for each node that has none that fits, and keeps the warnings until the graph compiles."""

    def __init__(self) -> None:
        self.messages: list[str] = []

    def choose(self, offered: TemplateChoices) -> Choice | None:
        if offered.has_others:
            return None
        given = selection.assess_choices(offered.choices, "resources", limits())
        if any(candidate.may_launch for candidate in given):
            return None
        reduced = selection.reduce(offered.choices, given)
        if reduced is None:
            return None
        self.messages.append(_warning(reduced, graphs.place_of([offered.node])))
        return reduced.choice


def _warning(reduced: selection.Reduced, place: str) -> str:
    template = f"{reduced.choice.name} at {place}" if place else reduced.choice.name
    target = reduced.given.request and reduced.given.request.target
    message = f"Inductor's {template} {reduced.given.verdict.reason} on {target}. It runs with {reduced.options}."
    if reduced.choice.kernel_options:
        message += " Pass those to flex_attention, and its graph is compiled only once."
    return message
