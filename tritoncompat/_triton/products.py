"""The one table of GPU products, by architecture. docs/reference/targets.md names the sources."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple


class Product(NamedTuple):
    """One product, as its driver reports it. On a Radeon, HIP counts a pair of compute units as one multiprocessor.

    `l2_mebibytes` is None where it is not known. An error about an unknown target may suggest the `nickname`. Programs
    that ask amdsmi tell products apart by their PCI `device_id`.
    """

    name: str
    multiprocessors: int
    gibibytes: int
    l2_mebibytes: float | None
    nickname: str = ""
    device_id: str | None = None


class ProductLine(NamedTuple):
    """The products of one architecture.

    `pattern` matches whole words in the lower-case name of any of them. `products` are those whose figures are known,
    and the first of them stands in for the rest.
    """

    pattern: str
    products: Sequence[Product] = ()


BY_ARCHITECTURE = {
    "sm_70": ProductLine(
        r"v100s?|titan v",
        [
            Product("Tesla V100-SXM2-32GB", 80, 32, 6, nickname="V100"),
            Product("Tesla V100-PCIE-32GB", 80, 32, 6),
            Product("Tesla V100-SXM2-16GB", 80, 16, 6),
            Product("Tesla V100-PCIE-16GB", 80, 16, 6),
        ],
    ),
    "sm_75": ProductLine(
        r"t4g?|rtx ?20[678]0(ti)?|gtx ?16[56]0(ti)?|titan rtx|quadro rtx ?\d000",
        [Product("Tesla T4", 40, 16, 4, nickname="T4"), Product("NVIDIA GeForce RTX 2080 Ti", 68, 11, 5.5)],
    ),
    "sm_80": ProductLine(
        r"a100|a800|a30",
        [
            Product("NVIDIA A100-SXM4-80GB", 108, 80, 40, nickname="A100"),
            Product("NVIDIA A100 80GB PCIe", 108, 80, 40),
            Product("NVIDIA A100-SXM4-40GB", 108, 40, 40),
            Product("NVIDIA A100-PCIE-40GB", 108, 40, 40),
            Product("NVIDIA A800-SXM4-80GB", 108, 80, 40),
            Product("NVIDIA A30", 56, 24, 24),
        ],
    ),
    "sm_86": ProductLine(
        r"a10g?|a16|a2|a40|rtx ?30[5-9]0(ti)?|(rtx ?)?a[2456][05]00|rtx ?a(400|500|[13]000)",
        [
            Product("NVIDIA GeForce RTX 3090", 82, 24, 6),
            Product("NVIDIA GeForce RTX 3090 Ti", 84, 24, 6),
            Product("NVIDIA GeForce RTX 3080", 68, 10, 5),
            Product("NVIDIA GeForce RTX 3070", 46, 8, 4),
            Product("NVIDIA GeForce RTX 3060", 28, 12, 2.25),
            Product("NVIDIA A10", 72, 24, 6),
            Product("NVIDIA A10G", 80, 24, 6),
            Product("NVIDIA A40", 84, 48, 6),
            Product("NVIDIA RTX A6000", 84, 48, 6),
            Product("NVIDIA RTX A5000", 64, 24, 6),
            Product("NVIDIA RTX A4000", 48, 16, 4),
        ],
    ),
    "sm_87": ProductLine(r"orin", [Product("Orin", 16, 64, 4)]),
    "sm_89": ProductLine(
        r"l4|l20|l40s?|rtx ?40[5-9]0(ti|d)?|rtx ?\d[05]00( sff)? ada",
        [
            Product("NVIDIA GeForce RTX 4090", 128, 24, 72, nickname="RTX 4090"),
            Product("NVIDIA GeForce RTX 4080", 76, 16, 64),
            Product("NVIDIA GeForce RTX 4070", 46, 12, 36),
            Product("NVIDIA GeForce RTX 4060", 24, 8, 24),
            Product("NVIDIA L4", 58, 24, 48),
            Product("NVIDIA L40", 142, 48, 96),
            Product("NVIDIA L40S", 142, 48, 96, nickname="L40S"),
            Product("NVIDIA RTX 6000 Ada Generation", 142, 48, 96),
        ],
    ),
    "sm_90": ProductLine(
        r"h100|h200|h800|h20|gh200",
        [
            Product("NVIDIA H100 80GB HBM3", 132, 80, 50, nickname="H100"),
            Product("NVIDIA H100 PCIe", 114, 80, 50),
            Product("NVIDIA H100 NVL", 132, 94, None),
            Product("NVIDIA H200", 132, 141, 60, nickname="H200"),
            Product("NVIDIA GH200 480GB", 132, 96, 60),
            Product("NVIDIA H800", 132, 80, 50),
            Product("NVIDIA H20", 78, 96, 60),
        ],
    ),
    "sm_100": ProductLine(
        r"b100|b200|gb200",
        [Product("NVIDIA B200", 148, 180, 126.5, nickname="B200"), Product("NVIDIA GB200", 152, 184, None)],
    ),
    "sm_103": ProductLine(
        r"b300|gb300", [Product("NVIDIA B300 SXM6 AC", 148, 268, None), Product("NVIDIA GB300", 152, 277, None)]
    ),
    "sm_107": ProductLine(r"vr200"),
    "sm_110": ProductLine(r"thor"),
    "sm_120": ProductLine(
        r"rtx ?50[5-9]0(ti|d)?|rtx pro \d[05]00",
        [
            Product("NVIDIA GeForce RTX 5090", 170, 32, 96, nickname="RTX 5090"),
            Product("NVIDIA GeForce RTX 5080", 84, 16, 64),
            Product("NVIDIA GeForce RTX 5070", 48, 12, 48),
            Product("NVIDIA RTX PRO 6000 Blackwell Workstation Edition", 188, 96, 128),
        ],
    ),
    "sm_121": ProductLine(r"gb10|dgx spark", [Product("NVIDIA GB10", 48, 128, 24)]),
    "gfx908": ProductLine(r"mi100", [Product("AMD Instinct MI100", 120, 32, 8)]),
    "gfx90a": ProductLine(
        r"mi210|mi250x?",
        [
            Product("AMD Instinct MI250X", 110, 64, 8),
            Product("AMD Instinct MI250", 104, 64, 8),
            Product("AMD Instinct MI210", 104, 64, 8),
        ],
    ),
    "gfx942": ProductLine(
        r"mi300[ax]?|mi308x|mi325x?",
        [
            Product("AMD Instinct MI300X", 304, 192, 4, nickname="MI300X", device_id="0x74a1"),
            Product("AMD Instinct MI325X", 304, 256, 4, device_id="0x74a5"),
            Product("AMD Instinct MI300A", 228, 128, 4, device_id="0x74a0"),
        ],
    ),
    "gfx950": ProductLine(
        r"mi35[05]x?",
        [
            Product("AMD Instinct MI355X", 256, 288, 4, nickname="MI355X", device_id="0x75a3"),
            Product("AMD Instinct MI350X", 256, 288, 4, device_id="0x75a0"),
        ],
    ),
    "gfx1030": ProductLine(
        r"rx ?6(800|9[05]0)(xt)?|w6800|v620",
        [Product("AMD Radeon RX 6900 XT", 40, 16, 4), Product("AMD Radeon RX 6800 XT", 36, 16, 4)],
    ),
    "gfx1031": ProductLine(r"rx ?67[05]0(xt)?"),
    "gfx1032": ProductLine(r"rx ?66[05]0(xt)?|w6600"),
    "gfx1100": ProductLine(
        r"rx ?7900(xtx?|gre)?|w7[89]00",
        [
            Product("Radeon RX 7900 XTX", 48, 24, 6),
            Product("Radeon RX 7900 XT", 42, 20, 6),
            Product("AMD Radeon PRO W7900", 48, 48, 6),
        ],
    ),
    "gfx1101": ProductLine(r"rx ?7[78]00(xt)?|w7700|v710", [Product("AMD Radeon RX 7800 XT", 30, 16, 4)]),
    "gfx1102": ProductLine(r"rx ?7600(xt)?|w7[56]00"),
    "gfx1103": ProductLine(r"radeon 780m"),
    "gfx1150": ProductLine(r"radeon 890m"),
    "gfx1151": ProductLine(r"radeon 8060s"),
    "gfx1152": ProductLine(r"radeon 860m"),
    "gfx1200": ProductLine(r"rx ?9060(xt)?"),
    "gfx1201": ProductLine(
        r"rx ?9070(xt|gre)?|r9700",
        [
            Product("AMD Radeon RX 9070 XT", 32, 16, 8),
            Product("AMD Radeon RX 9070", 28, 16, 8),
            Product("AMD Radeon AI PRO R9700", 32, 32, 8),
        ],
    ),
}

ALL = [product for line in BY_ARCHITECTURE.values() for product in line.products]
WELL_KNOWN = [product.nickname for product in ALL if product.nickname]
