"""Under `install`: rescue a graph of `torch.compile` whose template does not fit, and hand Inductor the bundle."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from tritoncompat._base import settings
from tritoncompat._base.messages import Warnings, summary
from tritoncompat._install.inductor import bundle, graphs, hooks, kernels, selection, templates
from tritoncompat._install.inductor.templates import Choice, TemplateChoices
from tritoncompat._shim.targets import limits, resolve

if TYPE_CHECKING:
    from torch.fx import GraphModule

_warnings = Warnings()


def take_over(undo: ExitStack) -> None:
    """Call this once Inductor is imported."""
    if problem := hooks.missing([graphs.COMPILE, *templates.HOOKS, *kernels.HOOKS, *bundle.HOOKS]):
        message = f"torch.compile runs as on stock, with no rescue of its templates and no bundle, since {problem}."
        _warnings.warn(message, once="hooks")
        return
    hooks.wrap(undo, graphs.COMPILE, _compile)
    if settings.bundle() is not None:
        bundle.supply(undo, lambda: resolve(None))


def _compile(original: Callable[..., Any], graph: GraphModule, *args: Any, **kwargs: Any) -> Any:
    """Compile as on stock. Only if that overflows, compile again and measure each template."""
    if not graphs.may_lack_a_choice(graph):
        return original(graph, *args, **kwargs)
    spare = graphs.copy_of(graph)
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
    def __init__(self) -> None:
        self.messages: list[str] = []

    def choose(self, offer: TemplateChoices) -> Choice | None:
        if offer.has_others:
            return None
        given = selection.assess_choices(offer.choices, "resources", limits())
        if any(each.may_launch for each in given) or (reduced := selection.reduce(offer.choices, given)) is None:
            return None
        place, target = graphs.place_of([offer.node]), reduced.given.request and reduced.given.request.target
        self.messages.append(
            f"Inductor's {reduced.choice.name}{place and f' at {place}'} {reduced.given.verdict.reason} on {target}. "
            f"It runs with {reduced.options}."
            + " Pass those to flex_attention, and its graph is compiled only once."
            * bool(reduced.choice.kernel_options)
        )
        return reduced.choice
