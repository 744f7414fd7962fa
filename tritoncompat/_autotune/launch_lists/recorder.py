"""Add each distinct launch of this process to a launch list."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from tritoncompat._autotune.launch_lists import entries, launch_list
from tritoncompat._autotune.launch_lists.launch_list import Entry
from tritoncompat._autotune.launch_lists.names import Unlistable
from tritoncompat._autotune.memory.snapshots import untraced
from tritoncompat._base.messages import Warnings, summary, warn
from tritoncompat._prune import specs
from tritoncompat._triton import kernels
from tritoncompat._triton.protocols import Arguments, Kernel
from tritoncompat.errors import InputError

_advise = functools.partial(warn, is_advice=True)


class Recorder:
    """Reads a launch list, whose `entries` it keeps, and adds to it. Recording never stops the program.

    `tell` gets one message for each kernel of which a launch cannot be listed.
    """

    def __init__(self, path: str, tell: Callable[[str], None] = _advise) -> None:
        self._tell = tell
        self._file = launch_list.at(path)
        self.entries = self._file.read()
        self._listed = {_identity(entry, target) for entry in self.entries for target in entry["targets"]}
        self._seen: set[tuple[int, int]] = set()  # the ids of a kernel and of one of its binaries
        self._warnings = Warnings()

    def launched(
        self, kernel: Kernel, compiled: object, args: Sequence[object], kwargs: Arguments, *, is_new: bool = False
    ) -> None:
        """Note a launch, which `is_new` if it has tuned a key. Any other with a known binary costs next to nothing."""
        if is_new or (id(kernel), id(compiled)) not in self._seen:
            if compiled is not None:
                self._seen.add((id(kernel), id(compiled)))
            self.record(kernel, args, kwargs)

    @untraced
    def record(self, kernel: Kernel, args: Sequence[object], kwargs: Arguments) -> None:
        """Add a call of a kernel's `run` to the file, unless that has one like it."""
        try:
            target = specs.live_target(kernel)
            if target is None:
                raise Unlistable("it runs in the interpreter")
            entry = entries.describe(kernel, args, kwargs, target)
            identity = _identity(entry, str(target))
            if identity not in self._listed:
                self._listed.add(identity)
                self._file.add([entry])
        except InputError as error:
            self._tell_once("", f"New launches are not recorded. {error}")
        except Exception as error:
            name = kernels.name_of(kernel)
            reason = error if isinstance(error, Unlistable) else summary(error)
            self._tell_once(name, f"A launch of {name} is not in {self._file.path}: {reason}.")

    def _tell_once(self, topic: str, message: str) -> None:
        if self._warnings.is_new(topic):
            self._tell(message)


def _identity(entry: Entry, target: str) -> tuple[object, ...]:
    return *launch_list.FORMAT.order(entry), entry["parameters"], target
