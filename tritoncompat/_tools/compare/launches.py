"""In the program: what the recorder needs to know of a launch, which is either Triton's own or Inductor's."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from tritoncompat._autotune import offers, runs
from tritoncompat._autotune.launch_lists import entries, values
from tritoncompat._prune import specs
from tritoncompat._tools.cases.capture import CaseWriter
from tritoncompat._tools.compare import inductor_launches as inductor
from tritoncompat._tools.compare import watching
from tritoncompat._triton import kernels, launch_rules
from tritoncompat._triton.compile import accesses
from tritoncompat._triton.launches import LaunchArgs, config_label, is_host_descriptor
from tritoncompat._triton.protocols import Arguments, ConfigLike
from tritoncompat._triton.tuner import stock
from tritoncompat.errors import UnsupportedError

Identities = tuple[tuple[object, ...], tuple[object, ...]]
"""Among a kernel's launches, a value that is equal for the same one, and one that is equal if only scalars differ."""


class Launch(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def function(self) -> Any:
        """The jitted function that a replay launches."""

    def identities(self) -> Identities: ...

    def in_words(self) -> str:
        """Describe the arguments as a check does."""

    def before(self, writer: CaseWriter) -> None:
        """Add calls, so that the writer has the tensors."""

    def after(self, writer: CaseWriter, result: object) -> None:
        """Leave the call that was made as the writer's first, or raise `UnsupportedError` if it cannot be replayed."""

    def environment(self) -> Mapping[str, str]:
        """Return the variables under which it is compiled."""

    def tuning_key(self) -> object:
        """Return a value that is equal for the launches that share a winner, or None if there is no choice."""


@dataclass(frozen=True)
class JittedLaunch:
    """`run` is that of the tuner above the function, if there is one."""

    function: Any
    arguments: LaunchArgs
    grid: object
    run: runs.Run | None

    @property
    def name(self) -> str:
        return str(self.function.__name__)

    def identities(self) -> Identities:
        named = self.arguments.named(self.function.arg_names)
        defaults = {each.name: each.default for each in self.function.params if each.has_default}
        counts = launch_rules.grid_of(self.grid, defaults | named)
        if isinstance(counts, launch_rules.Refusal):
            raise counts.error
        exact, similar = _identities(self.function, named)
        return (counts, *exact), (counts, *similar)

    def in_words(self) -> str:
        if (run := self.run) is None:
            return entries.in_words(self.function, self.arguments, stock.config_of_stages(None))
        return entries.in_words(run.tuner.fn, LaunchArgs.of_run(run.args, run.kwargs), vars(run.tuner)["configs"][0])

    def before(self, writer: CaseWriter) -> None:
        given, run = self.arguments.kwargs, self.run
        options = [f"{name}={value}" for name, value in given.items() if name not in self.function.arg_names]
        writer.add(self.arguments, self.grid, " ".join(options) if run is None else config_label(run.tuner.best_config))
        if run is not None and _has_choice(run):
            with runs.inside(run.tuner, dict(zip(run.tuner.arg_names, run.args, strict=False))):
                offered = offers.launch_spec(run.tuner, run.args, run.kwargs, specs.live_target(self.function))
            writer.add_configs(offered, offered.configs, self.grid)

    def after(self, writer: CaseWriter, result: object) -> None:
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
    """Inductor tunes inside a kernel's first launch, and keeps that winner for all later ones."""

    loaded: inductor.LoadedKernel
    arguments: LaunchArgs

    @property
    def name(self) -> str:
        return self.loaded.name

    @property
    def function(self) -> Any:
        return self.loaded.twin.function

    def identities(self) -> Identities:
        return _identities(self.function, self.loaded.values(self.arguments))

    def in_words(self) -> str:
        given = self.loaded.values(self.arguments)
        named = {name: given[name] for name in self.function.arg_names if name in given}
        return entries.in_words(self.function, LaunchArgs((), named), stock.config_of_stages(None))

    def before(self, writer: CaseWriter) -> None:
        self._add(writer, self.loaded.configs[0])

    def after(self, writer: CaseWriter, result: object) -> None:
        writer.calls.clear()
        for config in self.loaded.configs:
            self._add(writer, config)
        if self.loaded.is_users:
            _check_reach(self.loaded.kernel.request(self.loaded.configs[0]).compile())

    def environment(self) -> Mapping[str, str]:
        return inductor.environment()

    def tuning_key(self) -> object:
        return () if len(set(map(config_label, self.loaded.configs))) > 1 else None

    def _add(self, writer: CaseWriter, config: ConfigLike) -> None:
        arguments = self.loaded.twin.arguments(self.loaded.kernel.request(config), self.loaded.values(self.arguments))
        writer.add(arguments, self.loaded.grid(self.arguments, config), config_label(config))


def _check_reach(compiled: object) -> None:
    ir = None if compiled is None else watching.earliest_ir(compiled)
    if ir is None:
        raise UnsupportedError("Triton keeps only its binary, so it is unknown which memory it reaches")
    found = accesses.of_ir(ir)
    if found is None:
        raise UnsupportedError("its IR cannot be followed, so it is unknown which memory it reaches")
    if found.reaches_other_memory:
        raise UnsupportedError("it reaches memory that is not among its arguments, as through a table of pointers")


def _has_choice(run: runs.Run) -> bool:
    return len(vars(run.tuner)["configs"]) > 1 and kernels.is_compilable(run.tuner.fn)


def _identities(function: Any, named: Arguments) -> Identities:
    constexprs = kernels.constexpr_names(function)
    addresses: dict[int, int] = {}

    def describe(value: Any, is_exact: bool) -> object:
        if isinstance(value, tuple | list):
            return tuple(describe(item, is_exact) for item in value)
        if is_host_descriptor(value):
            return describe((value.base, value.shape, value.strides, value.block_shape), True)
        if dataclasses.is_dataclass(value):  # a layout of Gluon's
            return repr(value)
        if not hasattr(value, "untyped_storage"):
            return values.in_words(value, is_exact=is_exact), tuple(getattr(value, "shape", ()))
        alias = addresses.setdefault(value.untyped_storage().data_ptr(), len(addresses))
        return value.dtype, tuple(value.shape), value.stride(), value.data_ptr() % 16, alias

    exact = [(name, describe(value, True)) for name, value in named.items()]
    similar = [describe(value, name in constexprs or name not in function.arg_names) for name, value in named.items()]
    return tuple(exact), tuple(similar)
