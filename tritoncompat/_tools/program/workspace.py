"""In the command: the folder of one run of a program, which holds all that the run writes."""

from __future__ import annotations

import contextlib
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tritoncompat._prune import scheduler
from tritoncompat._tools.program import hooked, sandbox
from tritoncompat._tools.program.children import TEMPORARY, WORKSPACE
from tritoncompat._tools.program.files import caches, landlock, overlay
from tritoncompat._tools.program.sandbox import Sandbox
from tritoncompat._triton import cache
from tritoncompat.errors import InputError

NO_SPACE = re.compile("No space left on device|Disk quota exceeded")

_NEARLY_FULL_BYTES = 2**16
_MEASURE_SECONDS = 0.25  # at least, and 20 times as long as measuring takes


@dataclass(frozen=True)
class FileOptions:
    """What the user allows a program. `limit` is for the bytes of one run's writes."""

    allow_writes: bool
    writable: Sequence[str]
    limit: int


@dataclass(frozen=True)
class Changes:
    """The existing files that a run has changed or removed, and its new files and folders. None of it was real."""

    protected: list[str] = field(default_factory=list)
    discarded: list[str] = field(default_factory=list)


def real_folders(options: FileOptions, box: Sandbox) -> dict[str, str] | None:
    """Return the folders in which writes are real, each with a pattern for the names. None means all of them.

    The kernel can allow writes only in a folder that exists, so those that are missing are made.
    """
    if options.allow_writes:
        return None
    folders = caches.of_downloads_and_builds()
    for path in folders:
        box.make_for_now(path)
    if locks := scheduler.lock_folder():  # by which all of this user's compiles share the cores
        folders[os.path.realpath(locks)] = caches.ANY_NAME
    for path in options.writable:
        try:
            box.make_for_now(os.path.realpath(path), must_succeed=True)
        except OSError as error:
            raise InputError(
                f"Cannot make the folder {path}: {error.strerror}. Name another for --writable."
            ) from error
    return folders | dict.fromkeys(map(os.path.realpath, options.writable), caches.ANY_NAME)


def full_disk() -> InputError:
    """Return the error for a temporary folder with no room left."""
    return InputError(
        f"There is no space left for the temporary folder, {tempfile.gettempdir()}. Make room there, or set TMPDIR to "
        "a folder on a larger disk."
    )


class Workspace:
    """The folder of one run, which is made here and may hold `limit` bytes.

    Outside it, only writes in the `real` folders reach the disk, or all writes if that is None.
    """

    def __init__(self, folder: str, real: Mapping[str, str] | None, limit: int) -> None:
        self.folder = folder
        self._real = None if real is None else {**real, folder: caches.ANY_NAME}
        self._limit = limit
        self._copies = os.path.join(folder, overlay.COPIES)
        self._temporary = os.path.realpath(tempfile.gettempdir())
        self._next_measure = 0.0
        os.makedirs(self._copies + self._temporary)
        os.mkdir(os.path.join(folder, overlay.MARKERS))
        if any(Path(self._temporary).is_relative_to(path) for path in real or ()):
            os.mkdir(os.path.join(folder, TEMPORARY))
        else:  # Native code sees this copy of the temporary folder and may write there. The link keeps its name short.
            os.symlink(self._copies + self._temporary, os.path.join(folder, TEMPORARY))
        Path(folder, hooked.MARK).write_bytes(b"\0")

    @property
    def variables(self) -> dict[str, str]:
        """The variables that the program needs here."""
        if self._real is None:
            return {}
        # Our cache would otherwise follow Triton's, which a program may move.
        return {"TMPDIR": os.path.join(self.folder, TEMPORARY), "TRITONCOMPAT_CACHE_DIR": cache.directory()}

    @property
    def options(self) -> dict[str, object]:
        """What `hooked.start` needs to know."""
        return {WORKSPACE: {"folder": self.folder, "real": self._real}}

    @property
    def is_confined(self) -> bool:
        """Whether the kernel refuses the writes that the overlay does not catch."""
        return self._real is not None and not landlock.problem()

    def start(self, start: Callable[[], subprocess.Popen[bytes]]) -> subprocess.Popen[bytes]:
        """Call `start`. If the kernel can see to that, the process that it starts can write only where it may."""
        return landlock.start_confined(start, self._real or ()) if self.is_confined else start()

    def check_room(self, *, is_last: bool = False) -> None:
        """Raise if the run has written more than its limit, or has filled the disk. It may be called often."""
        began = time.monotonic()
        if began < self._next_measure and not is_last:
            return
        sizes = {}
        for path in _files_in(self.folder):
            with contextlib.suppress(OSError):  # the program has removed it meanwhile
                sizes[path] = os.lstat(path).st_blocks * 512
        self._next_measure = began + max(_MEASURE_SECONDS, 20 * (time.monotonic() - began))
        if sum(sizes.values()) > self._limit:
            largest = max(sizes, key=sizes.__getitem__)
            name = largest.removeprefix(self._copies) if largest.startswith(self._copies) else "its output"
            raise InputError(
                f"The program has written more than the {self._limit / 2**30:.3g} GiB that one run may keep in the "
                f"temporary folder, most of all to {name}. Raise --max-disk, have the program save less, or let it "
                "write to a scratch folder with --writable."
            )
        disk = os.statvfs(self.folder)
        free = (disk.f_bavail if os.geteuid() else disk.f_bfree) * disk.f_frsize
        if disk.f_blocks and free < _NEARLY_FULL_BYTES:
            raise full_disk()

    def close(self) -> Changes:
        """Once the run has ended: keep what it has compiled, and throw away the rest."""
        written = [path.removeprefix(self._copies) for path in _files_in(self._copies)]
        removed = [os.fsdecode(marker.read_bytes()) for marker in Path(self.folder, overlay.MARKERS).iterdir()]
        caches.keep_compiled(self._copies, written)
        sandbox.remove(self.folder)
        known_caches = caches.of_compilers()
        changed = {path for path in (*written, *removed) if path and not caches.is_cached(path, known_caches)}
        protected = {path for path in changed if os.path.lexists(path)}
        new = {_outermost_new(path) for path in changed - protected}
        return Changes(sorted(protected), sorted(path for path in new if os.path.dirname(path) != self._temporary))


def _files_in(folder: str) -> Iterator[str]:
    """Yield all but the folders. A link to a folder counts as a file."""
    for parent, folders, names in os.walk(folder):
        links = [name for name in folders if os.path.islink(os.path.join(parent, name))]
        yield from (os.path.join(parent, name) for name in (*names, *links))


def _outermost_new(path: str) -> str:
    """Return the new folder that a new file lies in, or the file itself if its folder was there before."""
    while not os.path.lexists(os.path.dirname(path)):
        path = os.path.dirname(path)
    return path
