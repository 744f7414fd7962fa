"""In every Python of a run: enter the run's workspace, and pass our hooks on to each process that it starts."""

from __future__ import annotations

import mmap
import os
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence

from tritoncompat._base import patching
from tritoncompat._base.imports import after_import
from tritoncompat._base.patching import FOR_GOOD
from tritoncompat._tools.program import children
from tritoncompat._tools.program.files import hooks, native
from tritoncompat._tools.program.files.overlay import Overlay, Path

Variables = Mapping[str, str | bytes] | Mapping[bytes, str | bytes]

MARK = "hooked"
"""A file of the run that each Python with our hooks maps into its memory, where the command can see it from outside.

A fork keeps the mapping, as it keeps the hooks. Another program loses both.
"""

# The Pythons that these modules start only compile or probe, and must see Triton and torch as they are.
_COMPILERS = ("tritoncompat._base.processes", "torch._inductor")

_mapped: list[mmap.mmap] = []


def start() -> None:
    """Enter the workspace that the command has described."""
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
        self._real_putenv = os.putenv
        self._real_unsetenv = os.unsetenv

    def install(self) -> None:
        for name in ("execve", "posix_spawn", "posix_spawnp"):
            patching.wrap(FOR_GOOD, os, name, self._start_with_variables)
        os.supports_fd.add(os.execve)
        patching.wrap(FOR_GOOD, os, "execv", self._start)
        after_import("subprocess", self._wrap_popen)
        # `os.system` and `multiprocessing` pass on the process's own variables, which `os.environ` sets through these.
        patching.replace(FOR_GOOD, os, "putenv", self._set_variable)
        patching.replace(FOR_GOOD, os, "unsetenv", self._set_variable)

    def _set_variable(self, name: str | bytes, value: str | bytes | None = None, /) -> None:
        """Set or unset a variable, but keep what a child needs of ours in it."""
        text = os.fsdecode(name)
        kept = self._environment({} if value is None else {text: value}).get(text)
        if kept is None:
            self._real_unsetenv(name)
        else:
            self._real_putenv(name, kept)

    def _start(self, real: Callable[..., object], path: Path, argv: Sequence[Path]) -> object:
        return real(self._program(path), self._command(argv))

    def _start_with_variables(
        self,
        real: Callable[..., object],
        path: Path | int,
        argv: Sequence[Path],
        env: Variables | None,
        **options: object,
    ) -> object:
        variables = None if env is None else self._environment(env)
        return real(self._program(path), self._command(argv), variables, **options)

    def _wrap_popen(self) -> None:
        def execute_with_hooks(
            execute: Callable[..., None],
            process: object,
            args: Path | Sequence[Path],
            executable: Path | None,
            preexec_fn: object,
            close_fds: bool,
            pass_fds: object,
            cwd: Path | None,
            env: Variables | None,
            *rest: object,
        ) -> None:
            words = [args] if isinstance(args, str | bytes | os.PathLike) else list(args)
            if env is not None or _starting_module().startswith(_COMPILERS):
                env = self._environment(os.environ if env is None else env)
            if self._overlay is not None and cwd is not None:
                cwd = native.place(self._overlay, cwd)
            command = self._command(words, cwd)
            execute(process, command, self._program(executable), preexec_fn, close_fds, pass_fds, cwd, env, *rest)

        patching.wrap(FOR_GOOD, sys.modules["subprocess"].Popen, "_execute_child", execute_with_hooks)

    def _environment(self, given: Variables) -> dict[str, str]:
        """Return the variables that the program gives a child, with ours."""
        variables = {os.fsdecode(name): os.fsdecode(value) for name, value in given.items()}
        only_compiles = _starting_module().startswith(_COMPILERS)
        variables = self._inheritance.added_to(variables, only_workspace=only_compiles)
        if self._overlay is not None and "TMPDIR" in variables:
            variables["TMPDIR"] = native.temporary_folder(self._overlay, variables["TMPDIR"])
        return variables

    def _command(self, words: Sequence[Path], cwd: Path | None = None) -> list[Path]:
        return list(words) if self._overlay is None else native.command(self._overlay, words, cwd)

    def _program(self, path: Path | int | None) -> Path | int | None:
        return path if path is None or isinstance(path, int) else self._command([path])[0]


def _starting_module() -> str:
    """Return the name of the module that is starting a process."""
    names = (str(frame.f_globals.get("__name__")) for frame, _ in traceback.walk_stack(sys._getframe()))
    return next((name for name in names if name not in (__name__, patching.__name__, "subprocess", "os")), "")
