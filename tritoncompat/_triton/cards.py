"""What a program can read of a GPU beyond its architecture."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

from tritoncompat._triton import hardware
from tritoncompat._triton.targets import Target

# By architecture: the driver's name for each product, its multiprocessors, its GiB, and the MiB of L2 cache that the
# driver reports, where that is known. The first stands for the rest. On a Radeon, HIP counts work-group processors,
# each of two compute units.
_CARDS: dict[str, list[tuple[str, int, int, float | None]]] = {
    "sm_70": [
        ("Tesla V100-SXM2-32GB", 80, 32, 6),
        ("Tesla V100-PCIE-32GB", 80, 32, 6),
        ("Tesla V100-SXM2-16GB", 80, 16, 6),
        ("Tesla V100-PCIE-16GB", 80, 16, 6),
    ],
    "sm_75": [("Tesla T4", 40, 16, 4), ("NVIDIA GeForce RTX 2080 Ti", 68, 11, 5.5)],
    "sm_80": [
        ("NVIDIA A100-SXM4-80GB", 108, 80, 40),
        ("NVIDIA A100 80GB PCIe", 108, 80, 40),
        ("NVIDIA A100-SXM4-40GB", 108, 40, 40),
        ("NVIDIA A100-PCIE-40GB", 108, 40, 40),
        ("NVIDIA A800-SXM4-80GB", 108, 80, 40),
        ("NVIDIA A30", 56, 24, 24),
    ],
    "sm_86": [
        ("NVIDIA GeForce RTX 3090", 82, 24, 6),
        ("NVIDIA GeForce RTX 3090 Ti", 84, 24, 6),
        ("NVIDIA GeForce RTX 3080", 68, 10, 5),
        ("NVIDIA GeForce RTX 3070", 46, 8, 4),
        ("NVIDIA GeForce RTX 3060", 28, 12, 2.25),
        ("NVIDIA A10", 72, 24, 6),
        ("NVIDIA A10G", 80, 24, 6),
        ("NVIDIA A40", 84, 48, 6),
        ("NVIDIA RTX A6000", 84, 48, 6),
        ("NVIDIA RTX A5000", 64, 24, 6),
        ("NVIDIA RTX A4000", 48, 16, 4),
    ],
    "sm_87": [("Orin", 16, 64, 4)],
    "sm_89": [
        ("NVIDIA GeForce RTX 4090", 128, 24, 72),
        ("NVIDIA GeForce RTX 4080", 76, 16, 64),
        ("NVIDIA GeForce RTX 4070", 46, 12, 36),
        ("NVIDIA GeForce RTX 4060", 24, 8, 24),
        ("NVIDIA L4", 58, 24, 48),
        ("NVIDIA L40", 142, 48, 96),
        ("NVIDIA L40S", 142, 48, 96),
        ("NVIDIA RTX 6000 Ada Generation", 142, 48, 96),
    ],
    "sm_90": [
        ("NVIDIA H100 80GB HBM3", 132, 80, 50),
        ("NVIDIA H100 PCIe", 114, 80, 50),
        ("NVIDIA H100 NVL", 132, 94, None),
        ("NVIDIA H200", 132, 141, 60),
        ("NVIDIA GH200 480GB", 132, 96, 60),
        ("NVIDIA H800", 132, 80, 50),
        ("NVIDIA H20", 78, 96, 60),
    ],
    "sm_100": [("NVIDIA B200", 148, 180, 126.5), ("NVIDIA GB200", 152, 184, None)],
    "sm_103": [("NVIDIA B300 SXM6 AC", 148, 268, None), ("NVIDIA GB300", 152, 277, None)],
    "sm_120": [
        ("NVIDIA GeForce RTX 5090", 170, 32, 96),
        ("NVIDIA GeForce RTX 5080", 84, 16, 64),
        ("NVIDIA GeForce RTX 5070", 48, 12, 48),
        ("NVIDIA RTX PRO 6000 Blackwell Workstation Edition", 188, 96, 128),
    ],
    "sm_121": [("NVIDIA GB10", 48, 128, 24)],
    "gfx908": [("AMD Instinct MI100", 120, 32, 8)],
    "gfx90a": [
        ("AMD Instinct MI250X", 110, 64, 8),
        ("AMD Instinct MI250", 104, 64, 8),
        ("AMD Instinct MI210", 104, 64, 8),
    ],
    "gfx942": [
        ("AMD Instinct MI300X", 304, 192, 4),
        ("AMD Instinct MI325X", 304, 256, 4),
        ("AMD Instinct MI300A", 228, 128, 4),
    ],
    "gfx950": [("AMD Instinct MI355X", 256, 288, 4), ("AMD Instinct MI350X", 256, 288, 4)],
    "gfx1030": [("AMD Radeon RX 6900 XT", 40, 16, 4), ("AMD Radeon RX 6800 XT", 36, 16, 4)],
    "gfx1100": [
        ("Radeon RX 7900 XTX", 48, 24, 6),
        ("Radeon RX 7900 XT", 42, 20, 6),
        ("AMD Radeon PRO W7900", 48, 48, 6),
    ],
    "gfx1101": [("AMD Radeon RX 7800 XT", 30, 16, 4)],
    "gfx1201": [
        ("AMD Radeon RX 9070 XT", 32, 16, 8),
        ("AMD Radeon RX 9070", 28, 16, 8),
        ("AMD Radeon AI PRO R9700", 32, 32, 8),
    ],
}
# Programs that ask amdsmi tell these products apart by their PCI IDs.
_DEVICE_IDS = {"MI300A": "0x74a0", "MI300X": "0x74a1", "MI325X": "0x74a5", "MI350X": "0x75a0", "MI355X": "0x75a3"}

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
        return _DEVICE_IDS.get(self.name.rpartition(" ")[2])


@dataclass(frozen=True)
class Gpu:
    """A GPU's name, and its count of multiprocessors (SMs, or AMD's compute units). None is unknown."""

    name: str | None
    multiprocessors: int | None


def named(target: Target, spelling: str) -> Card | None:
    """The product that `spelling` names, if it is a known one."""
    words = _model_words(spelling)
    same_model = [_card(*row) for row in _CARDS.get(str(target), ()) if _model_words(row[0]) == words]
    return next((each for each in same_model if _has_named_memory(each, spelling)), None)


def card(target: Target, spelling: str) -> Card:
    """The product that `spelling` names, else a near or common one, else a made-up one that says so."""
    made_up = (f"{'AMD' if target.backend == 'hip' else 'NVIDIA'} {target} (simulated)", 64, 32, None)
    words = _model_words(spelling)
    nearest = max(_CARDS.get(str(target), [made_up]), key=lambda row: len(words & _model_words(row[0])))
    is_product = any(re.search(rf"\b({pattern})\b", spelling.lower()) for pattern in hardware.PRODUCTS.values())
    unknown = spelling if is_product or nearest is made_up else ""
    return named(target, spelling) or replace(_card(*nearest), stands_in_for=unknown)


def _has_named_memory(card: Card, spelling: str) -> bool:
    """Many models come with several sizes of memory. The GH200's name gives its host's."""
    size = re.search(r"(\d+) ?gi?b\b", spelling.lower().replace("_", " "))
    return size is None or int(size[1]) == card.memory >> 30 or f"{size[1]}GB" in card.name


def _card(name: str, multiprocessors: int, gibibytes: int, l2_mebibytes: float | None) -> Card:
    return Card(name, multiprocessors, gibibytes * 2**30, None if l2_mebibytes is None else int(l2_mebibytes * 2**20))


def _model_words(text: str) -> set[str]:
    spaced = re.sub(r"rtx|rx|(?<=\d{4})(?=ti|xt|gre|d\b)", " ", text.lower())
    return {word for word in re.findall(r"[a-z0-9]+", spaced) if _MODEL.fullmatch(word)} or {text.strip().lower()}
