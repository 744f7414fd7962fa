"""In the program: what the recorder needs to know of a launch, which is either Triton's own or Inductor's."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Protocol, cast

from tritoncompat._autotune import offers, runs
from tritoncompat._autotune.launch_lists import entries, values
from tritoncompat._prune import specs
from tritoncompat._tools.cases.capture import CaseWriter, with_defaults
from tritoncompat._tools.compare import binaries
from tritoncompat._tools.compare import inductor_launches as inductor
from tritoncompat._triton import arguments, kernels, launch_rules
from tritoncompat._triton.compile import accesses
from tritoncompat._triton.launches import Launch, LaunchArgs, config_label
from tritoncompat._triton.protocols import Arguments, CompiledKernelLike, ConfigLike, JitFunction
from tritoncompat._triton.tuner import stock
from tritoncompat.errors import UnsupportedError

if TYPE_CHECKING:
    from torch import Tensor


class Identities(NamedTuple):
    """Values that tell the launches of one kernel apart."""

    exact: tuple[object, ...]
    """It is equal for the same launch."""
    similar: tuple[object, ...]
    """It is also equal for launches that differ only in scalars."""


class ProgramLaunch(Protocol):
    """A launch that the program is about to make."""

    @property
    def name(self) -> str: ...

    @property
    def function(self) -> JitFunction:
        """The jitted function that a replay launches."""

    @property
    def is_generated(self) -> bool:
        """Whether Inductor has written the kernel."""

    def identities(self) -> Identities: ...

    def in_words(self) -> str:
        """Describe the arguments as a check does."""

    def write_before(self, writer: CaseWriter) -> None:
        """Add calls, so that the writer has the tensors while they are still unchanged."""

    def write_after(self, writer: CaseWriter, result: object) -> None:
        """Leave the call that was made as the writer's first, or raise `UnsupportedError` if it cannot be replayed."""

    def environment(self) -> Mapping[str, str]:
        """Return the variables under which it is compiled."""

    def tuning_key(self) -> object:
        """Return a value that is equal for the launches that share a winner, or None if there is no choice."""


@dataclass(frozen=True)
class JittedLaunch:
    """A launch of a jitted function. `run` is the call of the tuner above it, if there is one."""

    launch: Launch
    run: runs.Run | None
    is_generated = False

    @property
    def function(self) -> JitFunction:
        return cast(JitFunction, self.launch.kernel)

    @property
    def name(self) -> str:
        return self.function.__name__

    def identities(self) -> Identities:
        named = self.launch.named_arguments
        counts = launch_rules.grid_of(self.launch.grid, named | with_defaults(self.function, self.launch.arguments))
        if isinstance(counts, launch_rules.Refusal):
            raise counts.error
        exact, similar = _identities(self.function, named)
        return Identities((counts, *exact), (counts, *similar))

    def in_words(self) -> str:
        if (run := self.run) is None:
            return entries.in_words(self.function, self.launch.arguments, stock.config_of_stages(None))
        return entries.in_words(run.tuner.fn, LaunchArgs.of_run(run.args, run.kwargs), _configs_of(run)[0])

    def write_before(self, writer: CaseWriter) -> None:
        run = self.run
        if run is None:
            given = self.launch.arguments.kwargs
            label = " ".join(f"{name}={value}" for name, value in given.items() if name not in self.function.arg_names)
        else:
            label = config_label(run.tuner.best_config)
        writer.add(self.launch.arguments, self.launch.grid, label)
        if run is not None and _has_choice(run):
            with runs.inside(run.tuner, dict(zip(run.tuner.arg_names, run.args, strict=False))):
                offered = offers.launch_spec(run.tuner, run.args, run.kwargs, specs.live_target(self.function))
            writer.add_configs(offered, offered.configs, self.launch.grid)

    def write_after(self, writer: CaseWriter, result: object) -> None:
        _check_reach(result)

    def environment(self) -> Mapping[str, str]:
        return os.environ

    def tuning_key(self) -> object:
        if (run := self.run) is None or not _has_choice(run):
            return None
        key = [values.in_words(part, is_exact=True) for part in offers.key_of(run.tuner, run.args, run.kwargs)]
        return self.in_words(), key


