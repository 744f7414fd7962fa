"""What an entry of the catalogue is made of. This module imports no Triton."""

from __future__ import annotations

import ast
import contextlib
import textwrap
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import TypeVar

from tritoncompat._base import messages
from tritoncompat._install.polyfills import usage
from tritoncompat._install.polyfills.site import Call, Operation, Site

_Node = TypeVar("_Node", bound=ast.AST)

NameHook = Callable[[Site, str], object]
AttributeHook = Callable[[Site, object, str], object]
CallHook = Callable[[Site, Call], object]
FailedCallHook = Callable[[Site, Call, Exception], object]
OperatorHook = Callable[[Site, Operation], object]
FailedOperatorHook = Callable[[Site, Operation, Exception], object]
RefusalHook = Callable[[Exception, ast.FunctionDef], str | None]
InstallHook = Callable[[ExitStack], None]


@dataclass(frozen=True)
class Rename:
    """A rewrite: use the dotted name `new` in place of `old`."""

    old: str
    new: str


@dataclass(frozen=True)
class DropKeyword:
    """A rewrite: leave a keyword out of each call of the function with this dotted name."""

    function: str
    keyword: str


@dataclass(frozen=True)
class RenameKeyword:
    """A rewrite: give a keyword its new name in each call of the function with this dotted name."""

    function: str
    old: str
    new: str


@dataclass(frozen=True)
class ScanRule:
    """A rewrite that needs more than a table, and that this rule of `scan` makes."""

    rule: str


Rewrite = Rename | DropKeyword | RenameKeyword | ScanRule


@contextlib.contextmanager
def unless_broken(subject: str) -> Iterator[None]:
    """Turn an error of this block into a warning that the subject is off.

    Polyfills lean on Triton's internals. One that a new release has broken must stop neither the others nor a program
    that does not need it.
    """
    try:
        yield
    except Exception as error:
        messages.warn(
            f"{subject} is off, since this Triton differs from the ones that tritoncompat knows: "
            f"{messages.summary(error)}. Please report this, with the output of `tritoncompat report`."
        )


def _always() -> bool:
    return True


def _as_module(source: str) -> str:
    return f"import triton\nimport triton.language as tl\n\n{textwrap.dedent(source).strip()}\n"


@dataclass(frozen=True)
class Sample:
    """A small program for another release, with its result by a reference outside Triton.

    `source` defines `kernel(x_ptr, out_ptr)`, which is launched with one program. It may define `launch(x, out)` to
    launch in another way. `x` is a flat tensor of `given`, and `out` must end up as `expected`.
    """

    source: str
    given: Sequence[float]
    expected: Sequence[float]
    given_type: str = "fp32"
    expected_type: str = "fp32"
    tolerance: float = 0.0
    """The error that is allowed, both absolute and relative."""
    interpreted: bool = True
    """Whether Triton's interpreter can run it, and is a sound judge of the result."""
    min_capability: int = 80
    """The oldest NVIDIA GPU that can run it."""
    amd: bool = True
    """Whether it compiles for AMD's GPUs too."""
    applies: Callable[[], bool] = _always
    """Whether the installed Triton either takes the sample or can be made to."""

    @property
    def module(self) -> str:
        """The text of the whole module."""
        return _as_module(self.source)


@dataclass(frozen=True)
class HostSample:
    """Host code for another release. `source` defines `result()`, which must return `expected`."""

    source: str
    expected: object
    needs_gpu: bool = False
    applies: Callable[[], bool] = _always
    """Whether the installed Triton either takes the sample or can be made to."""

    @property
    def module(self) -> str:
        """The text of the whole module."""
        return _as_module(self.source)


@dataclass
class Hooks:
    """The functions that an entry has registered, by the event that they answer."""

    missing_name: list[NameHook] = field(default_factory=list)
    missing_attribute: list[AttributeHook] = field(default_factory=list)
    call: list[CallHook] = field(default_factory=list)
    failed_call: list[FailedCallHook] = field(default_factory=list)
    operator: list[OperatorHook] = field(default_factory=list)
    failed_operator: list[FailedOperatorHook] = field(default_factory=list)
    node: dict[type[ast.AST], list[Callable[..., object]]] = field(default_factory=dict)
    refusal: list[RefusalHook] = field(default_factory=list)
    install: list[InstallHook] = field(default_factory=list)


