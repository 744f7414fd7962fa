"""Decide which launches could harm memory, and have a fork examine each and write its records."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace

from tritoncompat._base.messages import summary
from tritoncompat._prune import pre_hooks
from tritoncompat._prune.selector import ConfigSelector
from tritoncompat._tools.cases.capture import with_defaults
from tritoncompat._tools.check.in_program.calls import LOAD_ONLY, Call
from tritoncompat._tools.check.in_program.memory import parameters, search
from tritoncompat._tools.check.in_program.memory.program import KernelIr
from tritoncompat._tools.check.in_program.memory.wording import Message, Wording
from tritoncompat._tools.check.in_program.verdicts import Verdicts
from tritoncompat._tools.check.records import Harmful, Launched, Unseen
from tritoncompat._triton import arguments, kernels
from tritoncompat._triton.launches import LaunchArgs
from tritoncompat._triton.protocols import ConfigLike, JitFunction
from tritoncompat._triton.targets import Target

_INT32 = 2**31
_LARGE_STORAGE = 2**30  # bytes. A grid that is rounded up can reach well past its tensor.


class MemoryReports:
    """Examines launches. Unlike a compile, that depends on every size, so it is done again for each new one."""

    def __init__(self, judge: Verdicts) -> None:
        self._verdicts = judge
        self._target = judge.settings.target
        self._examined: set[object] = set()

    def consider(self, call: Call, describe: Callable[[], Launched]) -> None:
        """Examine a launch, unless it is too small to do harm or one like it has been. `describe` gives its record."""
        if not call.loads or call.launch.grid is LOAD_ONLY or call.is_refused:
            return
        sizes = self._sizes(call)
        if sizes is None:
            return
        identity = (sizes, self._verdicts.identity("plain", call))
        if identity not in self._examined:
            self._examined.add(identity)
            blank = describe()
            self._verdicts.in_fork(blank.name, functools.partial(self._report, call, blank))

    def _sizes(self, call: Call) -> object:
        """Return the numbers that a launch's offsets depend on, or None if it cannot have either fault."""
        leaves = list(arguments.leaves(call.launch.named_arguments))
        integers = [value for _, value in leaves if isinstance(value, int)]
        integers += [size for _, value in leaves if arguments.is_host_descriptor(value) for size in value.shape]
        storages = [memory for name, value in leaves if (memory := parameters.memory_of(name, value))]
        counts = [count for config in call.launch.configs for count in call.grid(config)]
        has_descriptors = any(arguments.is_host_descriptor(value) for _, value in leaves)
        may_overrun = _has_tma(self._target) and (
            has_descriptors or _names_descriptors(kernels.function_of(call.launch.kernel))
        )
        if may_overrun or any(memory.size >= _LARGE_STORAGE for memory in storages):
            return (*counts, *integers, *storages)
        if storages and max(counts, default=0) * max(map(abs, integers), default=0) >= _INT32:
            # A large integer beside small tensors is mostly a seed, which is new at each launch.
            return tuple(number.bit_length() for number in (*counts, *integers))
        return None

    def _report(self, call: Call, blank: Launched) -> None:
        try:
            failures, doubts = _examine(call, has_tma=_has_tma(self._target))
        except Exception as error:  # the IR has a form that is not followed, which says nothing of the kernel
            self._verdicts.write(Unseen("memory", f"{blank.name} ({summary(error)})", blank.kernel_place))
            return
        for failure in failures:
            record = replace(blank, status="error", error=failure.text, error_at=str(failure.place), cure=failure.cure)
            self._verdicts.write(Harmful(record))
        for doubt in doubts:
            self._verdicts.write(Unseen(doubt.kind, f"{doubt.text} of {blank.name}", str(doubt.place)))


def _examine(call: Call, *, has_tma: bool) -> tuple[Sequence[Message], Sequence[Message]]:
    """Return a launch's certain faults and its possible ones, with the first config that gets as far as its IR."""
    launch = call.launch
    selector = ConfigSelector(launch)
    for config in launch.configs:
        (candidate,) = selector.assess([config], "ir")
        text = next(iter(candidate.result.asm.values()), None)
        if text is None or candidate.request is None:  # the launch's own verdict says why
            continue
        kernel = KernelIr(text)
        values = parameters.bind(kernel.parameters, candidate.request.source, _named_arguments(call, config))
        findings = search.find(kernel, values, call.grid(config))
        wording = Wording(kernel, kernels.place_of(launch.kernel))
        failures = [each for each in wording.failures(findings) if has_tma or each.kind != "overrun"]
        return failures, [each for each in wording.doubts(findings) if has_tma or each.kind != "overrun"]
    return [], []


def _named_arguments(call: Call, config: ConfigLike) -> dict[str, object]:
    """Return every argument that the jitted function gets with a config, after its hook and the heuristics."""
    launch = call.launch
    (hooked,) = pre_hooks.after_hooks(launch.arguments, [config], launch.kernel.arg_names)
    if isinstance(hooked, Exception):
        raise hooked
    keywords = kernels.with_heuristics(launch.kernel, hooked.adding(config.all_kwargs()))
    return with_defaults(kernels.function_of(launch.kernel), LaunchArgs(hooked.args, keywords))


def _has_tma(target: Target) -> bool:
    return target.backend == "cuda" and int(target.arch) >= 90


def _names_descriptors(kernel: JitFunction) -> bool:
    """Say whether a kernel, or a jitted function that it calls by a global name, may make a descriptor."""
    functions = [kernel]
    for function in functions:  # which grows
        if "make_tensor_descriptor" in function.src:
            return True
        for name in function.fn.__code__.co_names:
            helper = function.fn.__globals__.get(name)
            if kernels.is_kernel(helper) and hasattr(helper, "src") and not any(helper is each for each in functions):
                functions.append(kernels.function_of(helper))
    return False
