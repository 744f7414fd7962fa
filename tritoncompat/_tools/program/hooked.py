"""In every Python of a run: enter the run's workspace, and pass our hooks on to each process that it starts."""

from __future__ import annotations

import functools
import mmap
import os
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tritoncompat._base.imports import after_import
from tritoncompat._tools.program import children
from tritoncompat._tools.program.files import hooks, native
from tritoncompat._tools.program.files.overlay import Overlay

MARK = "hooked"
"""A file of the run that each such Python maps into its memory. A fork keeps that, and another program does not."""

# The Pythons that these modules start only compile or probe, and must see Triton and torch as they are.
_COMPILERS = ("tritoncompat._base.processes", "torch._inductor")

_mapped: list[mmap.mmap] = []


@functools.cache
def start() -> None:
    given = children.options()[children.WORKSPACE]
    with open(os.path.join(given["folder"], MARK), "rb") as mark:
        _mapped.append(mmap.mmap(mark.fileno(), 1, access=mmap.ACCESS_READ))
    overlay = None if given["real"] is None else Overlay(given["folder"], given["real"])
    if overlay is not None:
        hooks.install(overlay)
    _Starts(children.Inheritance(), overlay).install()


class _Starts:
    """Wraps each way to start a process. A program may give its workers an environment without our variables."""

    def __init__(self, inheritance: children.Inheritance, overlay: Overlay | None) -> None:
        self._inheritance = inheritance
        self._overlay = overlay

    def install(self) -> None:
        for name in ("execve", "posix_spawn", "posix_spawnp"):
            setattr(os, name, self._with_hooks(getattr(os, name)))
        os.supports_fd.add(os.execve)
        replace_process = os.execv
        os.execv = lambda path, words: replace_process(self._program(path), self._command(words))
        after_import("subprocess", self._wrap_popen)
        # `os.system` and `multiprocessing` pass on the process's own variables, which `os.environ` sets through these.
        set_variable, unset_variable = os.putenv, os.unsetenv

        def put(name: str | bytes, value: str | bytes | None = None, /) -> None:
            text = os.fsdecode(name)
            kept = self._environment({} if value is None else {text: value}).get(text)
            if kept is None:
                unset_variable(name)
            else:
                set_variable(name, kept)

        os.putenv = os.unsetenv = put  # type: ignore[assignment]

    def _with_hooks(self, real: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(real)
        def call(path: Any, argv: Sequence[Any], env: Mapping[Any, Any] | None, **options: Any) -> Any:
            variables = None if env is None else self._environment(env)
            return real(self._program(path), self._command(argv), variables, **options)

        return call

    def _wrap_popen(self) -> None:
        popen = sys.modules["subprocess"].Popen
        execute = popen._execute_child

        def execute_with_hooks(
            process: object,
            args: Any,
            executable: Any,
            preexec_fn: object,
            close_fds: bool,
            pass_fds: object,
            cwd: Any,
            env: Mapping[Any, Any] | None,
            *rest: object,
        ) -> None:
            words = [args] if isinstance(args, str | bytes | os.PathLike) else list(args)
            if env is not None or _starting_module().startswith(_COMPILERS):
                env = self._environment(os.environ if env is None else env)
            if self._overlay is not None and cwd is not None:
                cwd = native.place(self._overlay, cwd)
            words = self._command(words, cwd)
            execute(process, words, self._program(executable), preexec_fn, close_fds, pass_fds, cwd, env, *rest)

        popen._execute_child = execute_with_hooks

    def _environment(self, given: Mapping[Any, Any]) -> dict[str, str]:
        variables = {os.fsdecode(name): os.fsdecode(value) for name, value in given.items()}
        only_compiles = _starting_module().startswith(_COMPILERS)
        variables = self._inheritance.added_to(variables, only_workspace=only_compiles)
        if self._overlay is not None and "TMPDIR" in variables:
            variables["TMPDIR"] = native.temporary_folder(self._overlay, variables["TMPDIR"])
        return variables

    def _command(self, words: Sequence[Any], cwd: Any = None) -> list[Any]:
        return list(words) if self._overlay is None else native.command(self._overlay, words, cwd)

    def _program(self, path: Any) -> Any:
        return path if path is None or isinstance(path, int) else self._command([path])[0]


def _starting_module() -> str:
    """Return the name of the module that is starting a process."""
    names = (str(frame.f_globals.get("__name__")) for frame, _ in traceback.walk_stack(sys._getframe()))
    return next((name for name in names if name not in (__name__, "subprocess", "os")), "")
