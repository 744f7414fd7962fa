"""A Triton kernel as Inductor keeps it: in a `CachingAutotuner`, which compiles and loads each of its configs."""

from __future__ import annotations

import types
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tritoncompat._triton.compile.binding import CompileRequest
from tritoncompat._triton.protocols import ConfigLike, SourceLike
from tritoncompat._triton.rebinding import rebind
from tritoncompat._triton.targets import Target

if TYPE_CHECKING:
    from torch._inductor.runtime.triton_heuristics import CachingAutotuner

TUNERS_MODULE = "torch._inductor.runtime.triton_heuristics"


@dataclass(frozen=True)
class Load:
    """What becomes of one config on the GPU: the error of its compile or of its loading, and its registers."""

    compile_error: Exception | None = None
    load_error: Exception | None = None
    registers: int | None = None


class _CompileCalled(BaseException):
    """Leaves Inductor where it calls `triton.compile`. Inductor would catch and log an `Exception`."""

    def __init__(self, request: CompileRequest) -> None:
        self.request = request


class InductorKernel:
    """One of Inductor's kernels, with the configs that it would compile."""

    def __init__(self, tuner: CachingAutotuner) -> None:
        self._tuner = tuner
        self.name = str(tuner.fn.__name__)
        self.configs: list[ConfigLike] = list(tuner.configs or [each.config for each in tuner.compile_results])

    def request(self, config: ConfigLike) -> CompileRequest:
        """Return what Inductor would ask of Triton for a config. Its own code works that out."""

        def leave(source: SourceLike, target: object, options: dict[str, object]) -> None:
            raise _CompileCalled(CompileRequest(source.fn, source, Target.parse(target), options))

        compile_config = rebind(type(self._tuner)._precompile_config, {"triton": types.SimpleNamespace(compile=leave)})
        try:
            compile_config(self._tuner, config)
        except _CompileCalled as called:
            return called.request
        raise LookupError("Inductor did not call triton.compile")

    def loaded(self, load: Callable[[ConfigLike], Load]) -> list[ConfigLike]:
        """Return the configs that Inductor ends up with, or raise its error, if each config fares as `load` says.

        Its own code decides, so this follows a release that skips a config, retries it or adds another.
        """

        def compile_config(config: ConfigLike) -> _Compiled:
            outcome = load(config)
            if outcome.compile_error is not None:
                raise outcome.compile_error
            return _Compiled(config, outcome)

        tuner = object.__new__(type(self._tuner))  # `copy` would take the way of pickling, which drops the function
        vars(tuner).update(vars(self._tuner), configs=self.configs, compile_results=[], launchers=[])
        vars(tuner)["_precompile_config"] = compile_config
        precompile = type(tuner).precompile
        getattr(precompile, "__wrapped__", precompile)(tuner)
        return [launcher.config for launcher in tuner.launchers]


class _Compiled:
    """Stands for Inductor's result of a compile, for its kernel and for its launcher."""

    hash = "0" * 64

    def __init__(self, config: ConfigLike, outcome: Load) -> None:
        self.config = config
        self.kernel = self
        self.n_regs = outcome.registers
        self._error = outcome.load_error

    def make_launcher(self) -> _Compiled:
        if self._error is not None:
            raise self._error
        return self
