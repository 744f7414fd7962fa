"""The memory of one call of a tuner, while its configs are tried."""

from __future__ import annotations

from collections.abc import Sequence

from tritoncompat._autotune.memory import footprint
from tritoncompat._autotune.memory.backup import Backup, BackupError
from tritoncompat._autotune.memory.footprint import Footprint
from tritoncompat._model.launches import leaves
from tritoncompat._model.protocols import Arguments
from tritoncompat._select.candidates import Candidate
from tritoncompat._select.selector import ConfigSelector
from tritoncompat._torch.watching import unobserved
from tritoncompat._triton import kernels
from tritoncompat._triton.compile import accesses
from tritoncompat._triton.tuner.stock import CompileTimeAssertionFailure


def protect(
    backup: Backup, selector: ConfigSelector, candidates: Sequence[Candidate], *, are_all: bool = True
) -> dict[Candidate, Footprint]:
    """Have `backup` cover launches of these candidates, and return their footprints. It may raise `BackupError`.

    Unless they `are_all`, a config that is not among them may be launched in the end.
    """
    launching = list(filter(_may_run, candidates))
    texts = selector.earliest_ir(launching)
    arguments = [arguments_of(selector, each) for each in launching]
    constexprs = kernels.constexpr_names(selector.launch.kernel)
    distinct: dict[object, Footprint] = {}
    footprints = {}
    with unobserved():
        for candidate, text, named in zip(launching, texts, arguments, strict=True):
            found = accesses.of_ir(text)
            identity = (found, footprint.identity(named))
            if identity not in distinct:
                distinct[identity] = footprint.of_launch(named, constexprs, found)
            footprints[candidate] = distinct[identity]
    total = Footprint()
    for each in distinct.values():
        total.update(each)
    # A grid is a function of the kernel's arguments, so it is the same where they are.
    variants = {
        (text, _fingerprint(named), id(each.config.pre_hook))
        for each, text, named in zip(launching, texts, arguments, strict=True)
    }
    backup.cover(total, is_uniform=are_all and len(variants) == 1)
    return footprints


def untimed_warning(kernel: str, reason: BackupError) -> str:
    return f"{kernel} is launched once, untimed, with the first config that fits: {reason}."


def _may_run(candidate: Candidate) -> bool:
    """Any other fails before it runs, or has the code of one of these."""
    result = candidate.result
    return result.status in ("compiled", "unknown") and not isinstance(result.error, CompileTimeAssertionFailure)


def arguments_of(selector: ConfigSelector, candidate: Candidate) -> Arguments:
    """Return what the kernel gets with this candidate's config, in the order of its parameters."""
    kernel = selector.launch.kernel
    given = selector.launch.arguments.adding(candidate.config.all_kwargs())
    # With no request, the heuristics have failed outside a launch, or have not been tried.
    keywords = given.kwargs if candidate.request is None else kernels.with_heuristics(kernel, given)
    named = {**given.named(kernel.arg_names), **keywords}
    return {name: named[name] for name in kernel.arg_names if name in named}


def _fingerprint(arguments: Arguments) -> tuple[object, ...]:
    return tuple(value if isinstance(value, int | float | str) else id(value) for _, value in leaves(arguments))