@dataclass(eq=False, kw_only=True)
class Polyfill:
    """One difference between Triton's releases, and all that this library knows about it.

    The `on_...` methods are decorators that register hooks. A hook for kernels returns `NotImplemented` to decline.
    Any other result is the value of the expression, and counts as a use of the entry.
    """

    name: str
    summary: str
    """A sentence or two of Markdown, for the docs."""
    needed: Callable[[], bool]
    """The probe, which says whether the installed Triton needs this entry. Ask it through `is_needed`."""
    samples: Sequence[Sample | HostSample] = ()
    rewrites: Sequence[Rewrite] = ()
    supplies: Sequence[str] = ()
    """The dotted names that it fills in, which may be patterns of `fnmatch`."""
    symptoms: Sequence[str] = ()
    """Regular expressions for the errors of host code that it cures, which are searched in "TypeName: message"."""
    last_resort: int = 0
    """Above 0, the entry is a dialect: another release's rules for a whole kernel. Dialects are tried only when the
    ordinary entries do not suffice, one at a time, and in the order of this number."""
    implies: Sequence[str] = ()
    """The dialects of the releases that take this entry's form, by name. A kernel that uses it gets one of them."""
    distrusts: Callable[[ast.FunctionDef], bool] | None = None
    """Says whether stock Triton may compile a function wrongly, or abort on it. Its hooks then apply from the start."""
    mentions: str = ""
    """A word that the source of every distrusted function holds. It spares other functions the probe.

    If it is the name of a function of `tl`, `distrusts` sees that spelled `tl.name`, whatever the source calls it.
    """
    is_correction: bool = False
    """Whether it changes what stock Triton takes without an error. That goes without saying where it `distrusts`."""
    hooks: Hooks = field(default_factory=Hooks, init=False, repr=False)
    _is_needed: bool | None = field(default=None, init=False, repr=False)

    def is_needed(self) -> bool:
        """Run the probe, once. The answer is kept, since the entry's own patches would change it."""
        if self._is_needed is None:
            is_needed = False
            # A probe's sample may use other entries, and those uses are not the program's.
            with unless_broken(f"The polyfill {self.name}"), usage.apart():
                is_needed = bool(self.needed())
            self._is_needed = is_needed
        return self._is_needed

    def note_use(self) -> None:
        """Record that host code has used this entry. The package is that of the nearest caller outside Triton."""
        usage.note(self.name, usage.calling_package())

    def on_missing_name(self, hook: NameHook) -> NameHook:
        """Register a hook for a bare name that the compiler refuses or does not find."""
        self.hooks.missing_name.append(hook)
        return hook

    def on_missing_attribute(self, hook: AttributeHook) -> AttributeHook:
        """Register a hook for an attribute that its owner lacks."""
        self.hooks.missing_attribute.append(hook)
        return hook

    def on_call(self, hook: CallHook) -> CallHook:
        """Register a hook that sees each call before Triton does, where the entry is needed."""
        self.hooks.call.append(hook)
        return hook

    def on_failed_call(self, hook: FailedCallHook) -> FailedCallHook:
        """Register a hook for a call that raised. It gets the first error in the chain of causes."""
        self.hooks.failed_call.append(hook)
        return hook

    def on_operator(self, hook: OperatorHook) -> OperatorHook:
        """Register a hook that sees each binary operator and comparison before Triton does, where it is needed."""
        self.hooks.operator.append(hook)
        return hook

    def on_failed_operator(self, hook: FailedOperatorHook) -> FailedOperatorHook:
        """Register a hook for a binary operator or a comparison that raised."""
        self.hooks.failed_operator.append(hook)
        return hook

    def on_node(
        self, *kinds: type[_Node]
    ) -> Callable[[Callable[[Site, _Node], object]], Callable[[Site, _Node], object]]:
        """Register a hook that sees each syntax node of these kinds before the compiler does, where it is needed."""

        def register(hook: Callable[[Site, _Node], object]) -> Callable[[Site, _Node], object]:
            for kind in kinds:
                self.hooks.node.setdefault(kind, []).append(hook)
            return hook

        return register

    def on_refusal(self, hook: RefusalHook) -> RefusalHook:
        """Register a hook that may return a note for the error of a function that no entry could make compile."""
        self.hooks.refusal.append(hook)
        return hook

    def on_install(self, hook: InstallHook) -> InstallHook:
        """Register a hook that patches the host's side of Triton, where the entry is needed."""
        self.hooks.install.append(hook)
        return hook
