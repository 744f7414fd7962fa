"""Tell the user of a key that costs tunes and buys nothing."""

from __future__ import annotations

from collections.abc import Iterable

from tritoncompat._prune.selector import ConfigSelector
from tritoncompat._triton.compile import keys
from tritoncompat._triton.protocols import Arguments
from tritoncompat._triton.tuner.stock import Key

_TUNES_BEFORE_WARNING = 3


def warn_of_needless_tunes(selector: ConfigSelector, key: Arguments, tuned: Iterable[Key]) -> None:
    """Warn once if this key is one of several that differ only in numbers which the kernel never reads."""
    earlier = [dict(zip(key, each, strict=False)) for each in tuned if isinstance(each, tuple)]
    if len(earlier) < _TUNES_BEFORE_WARNING - 1 or selector.binder is None:
        return
    unread = keys.unread_parameters(selector.launch.kernel) - set(selector.options.bucket)
    read = [name for name in key if name not in unread and not hasattr(key[name], "data_ptr")]
    alike = [other for other in earlier if all(other.get(name) == key[name] for name in read)]
    for name in (name for name in key if name in unread and type(key[name]) is int):
        if len({key[name], *(other.get(name) for other in alike)}) >= _TUNES_BEFORE_WARNING:
            selector.warnings.warn(
                f"{selector.name} is tuned again for each value of {name}, which is in its key and which its code "
                f"never reads. Take it out of the key, or round it with tc.autotune(..., bucket=[{name!r}]).",
                once="needless tunes",
                is_advice=True,
            )
