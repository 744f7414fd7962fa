"""Check that kernels can be compiled: by the C compiler, and by Triton's compiler for each target."""

from __future__ import annotations

import glob
import os
import platform
import shutil
import subprocess
import sysconfig
from collections.abc import Iterator

from tritoncompat._base import settings
from tritoncompat._shim.probes.session import Record, Session
from tritoncompat._tools.doctor import tools, variables
from tritoncompat._tools.doctor.checks import UNKNOWN, Check, unsetting
from tritoncompat._tools.doctor.installation import Installation
from tritoncompat._triton.targets import Target


def c_compiler(installation: Installation) -> Check:
    """Check the compiler with which Triton builds its launcher: $CC, else gcc, else clang."""
    name = os.environ.get("CC")
    # The port for Windows brings its own.
    own = glob.glob(os.path.join(glob.escape(str(installation.found.path)), "runtime", "tcc", "tcc*"))
    if own and not name:
        return Check("c_compiler", "ok", f"This Triton brings its own: {own[0]}")
    compiler = shutil.which(name) if name else shutil.which("gcc") or shutil.which("clang")
    if compiler is None:
        what = f"CC names {name!r}, which is no program" if name else "There is no C compiler on PATH"
        return Check(
            "c_compiler", "fault", f"{what}, and a launch needs one.", "Install gcc, or set CC to a C compiler."
        )
    # Debian's default scheme names a folder that has no headers. Triton makes the same exception.
    scheme = "posix_prefix" if sysconfig.get_default_scheme() == "posix_local" else sysconfig.get_default_scheme()
    include = sysconfig.get_paths(scheme)["include"]
    if not os.path.exists(os.path.join(include, "Python.h")):
        cure = f"Install Python's headers: the package python{sysconfig.get_python_version()}-dev on Debian."
        return Check("python_h", "fault", f"There is no Python.h in {include}, and a launch needs it.", cure)
    if os.name == "nt":
        return Check("c_compiler", "remark", f"{compiler} was not tried.")
    if failure := _failure_of(compiler, include):
        cure = "Install gcc with the C library's headers (build-essential on Debian), or set CC to a working compiler."
        what = f"{compiler}, which CC names," if name else compiler
        return Check("c_compiler", "fault", f"{what} cannot compile Python.h: {failure}", cure)
    return Check("c_compiler", "ok", f"{compiler} compiles Python.h.")


def _failure_of(compiler: str, include: str) -> str:
    """Compile Python.h. Return the end of the error, or "" if it works."""
    command = [compiler, "-fsyntax-only", f"-I{include}", "-xc", "-"]
    try:
        done = subprocess.run(
            command, input=b"#include <Python.h>\n", capture_output=True, timeout=settings.probe_timeout()
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    if done.returncode:
        return done.stderr.decode(errors="replace").strip()[-300:] or f"status {done.returncode}"
    return ""


def language(installation: Installation) -> Iterator[Check]:
    """Check that a loop compiles. A Triton that is older than this Python may read only part of its syntax."""
    with Session(Target.parse("sm_80")) as session:
        errors = session.job("forms").get("value")
    error = errors.get("loop") if isinstance(errors, dict) else None
    if error and "'ast'" in error:
        message = f"This Triton cannot compile `for i in range(n)` on Python {platform.python_version()}: {error}"
        yield Check("python", "fault", message, installation.upgrade())
    elif error:
        yield Check("python", "fault", f"This Triton cannot compile `for i in range(n)`: {error}", UNKNOWN)


def target(gpu: Target, installation: Installation) -> Iterator[Check]:
    """Check that a plain kernel and an fp16 `tl.dot` compile for a GPU."""
    with Session(gpu) as session:
        control = session.control()
        dot = session.feature("dot.fp16") if control["status"] == "native" else None
    if dot is None:
        yield _cause_of(control, gpu, installation)
        return
    yield Check("target", "ok", f"A kernel compiles for {gpu}.")
    cure = f"Use a Triton for which `tritoncompat report --target {gpu}` shows dot.fp16 as native."
    if dot["status"] == "unsupported":
        message = f"An fp16 tl.dot fails for {gpu} on this Triton: {dot['reason']}."
        if names := variables.behind_failure(gpu, installation, "dot.fp16"):
            message = f"{message} It compiles without {names}."
            cure = unsetting(names)
        yield Check("dot", "fault", message, cure)
    elif dot["status"] == "emulated":
        yield Check("dot", "remark", f"This Triton does not use matrix units for an fp16 tl.dot on {gpu}.", cure)


def _cause_of(control: Record, gpu: Target, installation: Installation) -> Check:
    """Explain why even the plain kernel does not compile for a GPU."""
    reason = control["reason"]
    if gpu.backend not in ("cuda", "hip"):
        return Check("target", "remark", f"Whether a kernel compiles for {gpu} is unknown: {reason}.")
    mismatch = tools.mismatch(f"{reason}\n{control['evidence']}", gpu, installation)
    if control["status"] == "unknown":
        message = f"Whether a kernel compiles for {gpu} is unknown: {reason}."
    elif mismatch is not None:
        message = f"{mismatch.finding}: {reason}."
    else:
        message = f"No kernel compiles for {gpu}: {reason}."
    if names := variables.behind_failure(gpu, installation):
        return Check("target", "fault", f"{message} A kernel compiles without {names}.", unsetting(names))
    if damage := installation.damage():
        return Check("target", "fault", f"{message} {damage.problem}", damage.cure)
    return Check("target", "fault", message, mismatch.cure if mismatch else UNKNOWN)
