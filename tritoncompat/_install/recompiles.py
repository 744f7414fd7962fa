"""Notice a constexpr of a plain kernel that follows a size, so that the kernel is compiled again for each."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import TypeVar

from tritoncompat._autotune import runs
from tritoncompat._base.messages import warn
from tritoncompat._base.processes.forked import in_worker
from tritoncompat._triton import arguments, kernels
from tritoncompat._triton.protocols import JitFunction, SourceLike

T = TypeVar("T")

_VALUES_BEFORE_NOTE = 4
_LARGEST_MODE = 16  # a smaller number is more likely a mode or a count than a size


class Recompiles:
    """The sizes that each kernel's constexprs have had. A block's size is a power of two, and so does not count."""

    def __init__(self) -> None:
        # By the kernel's code, which a kernel that is defined again in each call of a function shares.
        self._sizes: defaultdict[object, defaultdict[str, set[int]]] = defaultdict(lambda: defaultdict(set))
        self._noted: set[object] = set()

    def note(self, function: JitFunction, values: Mapping[str, object]) -> str:
        """Count a launch with these arguments. Return a note once for each kernel, when it has had too many sizes."""
        code = function.fn.__code__
        if code in self._noted:
            return ""
        sizes = self._sizes[code]
        for name in kernels.constexpr_names(function):
            value = values.get(name)
            value = value.value if arguments.is_constexpr(value) else value
            if type(value) is int and value > _LARGEST_MODE and value.bit_count() > 1:
                sizes[name].add(value)
        names = [name for name, seen in sizes.items() if len(seen) >= _VALUES_BEFORE_NOTE]
        if not names:
            return ""
        self._noted.add(code)
        examples = ", ".join(map(str, sorted(sizes[names[0]])))
        return (
            f"{function.__name__} is compiled again for each value of the constexpr {' and '.join(names)}, which "
            f"follows a size ({examples} so far). Make it an ordinary argument, or round it with "
            "triton.next_power_of_2."
        )


def warning_of_sizes(around: Callable[..., T]) -> Callable[..., T]:
    """Wrap the function that `patches.compiles` takes, which only a launch that has to compile ever calls."""
    recompiles = Recompiles()

    def warn_and_compile(compile: Callable[..., object], source: SourceLike, **options: object) -> T:
        function = getattr(source, "fn", None)
        is_plain = function is not None and not in_worker() and not runs.is_under_tuner(function)
        if is_plain and (note := recompiles.note(source.fn, _constants_by_name(source))):
            warn(note, is_advice=True)
        return around(compile, source, **options)

    return warn_and_compile


def _constants_by_name(source: SourceLike) -> dict[str, object]:
    """Return the arguments that are compiled in. Each release keys them in one of three ways."""
    return {
        name: source.constants[key]
        for position, name in enumerate(source.fn.arg_names)
        for key in (position, name, (position,))
        if key in source.constants
    }
