"""For a launch that fits with no count of stages: find a constexpr to halve, by measuring."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from tritoncompat._prune.policy import Candidate
from tritoncompat._prune.selector import ConfigSelector
from tritoncompat._triton import kernels
from tritoncompat._triton.launches import LaunchArgs, LaunchSpec, copy_config, with_stages
from tritoncompat._triton.protocols import ConfigLike

Sizes = Mapping[str, int]

_MOST_HALVINGS = 4
_MOST_CHOICES = 3


def advice(launch: LaunchSpec, too_big: Candidate) -> str:
    """Return a sentence with constexprs that make a launch fit, or "" if a few halvings do not.

    Only the user knows which of them the result does not depend on, so several choices are given.
    """
    given = _block_sizes(launch, too_big.config)
    one_stage = with_stages(too_big.config, 1)
    changed: dict[str, int] = {}
    for _ in range(_MOST_HALVINGS):
        choices = [{**changed, name: size // 2} for name, size in {**given, **changed}.items() if size > 1]
        measured = [(sizes, _measure(launch, one_stage, sizes)) for sizes in choices]
        fitting = [sizes for sizes, candidate in measured if candidate.verdict.fits]
        if fitting:
            words = [_in_words(launch, too_big.config, sizes) for sizes in fitting[:_MOST_CHOICES]]
            return f"It fits with {', or with '.join(words)}."
        still_too_big = [(sizes, candidate) for sizes, candidate in measured if candidate.is_too_big]
        if not still_too_big:  # nothing smaller compiles
            break
        changed, _ = min(still_too_big, key=lambda choice: choice[1].excess)
    return ""


def _block_sizes(launch: LaunchSpec, config: ConfigLike) -> dict[str, int]:
    """Return the constexprs that could be the size of a block: a config's own, or else those of the launch."""
    constexprs = kernels.constexpr_names(launch.kernel)

    def powers_of_two(values: Mapping[str, object]) -> dict[str, int]:
        integers = {name: value for name, value in values.items() if type(value) is int and name in constexprs}
        return {name: value for name, value in integers.items() if value > 1 and value.bit_count() == 1}

    sizes = powers_of_two(config.kwargs) or powers_of_two(launch.named_arguments)
    # One that is named as a block is less likely to be a size of the problem, such as a head's, so it comes first.
    return dict(sorted(sizes.items(), key=lambda item: not any(word in item[0].upper() for word in ("BLOCK", "TILE"))))


def _with_sizes(launch: LaunchSpec, config: ConfigLike, sizes: Sizes) -> tuple[ConfigSelector, ConfigLike]:
    """Return a selector and a config that have these sizes, wherever the program has given each."""
    config = copy_config(config)
    config.kwargs.update({name: size for name, size in sizes.items() if name in config.kwargs})
    written = launch.arguments
    args = tuple(sizes.get(name, value) for name, value in zip(launch.kernel.arg_names, written.args, strict=False))
    kwargs = {name: sizes.get(name, value) for name, value in written.kwargs.items()}
    return ConfigSelector(replace(launch, arguments=LaunchArgs(args, kwargs), configs=[config])), config


def _measure(launch: LaunchSpec, config: ConfigLike, sizes: Sizes) -> Candidate:
    selector, config = _with_sizes(launch, config, sizes)
    return selector.assess([config], "resources")[0]


def _in_words(launch: LaunchSpec, config: ConfigLike, sizes: Sizes) -> str:
    """Spell out sizes that fit with one stage. Add the most stages that fit, unless that is the given count."""
    words = [f"{name}={size}" for name, size in sizes.items()]
    given = config.all_kwargs().get("num_stages") or 1
    fitting = (
        stages for stages in range(given, 1, -1) if _measure(launch, with_stages(config, stages), sizes).verdict.fits
    )
    stages = next(fitting, 1)
    if stages != config.all_kwargs().get("num_stages"):
        words.append(f"num_stages={stages}")
    return " and ".join(words)
