"""Autotune configs that suit every backend and release."""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, cast

from tritoncompat._base.messages import did_you_mean, warn
from tritoncompat._shim import placeholders
from tritoncompat._shim.probes import answers
from tritoncompat._shim.probes.session import Session
from tritoncompat._shim.tracing import constant, traced_as
from tritoncompat._triton import install
from tritoncompat._triton.launches import with_stages
from tritoncompat._triton.protocols import Arguments, ConfigLike
from tritoncompat._triton.results import Status
from tritoncompat._triton.targets import Target
from tritoncompat.errors import ConfigError

# Spellings only, to tell another release's option from a typo. Which of them a target takes is asked of its backend.
_OPTIONS_OF_ANY_RELEASE = frozenset(
    """
    allow_flush_denorm clc cluster_dims ctas_per_cga disable_lsr early_tma_store_lowering enable_persistent
    enable_reflect_ftz enable_warp_specialization fpsan_homomorphic_casts generate_subtiled_region grf_mode
    instruction_sched_variant instrumentation_mode ir_override kpack launch_cluster launch_cooperative_grid launch_pdl
    llvm_fn_attrs matrix_instr_nonkdim maxRegAutoWS max_occupancy maxnreg minRegAutoWS min_shared_mem
    num_buffers_warp_spec num_consumer_groups optimize_epilogue pingpongAutoWS preferred_ctas_per_cga ptx_options
    reg_dec_producer reg_inc_consumer sanitize_overflow sched4reg schedule_hint waves_per_eu wgp_cu_mode
    """.split()  # noqa: SIM905
)


class _TritonsConfigs(type):
    """Makes `isinstance` and `issubclass` answer for `triton.Config`, without importing it."""

    def __instancecheck__(cls, value: object) -> bool:
        return issubclass(type(value), cls)

    def __subclasscheck__(cls, kind: type) -> bool:
        theirs = getattr(sys.modules.get("triton.runtime.autotuner"), "Config", None)
        return kind in (cls, placeholders.Config) or (isinstance(theirs, type) and issubclass(kind, theirs))


class Config(metaclass=_TritonsConfigs):
    """Makes a `triton.Config` that may carry the options of any backend or release.

    `autotune`, `prune` and `fit` leave out those that the target lacks. Stages left out, or 0 on AMD, mean the
    backend's default.
    """

    kwargs: Arguments
    num_warps: int
    num_stages: int | None
    num_ctas: int
    maxnreg: int | None
    pre_hook: Callable[[Arguments], object] | None

    if TYPE_CHECKING:

        def all_kwargs(self) -> Arguments: ...

    def __new__(
        cls,
        kwargs: Mapping[str, object],
        num_warps: int = 4,
        num_stages: int | None = None,
        num_ctas: int = 1,
        maxnreg: int | None = None,
        pre_hook: Callable[[Arguments], object] | None = None,
        ir_override: str | None = None,
        **options: object,
    ) -> Config:
        fields = {"num_warps": num_warps, "num_stages": num_stages, "num_ctas": num_ctas, "pre_hook": pre_hook}
        return _make_config(kwargs, fields, {**options, "maxnreg": maxnreg, "ir_override": ir_override})

    def __init_subclass__(cls) -> None:
        raise TypeError("tritoncompat.Config makes Triton's own configs. Derive from triton.Config instead.")


@constant
def _make_config(kwargs: Mapping[str, object], fields: Arguments, options: Arguments) -> Config:
    if not isinstance(kwargs, Mapping):
        raise TypeError(f"A config starts with a dict of the kernel's arguments, not {type(kwargs).__name__}.")
    check_counts(fields["num_warps"], fields["num_stages"])
    given = {name: value for name, value in options.items() if value is not None}
    if install.is_absent():
        return cast(Config, placeholders.Config(kwargs, **fields, **given))
    install.load()
    from tritoncompat._triton.tuner import stock

    check_options(options, " A kernel's arguments go in the dict.")
    return cast(Config, stock.make_config(kwargs, fields | given))


def check_counts(num_warps: object, num_stages: object) -> None:
    if type(num_warps) is not int or num_warps < 1 or num_warps & (num_warps - 1):
        raise ConfigError(f"num_warps must be a power of 2, and is {num_warps!r}.")
    if num_stages is not None and (type(num_stages) is not int or num_stages < 0):
        raise ConfigError(f"num_stages must be a count, or None for the backend's default, and is {num_stages!r}.")


