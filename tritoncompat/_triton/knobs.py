"""The environment variables and knobs that steer Triton. Only a child process ever writes one."""

from __future__ import annotations

import contextlib
import ctypes
import operator
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from tritoncompat._base import dict_versions, files, settings

_PREFIXES = (
    *("TRITON_", "AMDGCN_", "NVPTX_", "MLIR_", "LLVM_", "PTXAS_"),
    *("DISABLE_LLVM", "DISABLE_MMA", "DISABLE_PTXAS", "DISABLE_FAST_RED", "USE_IR_LOC", "USE_TTGIR_LOC", "USE_PTX_LOC"),
    *("ENABLE_LHS_TO_TMEM", "ENABLE_PINGPONG", "ENABLE_TILE", "ALLOW_LHS_TMEM", "STORE_TMEM", "OPTIMIZE_EPILOGUE"),
)
# These choose where files go and what is run or printed, never what the compiler emits.
_NO_EFFECT_ON_CODE = frozenset(
    f"TRITON_{name}"
    for name in (
        "CACHE_DIR",
        "HOME",
        "DUMP_DIR",
        "INTERPRET",
        "PRINT_AUTOTUNING",
        "CACHE_AUTOTUNING",
        "ALWAYS_COMPILE",
        "LIBCUDA_PATH",
    )
)
_GROUPS_WITHOUT_EFFECT = frozenset({"autotuning", "build", "cache", "proton", "redis"})
_PLAIN = (bool, int, float, str, type(None))


def is_variable(name: str) -> bool:
    return name.startswith(_PREFIXES)


def variables(environment: Mapping[str, str] | None = None) -> dict[str, str]:
    """Return the variables that are addressed to Triton, by default of this process."""
    environment = os.environ if environment is None else environment
    return {name: environment.get(name, "") for name in sorted(environment) if is_variable(name)}


def assigned_knobs() -> dict[str, object]:
    """Return the knobs that code has set, as {"amd.use_async_copy": True}. They win over the environment."""
    return {
        f"{name}.{knob}": value
        for name, group in _groups().items()
        for knob, value in sorted(vars(group).items())
        if isinstance(value, _PLAIN)
        and not (value is None and knob.endswith(("hook", "listener")))
        and _variable_of(group, knob) not in _NO_EFFECT_ON_CODE
    }


def watch() -> Callable[[], bool]:
    """Return a function that says whether the environment and Triton's knobs are still as they are now.

    Call this before working out what depends on them. The function is quick enough for each launch, because it looks
    at no single variable. So it also reports a change of one that is not Triton's.
    """
    modules = sys.modules
    environ = os.environ
    groups = {name: group for name, group in _groups().items() if name not in _GROUPS_WITHOUT_EFFECT}
    live: list[Any] = [vars(group) for group in groups.values()]
    # No public view of the environment is both exact and fast. Comparing `os.environ` itself decodes every entry.
    variables_now = getattr(environ, "_data", environ)
    version = dict_versions.version_of(variables_now)
    if version is None:
        live.append(variables_now)  # comparing it with a copy takes about 15 ns for each variable
        version = ctypes.c_uint64()
    first_version = version.value
    copies = [each.copy() for each in live]

    if not groups:

        def is_unchanged_without_knobs() -> bool:
            has_same_values = version.value == first_version and live == copies
            return has_same_values and os.environ is environ and "triton.knobs" not in modules

        return is_unchanged_without_knobs

    # A program may also put a whole new group in the module, as Triton's own test fixtures do.
    module = vars(modules["triton.knobs"])
    read_groups = operator.itemgetter(*groups)
    groups_now = read_groups(module)

    def is_unchanged() -> bool:
        has_same_values = version.value == first_version and live == copies
        return has_same_values and os.environ is environ and read_groups(module) == groups_now

    return is_unchanged


def is_on(knob: str, variable: str) -> bool:
    """Return the value of a boolean knob such as "runtime.interpret", or before 3.4 of its variable."""
    name, _, knob = knob.partition(".")
    group = _groups().get(name)
    return bool(getattr(group, knob)) if group is not None else os.environ.get(variable) == "1"


