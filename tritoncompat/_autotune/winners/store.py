"""Keep the winners that this process has found, and those that it has loaded from files."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, field

from tritoncompat._autotune.winners import entries, file
from tritoncompat._autotune.winners.entries import Entry, Subject
from tritoncompat._base import files, settings
from tritoncompat._base.entry_files import EntryFile
from tritoncompat._base.locks import ForkSafeLock
from tritoncompat._base.messages import warn
from tritoncompat.errors import InputError


@dataclass
class _Store:
    loaded: dict[Subject, list[Entry]] = field(default_factory=dict)
    """The entries of all files, those of the last one first."""
    frozen: bool = False
    path_from_variable: str | None = None
    """The value of TRITONCOMPAT_WINNERS whose file has been loaded."""
    followed: EntryFile[Entry] | None = None
    """The file that gets each new winner at once, under `run --winners`."""
    own: dict[object, Entry] = field(default_factory=dict)
    """What `save_winners` writes."""
    unsaveable: dict[str, str] = field(default_factory=dict)
    """For each kernel with a winner that cannot be saved, the reason."""
    in_use: list[tuple[Subject, Callable[[], object]]] = field(default_factory=list)
    """How to make a tuner forget each winner that it has in memory, so that a loaded one can take its place."""


_store = _Store()
_lock = ForkSafeLock()


def save_winners(path: str | os.PathLike[str]) -> None:
    """Write every winner of this process to a JSON file, merged with what it holds. Many processes may at once."""
    with _lock:
        winners = list(_store.own.values())
        unsaveable = dict(_store.unsaveable)
    EntryFile(os.fspath(path), file.FORMAT).add(winners)
    for kernel, reason in unsaveable.items():
        warn(f"The winners of {kernel} are not in {os.fspath(path)}: {reason}. Use numbers or strings there.")


def load_winners(path: str | os.PathLike[str], *, frozen: bool = False) -> None:
    """Have every tuner use the winners in a file, before those of files loaded earlier.

    With `frozen`, nothing is timed until the next call: a new key takes the nearest saved key's winner, or else the
    first config that fits.
    """
    _load_variable()
    _load(file.read(os.fspath(path)), frozen)


def _load(winners: list[Entry], frozen: bool) -> None:
    by_subject: dict[Subject, list[Entry]] = {}
    for entry in winners:
        by_subject.setdefault(entries.subject(entry), []).append(entry)
    with _lock:
        for subject, group in by_subject.items():
            earlier = _store.loaded.get(subject, [])
            _store.loaded[subject] = group if earlier == group else [*group, *earlier]
        # Frozen winners must not depend on what was timed before, nor later ones on what was guessed while frozen.
        forgets_all = frozen or _store.frozen
        _store.frozen = frozen
        still_in_use = []
        for subject, forget in _store.in_use:
            if forgets_all or subject in by_subject:
                forget()
            else:
                still_in_use.append((subject, forget))
        _store.in_use = still_in_use


def _load_variable() -> None:
    """Load the file that TRITONCOMPAT_WINNERS names, unless that has been done."""
    path = settings.winners()
    with _lock:
        if path is not None and path != _store.path_from_variable:
            _load(file.read(path), _store.frozen)
            _store.path_from_variable = path


def is_frozen() -> bool:
    return _store.frozen or settings.frozen()


def has_loaded() -> bool:
    _load_variable()
    return bool(_store.loaded)


def loaded(subject: Subject) -> list[Entry]:
    _load_variable()
    return _store.loaded.get(subject, [])


def add(entry: Entry, *, is_news: bool = True) -> None:
    """Count a winner among this process's own. `is_news` is false for one that a loaded file has already."""
    with _lock:
        identity = entries.order(entry)
        _store.own[identity] = entries.merged(_store.own.get(identity), entry)
    if is_news and _store.followed is not None:
        try:
            _store.followed.add([entry])
        except InputError as error:  # the program has its winner, and must go on
            warn(f"{error} `save_winners` can still write the winners elsewhere.")


def check(path: str, *, frozen: bool) -> None:
    """Raise if `follow` could not use this file."""
    if frozen or os.path.exists(path):
        file.read(path)
    if not frozen:
        files.check_writable(path, "To use its winners and add none, pass frozen=True.")


def follow(path: str | None, *, frozen: bool) -> Callable[[], None]:
    """Use the winners in a file and, unless they are frozen, add each new one to it. Return a function to stop."""
    was_frozen = _store.frozen
    followed = None if path is None or frozen else EntryFile(path, file.FORMAT)
    if followed is not None:
        if winners := followed.read():
            _load_variable()
            _load(winners, frozen=False)
    elif path is not None:
        load_winners(path, frozen=True)
    _store.frozen = frozen or was_frozen
    _store.followed = followed

    def stop() -> None:
        _store.frozen = was_frozen
        _store.followed = None

    return stop


def note_in_use(subject: Subject, forget: Callable[[], object]) -> None:
    with _lock:
        _store.in_use.append((subject, forget))


def note_unsaveable(kernel: str, reason: str) -> None:
    with _lock:
        _store.unsaveable[kernel] = reason
