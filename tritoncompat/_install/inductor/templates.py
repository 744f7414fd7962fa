"""Inductor's templates, such as flex_attention's. It generates a choice for each config, and then picks one."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import torch

from tritoncompat._base import patching
from tritoncompat._base.inventory import torch_names
from tritoncompat._install.inductor.kernels import InductorKernel
from tritoncompat._triton.protocols import Arguments, ConfigLike
from tritoncompat._triton.tuner import stock

if TYPE_CHECKING:
    from torch._inductor.select_algorithm import ChoiceCaller, TritonTemplate
    from torch.fx import Node


class _Flex(NamedTuple):
    """The tiles of a flex_attention template that may shrink, and the prefix under which `kernel_options` sets them."""

    tiles: tuple[str, ...]
    prefix: str


_FLEX = {
    "flex_attention": _Flex(("BLOCK_M", "BLOCK_N"), "fwd_"),
    "flex_decoding": _Flex(("BLOCK_N",), "fwd_"),  # its BLOCK_M has to hold all the queries
    "flex_attention_backward": _Flex(("BLOCK_M1", "BLOCK_N1", "BLOCK_M2", "BLOCK_N2"), "bwd_"),
}


@dataclass(frozen=True, eq=False)
class Choice:
    """A template with one config. It is of use only while Inductor lowers its node."""

    name: str
    caller: ChoiceCaller
    """Inductor's own object for the choice."""
    options: Arguments
    generate: Callable[..., ChoiceCaller]
    """Makes the `caller` for other options."""

    @functools.cached_property
    def config(self) -> ConfigLike:
        tiles = {name: size for name, size in self.options.items() if name.startswith("BLOCK_") and type(size) is int}
        return stock.config_of(dict(sorted(tiles.items())), self.options["num_warps"], self.options["num_stages"])

    @property
    def tiles(self) -> Sequence[str]:
        """The tiles on which the result does not depend."""
        return _FLEX[self.name].tiles if self.name in _FLEX else ()

    @property
    def kernel_options(self) -> dict[str, int]:
        """What a user passes to flex_attention to get this config. Other templates take none."""
        names = (*self.tiles, "num_warps", "num_stages") if self.name in _FLEX else ()
        return {_FLEX[self.name].prefix + name: self.options[name] for name in names}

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
    """In the block, `choose` picks the choice for each node that has templates.

    Where it returns None, Inductor picks by timing. If it may not time, it gets its first kernel that is no template.
    """
    generated: dict[object, Choice] = {}

    def generate(
        original: Callable[..., ChoiceCaller], template: TritonTemplate, /, *args: object, **options: object
    ) -> ChoiceCaller:
        caller = original(template, *args, **options)
        generated[caller] = Choice(template.name, caller, options, functools.partial(original, template, *args))
        return caller

    def select(
        original: Callable[..., object],
        cache: object,
        name: str,
        choices: list[ChoiceCaller | None],
        *args: object,
        **kwargs: object,
    ) -> object:
        ours = [generated[each] for each in choices if each is not None and each in generated]
        others = [each for each in choices if each not in generated and each is not None]
        node = torch._inductor.virtualized.V.graph.current_node
        if ours and (chosen := choose(TemplateChoices(node, ours, bool(others)))) is not None:
            choices = [chosen.caller]
        elif not may_time:
            choices = others[:1]
        return original(cache, name, choices, *args, **kwargs)

    with ExitStack() as undo:
        patching.wrap_method(undo, *torch_names.GENERATE_CHOICE.locate(), generate)
        patching.wrap_method(undo, *torch_names.SELECT_CHOICE.locate(), select)
        yield