def state() -> list[list[object]]:
    """Return the name and value of each setting that can change what Triton emits. A file counts by its contents."""
    in_environment = {name: value for name, value in variables().items() if name not in _NO_EFFECT_ON_CODE}
    pairs: list[list[object]] = []
    for name, value in {**in_environment, **assigned_knobs()}.items():
        digest = files.file_digest(value) if isinstance(value, str) and os.sep in value else ""
        pairs.append([name, digest or value])
    return pairs


def effective_knobs() -> dict[str, object]:
    """Return the value of each compiler knob of the loaded Triton, except the paths of its own tools."""
    values: dict[str, object] = {}
    for name, group in _groups().items():
        if name in ("amd", "nvidia", "language", "compilation"):
            for knob, descriptor in getattr(group, "knob_descriptors", {}).items():
                # Reading a tool's knob would start the tool.
                if "tool" not in type(descriptor).__name__ and isinstance(value := getattr(group, knob), _PLAIN):
                    values[f"{name}.{knob}"] = value
    return values


def cache_directory() -> str:
    """Return the folder in which Triton keeps compiled kernels."""
    if "cache" in (groups := _groups()):
        return str(groups["cache"].dir)
    home = os.environ.get("TRITON_HOME") or os.path.expanduser("~")
    return os.environ.get("TRITON_CACHE_DIR", "").strip() or os.path.join(home, ".triton", "cache")


def child_environment() -> dict[str, str]:
    """Return the environment in which a child compiles as this process would."""
    return {name: value for name, value in os.environ.items() if name not in ("TRITON_INTERPRET", settings.PROGRAM)}


def adopt(knobs: Mapping[str, object]) -> None:
    """In a child: take over the parent's `assigned_knobs`."""
    groups = _groups()
    for path, value in knobs.items():
        name, knob = path.split(".")
        vars(groups[name])[knob] = value


@contextlib.contextmanager
def switched(variable: str | None, value: str) -> Iterator[None]:
    """In a child: set a variable for the block, whatever the environment and the knobs say. None sets nothing."""
    if variable is None:
        yield
        return
    environment = dict(os.environ)
    assigned = {name: dict(vars(group)) for name, group in _groups().items()}
    os.environ[variable] = value
    for group in _groups().values():
        # An assigned knob would win over its variable.
        for knob in [knob for knob in vars(group) if _variable_of(group, knob) == variable]:
            del vars(group)[knob]
    _forget_switches()
    try:
        yield
    finally:
        os.environ.pop(variable)
        os.environ.update(environment)
        for name, group in _groups().items():
            vars(group).update(assigned[name])
        _forget_switches()


@contextlib.contextmanager
def cache_in(folder: str) -> Iterator[None]:
    """In a child: have Triton keep its kernels in this folder for a while, whatever the program has chosen."""
    with (
        switched("TRITON_CACHE_DIR", folder),
        switched("TRITON_CACHE_MANAGER", "triton.runtime.cache:FileCacheManager"),
    ):
        yield


def _groups() -> dict[str, Any]:
    """Return the knob groups of the loaded Triton, by name. There are none before 3.4."""
    held = getattr(sys.modules.get("triton.knobs"), "__dict__", {})
    base = held.get("base_knobs")
    return {name: group for name, group in held.items() if isinstance(base, type) and isinstance(group, base)}


def _variable_of(group: object, knob: str) -> str | None:
    """Return the environment variable that a knob reads, if it reads one."""
    return getattr(vars(type(group)).get(knob), "key", None)


def _forget_switches() -> None:
    """Have the backends read their variables again. 3.3 reads AMDGCN_USE_BUFFER_OPS through an `lru_cache`."""
    for backend in sys.modules["triton.backends"].backends.values():
        for member in vars(backend.compiler).values():
            if clear := getattr(getattr(member, "__func__", None), "cache_clear", None):
                clear()
