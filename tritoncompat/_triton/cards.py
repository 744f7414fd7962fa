"""Find the product that a target names, for what a program can read of a GPU beyond its architecture."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from tritoncompat._triton import products
from tritoncompat._triton.products import Product
from tritoncompat._triton.targets import Target

# The words that tell products apart: a model, or a variant with other hardware.
_MODEL = re.compile(r"[a-z]{0,2}\d+[a-z]?|pcie|nvl|ti|super|d|xtx?|gre|laptop|mobile|mig|nano|nx")


@dataclass(frozen=True)
class Card:
    """A product, with sizes in bytes. One that `stands_in_for` another is not the product that the user has named."""

    name: str
    multiprocessors: int
    memory: int
    l2_cache: int | None = None
    stands_in_for: str = ""

    def compute_units(self, target: Target) -> int:
        """Return the count that AMD's tools give. On a Radeon, each of HIP's multiprocessors has two."""
        return self.multiprocessors * (2 if re.match(r"gfx1(0|1|20)", str(target.arch)) else 1)

    @property
    def device_id(self) -> str | None:
        """The product's PCI ID, where it is known."""
        model = self.name.rpartition(" ")[2]
        return next((product.device_id for product in products.ALL if product.name.endswith(f" {model}")), None)


@dataclass(frozen=True)
class Gpu:
    """A GPU's name, and its count of multiprocessors (SMs, or AMD's compute units). None is unknown."""

    name: str | None
    multiprocessors: int | None


def named(target: Target, spelling: str) -> Card | None:
    """Return the product that `spelling` names, if it is a known one."""
    words = _model_words(spelling)
    for product in _products_of(target):
        if _model_words(product.name) == words and _has_named_memory(product, spelling):
            return _card_of(product)
    return None


def card(target: Target, spelling: str) -> Card:
    """Return the product that `spelling` names, else a near or common one, else a made-up one that says so."""
    if exact := named(target, spelling):
        return exact
    known = _products_of(target)
    if not known:
        vendor = "AMD" if target.backend == "hip" else "NVIDIA"
        made_up = Product(f"{vendor} {target} (simulated)", multiprocessors=64, gibibytes=32, l2_mebibytes=None)
        return _card_of(made_up, stands_in_for=spelling)
    words = _model_words(spelling)
    nearest = max(known, key=lambda product: len(words & _model_words(product.name)))
    patterns = [line.pattern for line in products.BY_ARCHITECTURE.values()]
    names_a_product = any(re.search(rf"\b({pattern})\b", spelling.lower()) for pattern in patterns)
    return _card_of(nearest, stands_in_for=spelling if names_a_product else "")


def _products_of(target: Target) -> Sequence[Product]:
    line = products.BY_ARCHITECTURE.get(str(target))
    return () if line is None else line.products


def _has_named_memory(product: Product, spelling: str) -> bool:
    """Say whether a product has the memory that a spelling names, if it names any. A GH200's name gives its host's."""
    size = re.search(r"(\d+) ?gi?b\b", spelling.lower().replace("_", " "))
    return size is None or int(size[1]) == product.gibibytes or f"{size[1]}GB" in product.name


def _card_of(product: Product, stands_in_for: str = "") -> Card:
    l2_cache = None if product.l2_mebibytes is None else int(product.l2_mebibytes * 2**20)
    return Card(product.name, product.multiprocessors, product.gibibytes * 2**30, l2_cache, stands_in_for)


def _model_words(text: str) -> set[str]:
    """Return the words of a name that tell products apart. "RTX3090Ti" has the same ones as "RTX 3090 Ti"."""
    spaced = re.sub(r"rtx|rx|(?<=\d{4})(?=ti|xt|gre|d\b)", " ", text.lower())
    return {word for word in re.findall(r"[a-z0-9]+", spaced) if _MODEL.fullmatch(word)} or {text.strip().lower()}