def check_options(names: Iterable[str], advice: str = " A kernel's arguments go to the launch itself.") -> None:
    """Raise unless each name is an option of some backend or release."""
    known = _known_options()
    for name in names:
        if name not in known:
            raise ConfigError(f"No backend has the option {name!r}.{did_you_mean(name, known)}{advice}")


def takes_dependent_launch(target: Target) -> bool:
    """Say whether `launch_pdl` is safe to pass. Where that is unknown, the answer is no, and a warning says why.

    NVIDIA's backend takes the option on any GPU, and on 3.4, whose own `gdc_wait` does not compile. A kernel that
    branches on the feature has no wait there. So `override` can take the option away, but cannot grant it.
    """
    with Session(target) as session:
        record = session.feature("launch.pdl")
    if record["status"] == Status.UNKNOWN:
        warn(f"launch_pdl is left out, because launch.pdl is unknown for {target}: {record['reason']}.", is_advice=True)
    return record["status"] == Status.NATIVE and answers.supports("launch.pdl", target)


# torch 2.4 cannot trace a call of a class with its own `__new__`. It alone takes a stand-in for a class.
_new_config = Config.__new__
traced_as(lambda *args, **options: _new_config(None, *args, **options))(Config)  # type: ignore[arg-type]


class Adapter:
    """Adapts configs to one kernel and target. With no target they are for the interpreter.

    Without `sets_stages`, a config that names no stages is left so, because the launch or another tuner does.
    """

    def __init__(self, parameters: Collection[str], target: Target | None, *, sets_stages: bool = True) -> None:
        from tritoncompat._triton import backends

        accepted = backends.accepted_options(target)
        defaults = accepted or {}
        self._knows_options = accepted is not None
        self._accepted = {*defaults, *parameters}
        # The target to ask about `launch_pdl`, when a config first has it.
        self._unasked = target if "launch_pdl" in defaults and "launch_pdl" not in parameters else None
        self._stages = defaults.get("num_stages") if sets_stages else None
        self._amd = target is not None and target.backend == "hip"

    def __call__(self, config: ConfigLike) -> ConfigLike:
        """Return the config without the options that the target lacks, and with its stages. It is copied if need be."""
        given = _options_of(config)
        if self._unasked is not None and "launch_pdl" in given:
            if not takes_dependent_launch(self._unasked):
                self._accepted.discard("launch_pdl")
            self._unasked = None
        foreign = [name for name in given if name not in self._accepted and self._knows_options]
        for name in foreign:
            if name in config.kwargs and name not in _known_options():
                hint = did_you_mean(name, self._accepted | _known_options())
                raise ConfigError(f"{name!r} in a config is no argument of the kernel and no backend's option.{hint}")
        stages = given.get("num_stages")
        if stages is None or (stages == 0 and self._amd):
            stages = self._stages
        if not foreign and stages == given.get("num_stages"):
            return config
        ready = with_stages(config, stages)
        for name in foreign:
            ready.kwargs.pop(name, None)
            if name in vars(ready):
                setattr(ready, name, None)  # all_kwargs() leaves out a field that is None
        return ready

    def with_default_stages(self, config: ConfigLike) -> ConfigLike:
        """Return the config as its author wrote it, but for a stage count that was left out."""
        if self._stages is None or "num_stages" in _options_of(config):
            return config
        return with_stages(config, self._stages)


def check_names(what: str, names: Sequence[str], arguments: Sequence[str]) -> None:
    """Raise unless `names` is a list of the kernel's arguments."""
    if isinstance(names, str) and len(names) == 1:  # `("N")` for `("N",)`, which works in Triton
        names = [names]
    if isinstance(names, str) or not isinstance(names, Iterable):
        raise ConfigError(f"{what} must be a list of argument names, such as ['M', 'N'], and is {names!r}.")
    for name in names:
        if name not in arguments:
            raise ConfigError(
                f"{what} names {name!r}, which is no argument of the kernel.{did_you_mean(str(name), arguments)} "
                f"Remove it, or use one of {', '.join(arguments)}."
            )


def _options_of(config: ConfigLike) -> Arguments:
    if not hasattr(config, "all_kwargs"):
        raise TypeError(f"Expected a Config, and got {config!r}. Wrap a dict in tritoncompat.Config(...).")
    return config.all_kwargs()


def _known_options() -> frozenset[str]:
    from tritoncompat._triton import backends

    return _OPTIONS_OF_ANY_RELEASE | backends.option_names()
