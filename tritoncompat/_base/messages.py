"""Warnings, and the wording that they share with errors."""

from __future__ import annotations

import contextlib
import re
import sys
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from tritoncompat._base import secrets

_MOST_SUGGESTIONS = 7
_NOT_THE_CALLERS = re.compile(r"(tritoncompat|triton|contextlib|functools|torch\._dynamo\.eval_frame)(\.|$)")
_DIAGNOSTIC = re.compile(r"\berror\b *:|LLVM ERROR|Assertion|UNREACHABLE|not a recognized processor")
_HEADING = re.compile(r"^\s*$|^\W*-{8}.*-{8}\W*$|encounters error:$")  # as Ascend's fork frames an error

MACHINE_TROUBLE = re.compile(
    "No space left|Disk quota|Cannot allocate memory|[Oo]ut of memory|bad_alloc|Resource temporarily unavailable"
    "|Too many open files|Read-only file system|Permission denied|Could not open output|Cannot find ptxas"
    "|Stale file handle|Input/output error"
    # A signal from outside, as Python or a shell reports it, and a shell that cannot start the tool.
    r"|error code (?:-(?:1|2|9|15|24|25)|12[679]|130|137|143|15[23])\b"
)
"""Matches the text of a failure that lies in the machine, and says nothing of the kernel or of Triton."""

GPU_LIBRARY = r"lib(cuda|cudart|cublas\w*|cudnn|nvrtc|nccl|amdhip64|(torch|c10)_(cuda|hip))\.so|symbol: \S*(cuda|hip)"
_NEEDS_A_GPU = re.compile(
    rf"{GPU_LIBRARY}|must be (a|on)( a)? CUDA|is_cuda\(\)|(CUDA|HIP) (error|driver)|no NVIDIA driver|no CUDA-capable"
    r"|compiled with CUDA|No CUDA GPUs|'_OpNamespace' '\w+' object has no|with Meta tensors|from the 'Meta' backend"
    r"|CUDA_HOME|cudaError|is a GPU extension"
)

# An item for each open block of `warnings_never_raise`, in any thread.
_never_raising: list[None] = []


def printable(text: str, *, keep: str = "") -> str:
    """Spell out control characters and line breaks, since paths and a report's values come from anyone."""
    if text.isprintable():
        return text
    keep += "\N{NO-BREAK SPACE}"
    return "".join(each if each.isprintable() or each in keep else ascii(each)[1:-1] for each in text)


def warn(message: str, *, is_advice: bool = False) -> None:
    """Give a `RuntimeWarning` that points at the caller's own code.

    Where a filter makes it an error, it is still only shown if it is advice, or if we run `warnings_never_raise`.
    """
    level = 1
    frame = sys._getframe()
    while frame.f_back is not None and _NOT_THE_CALLERS.match(str(frame.f_globals.get("__name__"))):
        level += 1
        frame = frame.f_back
    try:
        warnings.warn(printable(secrets.hide(message), keep="\n"), RuntimeWarning, stacklevel=level)
    except RuntimeWarning as warning:
        if not (is_advice or _never_raising):
            raise
        warnings.showwarning(warning, RuntimeWarning, frame.f_code.co_filename, frame.f_lineno)


@contextlib.contextmanager
def warnings_never_raise() -> Iterator[None]:
    """Mark a program whose filters were not written with this library in mind, and so must not stop it."""
    marks = _never_raising  # the block may end as Python shuts down, when this module's globals are gone
    marks.append(None)
    try:
        yield
    finally:
        marks.pop()


@dataclass(eq=False)
class Warnings:
    """Gives the warnings of one owner, each topic once."""

    _topics: set[object] = field(default_factory=set, init=False)

    def is_new(self, topic: object) -> bool:
        """Say whether this is the first time that a topic comes up."""
        new = topic not in self._topics
        self._topics.add(topic)
        return new

    def warn(self, message: str, once: object = None, *, is_advice: bool = False) -> None:
        if once is None or self.is_new(once):
            warn(message, is_advice=is_advice)


def causes(error: BaseException) -> list[BaseException]:
    """Return an error and its chain of causes, from the outside in."""
    chain = [error]
    while (cause := chain[-1].__cause__) is not None:
        chain.append(cause)
    return chain


def needs_a_gpu(failure: BaseException | str) -> bool:
    """Say whether an error, or a program's last words, look like those of native code that has met no GPU."""
    texts = [failure] if isinstance(failure, str) else [str(cause) for cause in causes(failure)]
    return any(_NEEDS_A_GPU.search(text) for text in texts)


def did_you_mean(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str:
    """Return a sentence, with a leading space, that offers the choices nearest to `word`, or "" if none is near."""
    import difflib

    by_lower = {choice.lower(): choice for choice in choices}
    near = difflib.get_close_matches(word.lower(), by_lower, n=3, cutoff=cutoff)
    if len(word) > 2:  # a shorter word is part of too many
        containing = [choice for choice in by_lower if word.lower() in choice and choice not in near]
        near = [*near, *containing][:_MOST_SUGGESTIONS]
    return f" Did you mean {', '.join(by_lower[choice] for choice in near)}?" if near else ""


def diagnostics(output: str) -> list[str]:
    """Return the first few lines that name a fault in a compiler's output. Its error says only that a pass failed."""
    lines = output.splitlines()
    found = []
    for number, line in enumerate(lines):
        if _DIAGNOSTIC.search(line):
            found.append(line.strip()[-300:])
            if "invalid instruction" in line:  # the assembler quotes it on the next line
                found.extend(quoted.strip() for quoted in lines[number + 1 : number + 2])
    return list(dict.fromkeys(found))[:4]


def summary(error: BaseException) -> str:
    """Return one line for an error: its innermost cause, without the source excerpt that Triton puts first."""
    chain = causes(error)
    # A tool's exit status says less than the error that Triton has made of its output.
    error = next((each for each in reversed(chain) if not hasattr(each, "returncode")), chain[-1])
    text = str(getattr(error, "error_message", None) or error).strip()
    lines = [line for line in text.splitlines() if not _HEADING.search(line)] or [text]
    line = next((line for line in lines if "; error" in line or "fatal" in line), lines[0])
    return f"{type(error).__name__}: {' '.join(line.split())}".removesuffix(": ")
