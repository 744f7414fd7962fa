"""Inductor's templates, such as flex_attention's. It generates a choice for each config, and then picks one."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch

from tritoncompat._install.inductor import hooks
from tritoncompat._install.inductor.kernels import InductorKernel
from tritoncompat._triton.protocols import ConfigLike
from tritoncompat._triton.tuner import stock

if TYPE_CHECKING:
    from torch.fx import Node

_GENERATE = "torch._inductor.select_algorithm:TritonTemplate.generate"
_SELECT = "torch._inductor.select_algorithm:AlgorithmSelectorCache.__call__"
HOOKS = (_GENERATE, _SELECT, "torch._inductor.codecache:PyCodeCache.load_by_key_path")

# The tiles that may shrink, and the prefix under which `kernel_options` sets them. In decoding, BLOCK_M has to hold
# all the queries.
_FLEX = {
    "flex_attention": (("BLOCK_M", "BLOCK_N"), "fwd_"),
    "flex_decoding": (("BLOCK_N",), "fwd_"),
    "flex_attention_backward": (("BLOCK_M1", "BLOCK_N1", "BLOCK_M2", "BLOCK_N2"), "bwd_"),
}


@dataclass(frozen=True, eq=False)
class Choice:
    """A template with one config. `caller` is Inductor's object for it. It is of use only while its node is lowered."""

    name: str
    caller: Any
    options: Mapping[str, Any]
    generate: Callable[..., Any]

    @functools.cached_property
    def config(self) -> ConfigLike:
        tiles = {name: size for name, size in self.options.items() if name.startswith("BLOCK_") and type(size) is int}
        return stock.config_of(dict(sorted(tiles.items())), self.options["num_warps"], self.options["num_stages"])

    @property
    def tiles(self) -> Sequence[str]:
        """The tiles on which the result does not depend."""
        return _FLEX[self.name][0] if self.name in _FLEX else ()

    @property
    def kernel_options(self) -> dict[str, int]:
        """What a user passes to flex_attention to get this config. Other templates take none."""
        names = (*self.tiles, "num_warps", "num_stages") if self.name in _FLEX else ()
        return {_FLEX[self.name][1] + name: self.options[name] for name in names}

    @functools.cached_property
    def kernel(self) -> InductorKernel:
        """The kernel that Inductor would time."""
        request = self.caller.bmreq
        module = torch._inductor.codecache.PyCodeCache.load_by_key_path(request.module_cache_key, request.module_path)
        return InductorKernel(getattr(module, request.kernel_name))

    def with_config(self, config: ConfigLike) -> Choice:
        options = {**self.options, **config.kwargs, "num_stages": config.num_stages}
        return Choice(self.name, self.generate(**options), options, self.generate)


@dataclass(frozen=True)
class TemplateChoices:
    """The `choices` of templates for a node. With `has_others`, Inductor also has kernels that are not Triton's."""

    node: Node
    choices: Sequence[Choice]
    has_others: bool


@contextmanager
def choosing(choose: Callable[[TemplateChoices], Choice | None], *, may_time: bool) -> Iterator[None]:
    """Let `choose` pick a choice for each node. With None, Inductor picks, and without `may_time` takes no template."""
    generated: dict[object, Choice] = {}

    def generate(original: Callable[..., Any], template: Any, /, *args: Any, **options: Any) -> Any:
        caller = original(template, *args, **options)
        generated[caller] = Choice(template.name, caller, options, functools.partial(original, template, *args))
        return caller

    def select(
        original: Callable[..., Any], cache: object, name: str, choices: list[Any], *args: Any, **kwargs: Any
    ) -> Any:
        ours = [generated[each] for each in choices if each is not None and each in generated]
        others = [each for each in choices if each not in generated and each is not None]
        node = torch._inductor.virtualized.V.graph.current_node
        if ours and (chosen := choose(TemplateChoices(node, ours, bool(others)))) is not None:
            choices = [chosen.caller]
        elif not may_time:
            choices = others[:1]
        return original(cache, name, choices, *args, **kwargs)

    with ExitStack() as undo:
        hooks.wrap(undo, _GENERATE, generate)
        hooks.wrap(undo, _SELECT, select)
        yield