@dataclass(frozen=True)
class InductorLaunch:
    """A launch that Inductor makes. It tunes inside a kernel's first launch, and keeps that winner for all others."""

    loaded: inductor.LoadedKernel
    arguments: LaunchArgs

    @property
    def name(self) -> str:
        return self.loaded.name

    @property
    def function(self) -> JitFunction:
        return self.loaded.as_plain_launch.function

    @property
    def is_generated(self) -> bool:
        return not self.loaded.is_users

    def identities(self) -> Identities:
        return _identities(self.function, self.loaded.values(self.arguments))

    def in_words(self) -> str:
        given = self.loaded.values(self.arguments)
        named = {name: given[name] for name in self.function.arg_names if name in given}
        return entries.in_words(self.function, LaunchArgs((), named), stock.config_of_stages(None))

    def write_before(self, writer: CaseWriter) -> None:
        self._add(writer, self.loaded.configs[0])

    def write_after(self, writer: CaseWriter, result: object) -> None:
        writer.calls.clear()
        for config in self.loaded.configs:
            self._add(writer, config)
        if self.loaded.is_users:
            _check_reach(self.loaded.kernel.request(self.loaded.configs[0]).compile())

    def environment(self) -> Mapping[str, str]:
        return inductor.environment()

    def tuning_key(self) -> object:
        has_choice = len(set(map(config_label, self.loaded.configs))) > 1
        return () if has_choice else None  # all launches of the kernel have the same key

    def _add(self, writer: CaseWriter, config: ConfigLike) -> None:
        request = self.loaded.kernel.request(config)
        plain = self.loaded.as_plain_launch.arguments(request, self.loaded.values(self.arguments))
        writer.add(plain, self.loaded.grid(self.arguments, config), config_label(config))


def _check_reach(compiled: object) -> None:
    """Raise unless a compiled kernel reaches only the memory of its arguments, which is all that a replay has."""
    ir = None if compiled is None else binaries.earliest_ir(cast(CompiledKernelLike, compiled))
    if ir is None:
        raise UnsupportedError("Triton keeps only its binary, so it is unknown which memory it reaches")
    found = accesses.of_ir(ir)
    if found is None:
        raise UnsupportedError("its IR cannot be followed, so it is unknown which memory it reaches")
    if found.reaches_other_memory:
        raise UnsupportedError("it reaches memory that is not among its arguments, as through a table of pointers")


def _configs_of(run: runs.Run) -> list[ConfigLike]:
    """Return all of a tuner's configs. During a call, its attribute shows only those that Triton is to see."""
    return list(vars(run.tuner)["configs"])


def _has_choice(run: runs.Run) -> bool:
    return len(_configs_of(run)) > 1 and kernels.is_compilable(run.tuner.fn)


def _identities(function: JitFunction, named: Arguments) -> Identities:
    runtime_parameters = set(function.arg_names) - set(kernels.constexpr_names(function))
    scalars = {name for name, _ in arguments.leaves({name: named[name] for name in runtime_parameters & named.keys()})}
    storages: dict[int, int] = {}  # a number for each address, which shows the tensors that are aliases

    def describe(value: object, is_exact: bool) -> object:
        if arguments.is_host_descriptor(value):
            return describe(value.base, True), tuple(value.shape), tuple(value.strides), tuple(value.block_shape)
        if dataclasses.is_dataclass(value):  # a layout of Gluon's
            return repr(value)
        if not hasattr(value, "untyped_storage"):
            return values.in_words(value, is_exact=is_exact), tuple(getattr(value, "shape", ()))
        tensor = cast("Tensor", value)
        storage = storages.setdefault(tensor.untyped_storage().data_ptr(), len(storages))
        return tensor.dtype, tuple(tensor.shape), tensor.stride(), tensor.data_ptr() % 16, storage

    leaves = list(arguments.leaves(named))
    exact = tuple((name, describe(value, is_exact=True)) for name, value in leaves)
    similar = tuple((name, describe(value, is_exact=name not in scalars)) for name, value in leaves)
    return Identities(exact, similar)
