"""`compile`, `resources`, `prune` and `fit`: one launch that the user spells out, for any target.

The modules that import Triton are imported inside the functions, once it is known to be there.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from tritoncompat._base import settings
from tritoncompat._base.messages import warn
from tritoncompat._base.settings import TuningOptions
from tritoncompat._shim.host.configs import Adapter, check_names
from tritoncompat._shim.probes.session import Session
from tritoncompat._shim.targets import limits, resolve
from tritoncompat._shim.tracing import concrete, constant
from tritoncompat._triton import install
from tritoncompat._triton.launches import LaunchArgs, LaunchSpec
from tritoncompat._triton.protocols import ConfigLike, Kernel
from tritoncompat._triton.results import Compiled, CompileResult, Goal, PruneResult
from tritoncompat._triton.targets import Resources, Target, TargetLike
from tritoncompat.errors import UnsupportedError

if TYPE_CHECKING:
    from tritoncompat._prune.policy import Candidate
    from tritoncompat._prune.selector import ConfigSelector
    from tritoncompat._triton.compile.binding import Binder


@constant
def compile(
    kernel: Kernel, args: Sequence[object], kwargs: Mapping[str, object] | None = None, *, target: TargetLike = None
) -> Compiled:
    """Compile `kernel[grid](*args, **kwargs)` as that launch would, and raise where it would."""
    result, needs = _compiled(kernel, LaunchArgs.checked(args, kwargs), resolve(target), "assembly")
    return Compiled(result.asm, needs, result.registers, result.spills)


@constant
def resources(
    kernel: Kernel, args: Sequence[object], kwargs: Mapping[str, object] | None = None, *, target: TargetLike = None
) -> Resources:
    """Return what `kernel[grid](*args, **kwargs)` would take, to the byte, without generating its code."""
    _, needs = _compiled(kernel, LaunchArgs.checked(args, kwargs), resolve(target), "resources")
    return needs


@constant
def prune(
    kernel: Kernel,
    configs: Iterable[ConfigLike],
    args: Sequence[object],
    kwargs: Mapping[str, object] | None = None,
    *,
    target: TargetLike = None,
    workers: int | None = None,
) -> PruneResult:
    """Sort configs into those whose resources fit for `kernel[grid](*args, **kwargs)`, and those that do not."""
    arguments = LaunchArgs.checked(args, kwargs)
    resolved = resolve(target)
    _, candidates = _measured(kernel, configs, arguments, resolved, TuningOptions(settings.workers(workers)))
    return PruneResult(resolved, [candidate.verdict for candidate in candidates])


@constant
def fit(
    kernel: Kernel,
    config: ConfigLike,
    args: Sequence[object],
    kwargs: Mapping[str, object] | None = None,
    *,
    target: TargetLike = None,
    stages: str | None = None,
) -> ConfigLike:
    """Return `config` with the most stages, up to its own, that fit. Raise `NothingFitsError` if not even one does.

    `stages` names a kernel argument that holds the stage count, as in `tl.range(..., num_stages=S)`.
    """
    if stages is not None and hasattr(kernel, "arg_names"):
        check_names("stages", [stages], kernel.arg_names)
    arguments = LaunchArgs.checked(args, kwargs)
    selector, given = _measured(kernel, [config], arguments, resolve(target), TuningOptions(stages=stages))
    selection = selector.select(given, functools.partial(selector.assess, goal="resources"))
    if not selection.usable:
        raise selector.failure(selection)
    return selection.usable[0].config


def _compiled(kernel: Kernel, arguments: LaunchArgs, target: Target, goal: Goal) -> tuple[CompileResult, Resources]:
    binder, doubt = _binder(kernel, target)
    from tritoncompat._prune.service import service
    from tritoncompat._prune.tasks import CompileJob

    request = binder.bind(arguments, concrete)
    if doubt is not None:
        raise doubt
    (result,) = service.compile([CompileJob(request, goal)])
    if result.error is not None:
        raise result.error
    assert result.resources is not None
    return result, result.resources


def _measured(
    kernel: Kernel, configs: Iterable[ConfigLike], arguments: LaunchArgs, target: Target, options: TuningOptions
) -> tuple[ConfigSelector, list[Candidate]]:
    """Measure each config. Raise only if all of them meet an error of the kernel's or of the arguments'."""
    binder, doubt = _binder(kernel, target)
    from tritoncompat._prune.policy import Candidate
    from tritoncompat._prune.selector import ConfigSelector

    adapt = Adapter(kernel.arg_names, target, sets_stages="num_stages" not in arguments.kwargs)
    launch = LaunchSpec(kernel, arguments, [adapt(config) for config in configs], target)
    selector = ConfigSelector(launch, options, is_traced=True)  # these calls work inside torch.compile
    selector.binder = binder  # which ignores a tuner around the kernel
    if doubt is None:
        candidates = selector.assess(launch.configs, "resources")
    else:
        unknown = CompileResult("unknown", error=doubt)
        candidates = [Candidate(config, None, unknown, limits(target)) for config in launch.configs]
    errors = [candidate.result.error for candidate in candidates if candidate.result.error is not None]
    if errors and len(errors) == len(candidates):
        # An error that every config meets lies in the kernel or the arguments, so it is raised as Triton wrote it.
        if not any(isinstance(error, UnsupportedError) for error in errors):
            raise errors[0]
        warn(f"No config of {selector.name} could be measured for {target}, so none is dropped: {errors[0]}")
    return selector, candidates


def _binder(kernel: Kernel, target: Target) -> tuple[Binder, UnsupportedError | None]:
    """Return the kernel's binder, and the reason if it is unknown whether the target is safe to compile for.

    The control probe tells a target that this Triton lacks from a kernel that is wrong.
    """
    install.load()
    from tritoncompat._prune.tasks import Figures
    from tritoncompat._triton.compile.binding import Binder

    binder = Binder(kernel, target)
    with Session(target) as session:
        control = session.control()
    if control["status"] == "unsupported":
        raise UnsupportedError(
            f"Cannot compile {binder.function.__name__}: {control['reason']}. "
            "Install a Triton that knows this GPU, or name another target."
        )
    if control["status"] != "native":
        return binder, UnsupportedError(f"It is unknown whether {target} is safe to compile for: {control['reason']}")
    if not control["shortcut"]:
        Figures(target).refute_shortcut()
    return binder, None
