"""The private names of Triton's that this package reads or patches, by the feature that needs them."""

from __future__ import annotations

from tritoncompat._base.inventory.features import Feature, Name

RESCUE = Feature(
    "The rescue of plain launches",
    without="A kernel that is too big for the GPU raises, as it does in stock Triton.",
    names=(Name("triton.compiler:CompiledKernel._init_handles"),),
)
