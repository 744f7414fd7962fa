"""Triton's own launcher, built against a GPU driver whose functions succeed and do nothing.

Which arguments a launcher takes differs between releases, and is decided in C. So that code is built and called.
"""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import os
import re
import shlex
import shutil
import subprocess
import sysconfig
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import ModuleType

from tritoncompat._base.messages import diagnostics
from tritoncompat._triton import backends
from tritoncompat._triton.targets import Target
from tritoncompat.errors import UnsupportedError

# The launchers reach their driver through the linker and through dlsym, and HIP's also through hipGetProcAddress.
_DRIVER = """
#include <string.h>
static int succeed(void) { return 0; }
static int get_version(int *version) { *version = 70000000; return 0; }
static int get_address(const char *name, void **address) { *address = succeed; return 0; }
void *no_dlopen(const char *path, int flags) { return succeed; }
int no_dlclose(void *library) { return 0; }
char *no_dlerror(void) { return 0; }
void *no_dlsym(void *library, const char *name) {
    if (!strcmp(name, "hipDriverGetVersion")) return get_version;
    return strcmp(name, "hipGetProcAddress") ? (void *)succeed : (void *)get_address;
}
"""
_LOADER_CALLS = [f"-D{name}=no_{name}" for name in ("dlopen", "dlclose", "dlerror", "dlsym")]


def launcher(target: Target, source: object, metadata: object) -> Callable[..., None]:
    """Return what the real driver's `launcher_cls` would. The active driver's `utils` must lead to `utils` below."""
    with _building_without_driver(target) as members:
        made: Callable[..., None] = _class_named(members, "Launcher")(source, metadata)
    return made


@functools.cache
def utils(target: Target) -> object:
    """Return the real driver's `utils`."""
    with _building_without_driver(target) as members:
        kind = _class_named(members, "Utils")
        made: object = object.__new__(kind)  # Triton's own instance is left for a real driver
        vars(kind)["__init__"](made)
    return made


@contextlib.contextmanager
def _building_without_driver(target: Target) -> Iterator[dict[str, object]]:
    """Yield the names of the backend's driver module, in which the functions that need a real driver are ours."""
    members = backends.driver_globals(target)
    folder = os.path.dirname(members["__file__"])

    def from_source(src: str, name: str, *, include_dirs: Sequence[str] | None = None, **options: object) -> ModuleType:
        return _build(src, name, (folder, f"{folder}/include", *(include_dirs or ())))

    ours = {
        "compile_module_from_src": from_source,
        "compile_module_from_file": lambda src_path, **options: from_source(Path(src_path).read_text(), **options),
        "library_dirs": list,
        "_get_path_to_hip_runtime_dylib": lambda: "libamdhip64.so",
    }
    originals = {name: members[name] for name in ours if name in members}  # each release has some of them
    members.update({name: ours[name] for name in originals})
    try:
        yield members
    finally:
        members.update(originals)


def _class_named(members: dict[str, object], ending: str) -> type:
    return next(value for name, value in members.items() if name.endswith(ending) and isinstance(value, type))


@functools.cache
def _build(source: str, name: str, include_folders: tuple[str, ...]) -> ModuleType:
    """Compile one of Triton's C modules, with a stub for each function of the driver that it calls, and load it."""
    compiler = os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")
    if compiler is None:
        raise UnsupportedError("it needs a C compiler, as it does on a GPU. Install gcc, or set CC")
    includes = [f"-I{folder}" for folder in (*include_folders, sysconfig.get_path("include", "posix_prefix"))]

    with tempfile.TemporaryDirectory() as folder:

        def compile_in_folder(*words: str) -> None:
            command = [*shlex.split(compiler), "-fPIC", "-w", *words]
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
            if done.returncode:
                raise UnsupportedError(f"it did not build: {next(iter(diagnostics(done.stderr)), done.stderr[-200:])}")

        Path(folder, "module.c").write_text(source)
        compile_in_folder("-c", "module.c", *includes, *_LOADER_CALLS)
        called = set(re.findall(rb"(?<=\0)cu[A-Z]\w+(?=\0)", Path(folder, "module.o").read_bytes()))
        stubs = [f"__attribute__((weak)) int {each.decode()}(void) {{ return 0; }}" for each in called]
        Path(folder, "driver.c").write_text("\n".join([_DRIVER, *stubs]))
        # Hidden, so that no call goes to a real driver that the process has loaded.
        compile_in_folder("-shared", "-fvisibility=hidden", "module.o", "driver.c", "-o", "module.so")
        spec = importlib.util.spec_from_file_location(name, os.path.join(folder, "module.so"))
        assert spec is not None
        return importlib.util.module_from_spec(spec)
