"""What the installed Triton can do for a target."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from tritoncompat._shim.probes import catalogue
from tritoncompat._shim.probes.session import Session
from tritoncompat._shim.targets import resolve
from tritoncompat._shim.tracing import constant
from tritoncompat._triton import driver, knobs, targets
from tritoncompat._triton.results import Answer, Status
from tritoncompat._triton.targets import Target, TargetLike
from tritoncompat.errors import UnsupportedError

_overrides: list[dict[str, Status]] = []

# Where there is a view in bytes, listing its names decodes nothing, and so takes a fifth of the time.
_environ: Mapping[Any, object] = os.environb if os.supports_bytes_environ else os.environ


class _Remembered(NamedTuple):
    """An answer of `supports`. One about a live device holds while its driver runs and, if named, that is current."""

    result: bool
    live: bool
    driver: Any
    device: int | None


class _Memo(NamedTuple):
    """Answers, with the names of all variables and the values of Triton's at the time."""

    names: list[object]
    watched: tuple[tuple[object, object], ...]
    answers: dict[object, _Remembered]


_memo = _Memo([], (), {})


@constant
def features() -> tuple[str, ...]:
    """The names in the catalogue."""
    return tuple(catalogue.FEATURES)


@constant
def probe(name: str, target: TargetLike = None) -> Answer:
    """Find out whether a feature works for a target, and why."""
    return _probe(name, target)[0]


@constant
def supports(name: str, target: TargetLike = None, *, emulated: bool = False, default: bool | None = None) -> bool:
    """True if the feature is native or, with `emulated=True`, at least compiles. `probe` tells unknown from no.

    A `default` is the answer, in place of `TargetError`, where the target is a live device and there is no GPU.
    """
    names, watched, answers = _memo
    try:
        if list(_environ) == names and knobs.reach_the_environment():
            for variable, value in watched:
                if _environ[variable] != value:
                    break
            else:
                result, live, running, device = answers[name, target, emulated]
                if not live:
                    return result
                if running is driver.running_driver() and (device is None or device == running.get_current_device()):
                    return result
    except (KeyError, TypeError, RuntimeError):
        pass  # not asked yet, an unhashable spelling, or another thread changing the environment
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
    """Whether a test is forcing some answer, so that nothing may be remembered."""
    return bool(_overrides)


def _means_a_missing_gpu(name: str, target: TargetLike) -> bool:
    catalogue.lookup(name)
    if any(name in forced for forced in _overrides) and target is None:
        return False
    return (target is None or targets.parse_device(str(target)) is not None) and not driver.devices()


def _probe(name: str, target: TargetLike) -> tuple[Answer, Target | None]:
    """The answer and, if asking again would give it again, the target that it is for."""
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
    return answer, None if record.get("passing") else resolved


def _ask(name: str, target: TargetLike, emulated: bool) -> bool:
    global _memo
    environ = dict(_environ)
    watched = tuple((key, value) for key, value in environ.items() if knobs.is_variable(os.fsdecode(key)))
    state = (list(environ), watched)
    memo = _memo = _Memo(*state, _memo.answers if _memo[:2] == state else {})
    answer, resolved = _probe(name, target)
    result = answer.status is Status.NATIVE or (emulated and answer.status is Status.EMULATED)
    if resolved is None or not knobs.reach_the_environment():
        return result
    running = driver.running_driver()
    if resolved.device is None:
        remembered = _Remembered(result, False, None, None)
    elif running is not None:
        device = None if driver.is_uniform(running) else running.get_current_device()
        remembered = _Remembered(result, True, running, device)
    elif len({device.kind for device in driver.devices()}) <= 1:
        remembered = _Remembered(result, True, None, None)
    else:
        return result
    with contextlib.suppress(TypeError):  # an unhashable spelling
        memo.answers[name, target, emulated] = remembered
    return result


def _forget() -> None:
    global _memo
    _memo = _Memo([], (), {})
