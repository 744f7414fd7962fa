# At run time this module is Triton's own `triton.language.extra.libdevice`, whose names differ by release.
from collections.abc import Callable
from typing import Any

def __getattr__(name: str) -> Callable[..., Any]: ...
