"""What the installed Triton can do for a target."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping

from tritoncompat._shim.probes import catalogue
from tritoncompat._shim.probes.session import Session
from tritoncompat._shim.targets import is_live, resolve
from tritoncompat._shim.tracing import constant
from tritoncompat._triton import driver, knobs
from tritoncompat._triton.results import Answer, Status
from tritoncompat._triton.targets import Target, TargetLike
from tritoncompat.errors import UnsupportedError

_overrides: list[dict[str, Status]] = []

# Answers of `supports` by its arguments. Each comes with a function that says whether the settings are as they were,
# and, if it is about a live device, with one that says whether the GPU is. They are plain tuples, for speed.
_remembered: dict[object, tuple[bool, Callable[[], bool], Callable[[], bool] | None]] = {}


@constant
def features() -> tuple[str, ...]:
    """Return the names of the features that can be probed."""
    return tuple(catalogue.FEATURES)


@constant
def probe(name: str, target: TargetLike = None) -> Answer:
    """Find out whether a feature works for a target, and why."""
    return _probe(name, target)[0]


@constant
def supports(name: str, target: TargetLike = None, *, emulated: bool = False, default: bool | None = None) -> bool:
    """Say whether the feature is native or, with `emulated=True`, at least compiles. `probe` tells unknown from no.

    A `default` is the answer, in place of `TargetError`, where the target is a live device and there is no GPU.
    """
    try:
        result, has_same_settings, has_same_gpu = _remembered[name, target, emulated]
        if has_same_settings() and (has_same_gpu is None or has_same_gpu()):
            return result
    except (KeyError, TypeError):  # not asked yet, or an unhashable spelling of the target
        pass
    if default is not None and _means_a_missing_gpu(name, target):
        return default
    return _ask(name, target, emulated)


@constant
def require(name: str, target: TargetLike = None, *, emulated: bool = False) -> None:
    """Raise `UnsupportedError`, with the reason, unless `supports` is true."""
    if supports(name, target, emulated=emulated):
        return
    answer = probe(name, target)
    cure = (
        "Pass emulated=True if that will do."
        if answer.status is Status.EMULATED
        else f"`tritoncompat report --explain {name}` shows the evidence."
    )
    where = "" if target is None else f" for {resolve(target)}"
    raise UnsupportedError(f"{name} is {answer.status}{where}: {answer.reason}. {cure}")


@contextlib.contextmanager
def override(answers: Mapping[str, bool | str]) -> Iterator[None]:
    """In a test, force what `probe`, `supports` and `require` say, for every target and thread.

    A value is a status, or True for native and False for unsupported. Nothing is written to the cache.
    """
    forced = {}
    for name, value in answers.items():
        status = ("native" if value else "unsupported") if isinstance(value, bool) else value
        if status not in list(Status):
            raise ValueError(f"Cannot force {name} to {value!r}. Pass True, False or one of {', '.join(Status)}.")
        forced[catalogue.lookup(name).name] = Status(status)
    _overrides.append(forced)
    _forget()
    try:
        yield
    finally:
        _overrides[:] = [other for other in _overrides if other is not forced]
        _forget()


def is_overridden() -> bool:
    """Say whether a test is forcing some answer, so that nothing may be remembered."""
    return bool(_overrides)


def _means_a_missing_gpu(name: str, target: TargetLike) -> bool:
    catalogue.lookup(name)
    if any(name in forced for forced in _overrides) and target is None:
        return False
    return is_live(target) and not driver.devices()


def _probe(name: str, target: TargetLike) -> tuple[Answer, Target | None]:
    """Return the answer, and the target that it is for. That is None if the answer must not be remembered."""
    catalogue.lookup(name)
    for forced in reversed(_overrides):
        if name in forced:
            if target is not None:
                Target.parse(target)
            return Answer(name, forced[name], "forced by tritoncompat.override", ""), None
    resolved = resolve(target)
    with Session(resolved) as session:
        record = session.feature(name)
    answer = Answer(name, Status(record["status"]), record["reason"], record["evidence"])
    return answer, None if record.get("transient") else resolved


def _ask(name: str, target: TargetLike, emulated: bool) -> bool:
    catalogue.lookup(name)  # a misspelt name is reported before any driver is asked
    # All three are taken before the answer, so that a change made meanwhile by another thread is not missed.
    remembered = _remembered
    has_same_settings = knobs.watch()
    has_same_gpu = driver.watch() if is_live(target) and not _overrides else None
    answer, resolved = _probe(name, target)
    result = answer.status is Status.NATIVE or (emulated and answer.status is Status.EMULATED)
    if resolved is not None and not _overrides:
        with contextlib.suppress(TypeError):  # an unhashable spelling of the target
            remembered[name, target, emulated] = (result, has_same_settings, has_same_gpu)
    return result


def _forget() -> None:
    global _remembered
    _remembered = {}
