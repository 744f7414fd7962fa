"""A kernel reads a global that is only annotated: `SCALE: tl.constexpr = 2.5`."""

from __future__ import annotations

from tritoncompat._install.polyfills import probes
from tritoncompat._install.polyfills.entries import _globals
from tritoncompat._install.polyfills.entry import Polyfill, Sample, ScanRule
from tritoncompat._install.polyfills.site import Site

_SAMPLE = Sample(
    """
    SCALE: tl.constexpr = 2.5

    @triton.jit
    def kernel(x_ptr, out_ptr):
        offsets = tl.arange(0, 4)
        tl.store(out_ptr + offsets, tl.load(x_ptr + offsets) * SCALE)
    """,
    given=[1, 2, 3, 4],
    expected=[2.5, 5, 7.5, 10],
)

polyfill = Polyfill(
    name="annotated-globals",
    summary=(
        "A kernel may read a global that is only annotated, as in `SCALE: tl.constexpr = 2.5`. Its value is part of "
        "the cache key."
    ),
    needed=lambda: probes.refuses(_SAMPLE),
    samples=[_SAMPLE],
    rewrites=[ScanRule("annotated_global")],
    supplies=["form:annotated_global"],
    implies=["rules-of-3.2", "rules-of-3.1"],
)


@polyfill.on_missing_name
def read_global(site: Site, name: str) -> object:
    return _globals.value_of(site, name) if _globals.is_annotated(site.function, name) else NotImplemented
