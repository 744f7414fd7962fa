"""Say what `tritoncompat run` does about a launch or an error that fails on stock Triton."""

from __future__ import annotations

from dataclasses import replace

from tritoncompat._install import plain_launches
from tritoncompat._prune.policy import Candidate
from tritoncompat._triton.launch_rules import Refusal
from tritoncompat._triton.results import FRONT_END, HASHING
from tritoncompat._triton.tuner import stock

BY_OUR_TUNER = "Under `tritoncompat run` it works, since our tuner leaves out the configs that fail."


def rescue(given: Candidate) -> Candidate | None:
    """Return the build that `run` launches in place of a plain launch that is too big or does not compile."""
    if given.request is None:
        return None
    # `run` meets a launch once it is bound, when its heuristics and this release's default have had their say.
    bound = replace(given, config=stock.config_of_stages(given.request.options["num_stages"]))
    found = plain_launches.rescue(bound)
    return None if found is None else replace(found.candidate, config=given.config)


def changes(given: Candidate, rescued: Candidate) -> str:
    """Say how a rescued build differs from the one that was asked for, in words that follow "runs with"."""
    if given.request is None or rescued.request is None:
        return ""
    before = given.request.options
    after = rescued.request.options
    words = [f"{name}={after[name]}" for name in ("num_warps", "num_stages") if after[name] != before[name]]
    if not rescued.request.is_optimized:
        words.append("LLVM's optimiser off")
    return " and ".join(words)


def of_compile(failed: Candidate, refusal: Refusal | None) -> str:
    """Name the polyfills with which a kernel compiles that stock Triton's front end refuses. Else return ""."""
    from tritoncompat._install.polyfills import cures  # the catalogue is loaded only for a program that fails

    is_early = failed.result.stage in (FRONT_END, HASHING) or (refusal is not None and refusal.is_early)
    if failed.request is None or not is_early:
        return ""
    return cures.advice(cures.of_compile(failed.request))


def of_error(error: str) -> str:
    """Name the polyfills that cure an error of host code, which is given as "TypeName: message". Else return ""."""
    from tritoncompat._install.polyfills import cures

    return cures.advice(cures.of_error(error))


def runs_with(changed: str) -> str:
    """Return the sentence for a launch that `run` makes with these `changes`."""
    return f"Under `tritoncompat run` it runs with {changed}."
