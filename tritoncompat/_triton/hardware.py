"""Facts about GPUs, never about Triton. docs/reference/targets.md names the sources."""

from __future__ import annotations

KIB = 1024
THREADS_PER_BLOCK = 1024
REGISTERS_PER_MULTIPROCESSOR = 65_536  # NVIDIA's

# The most that one block can opt in to. From sm_80, that is the multiprocessor's memory less 1 KiB.
_NVIDIA_SHARED_KIB = {
    96: (70, 72),
    64: (75,),
    163: (80, 87),
    99: (86, 88, 89, 120, 121),
    227: (90, 100, 101, 103, 110),
    327: (107,),  # in the oversized mode, which Triton uses
}
# RDNA has 128 KiB in a work-group processor, of which one work-group can address 64.
_AMD_SHARED_KIB = {
    64: (
        *("gfx908", "gfx90a", "gfx940", "gfx941", "gfx942", "gfx1030", "gfx1031", "gfx1032"),
        *("gfx1100", "gfx1101", "gfx1102", "gfx1103", "gfx1150", "gfx1151", "gfx1152", "gfx1153"),
        *("gfx1200", "gfx1201"),
    ),
    160: ("gfx950",),
    320: ("gfx1250", "gfx1250-strict", "gfx1251"),
}

SHARED_MEMORY: dict[str, int] = {
    **{f"sm_{arch}": kib * KIB for kib, archs in _NVIDIA_SHARED_KIB.items() for arch in archs},
    **{arch: kib * KIB for kib, archs in _AMD_SHARED_KIB.items() for arch in archs},
}

# In columns, the unit that Triton and PTX allocate in.
TENSOR_MEMORY = dict.fromkeys(("sm_100", "sm_101", "sm_103", "sm_110"), 512) | {"sm_107": 576}

# Patterns for whole words of a lower-case product name.
PRODUCTS = {
    "sm_70": r"v100s?|titan v",
    "sm_75": r"t4g?|rtx ?20[678]0(ti)?|gtx ?16[56]0(ti)?|titan rtx|quadro rtx ?\d000",
    "sm_80": r"a100|a800|a30",
    "sm_86": r"a10g?|a16|a2|a40|rtx ?30[5-9]0(ti)?|(rtx ?)?a[2456][05]00|rtx ?a(400|500|[13]000)",
    "sm_87": r"orin",
    "sm_89": r"l4|l20|l40s?|rtx ?40[5-9]0(ti|d)?|rtx ?\d[05]00( sff)? ada",
    "sm_90": r"h100|h200|h800|h20|gh200",
    "sm_100": r"b100|b200|gb200",
    "sm_103": r"b300|gb300",
    "sm_107": r"vr200",
    "sm_110": r"thor",
    "sm_120": r"rtx ?50[5-9]0(ti|d)?|rtx pro \d[05]00",
    "sm_121": r"gb10|dgx spark",
    "gfx908": r"mi100",
    "gfx90a": r"mi210|mi250x?",
    "gfx942": r"mi300[ax]?|mi308x|mi325x?",
    "gfx950": r"mi35[05]x?",
    "gfx1030": r"rx ?6(800|9[05]0)(xt)?|w6800|v620",
    "gfx1031": r"rx ?67[05]0(xt)?",
    "gfx1032": r"rx ?66[05]0(xt)?|w6600",
    "gfx1100": r"rx ?7900(xtx?|gre)?|w7[89]00",
    "gfx1101": r"rx ?7[78]00(xt)?|w7700|v710",
    "gfx1102": r"rx ?7600(xt)?|w7[56]00",
    "gfx1103": r"radeon 780m",
    "gfx1150": r"radeon 890m",
    "gfx1151": r"radeon 8060s",
    "gfx1152": r"radeon 860m",
    "gfx1200": r"rx ?9060(xt)?",
    "gfx1201": r"rx ?9070(xt|gre)?|r9700",
}
WELL_KNOWN_PRODUCTS = ("V100", "T4", "A100", "L40S", "H100", "H200", "B200", "RTX 4090", "RTX 5090", "MI300X", "MI355X")

FAMILIES = {
    "volta": ("sm_70",),
    "turing": ("sm_75",),
    "ampere": ("sm_80", "sm_86", "sm_87"),
    "ada": ("sm_89",),
    "ada lovelace": ("sm_89",),
    "hopper": ("sm_90",),
    "blackwell": ("sm_100", "sm_103", "sm_110", "sm_120", "sm_121"),
    "cdna2": ("gfx90a",),
    "cdna3": ("gfx942",),
    "cdna4": ("gfx950",),
    "rdna2": ("gfx1030", "gfx1031", "gfx1032"),
    "rdna3": ("gfx1100", "gfx1101", "gfx1102", "gfx1103"),
    "rdna4": ("gfx1200", "gfx1201"),
}


# What one multiprocessor can hold, for the architectures that differ from the usual 2,048 threads and 32 blocks.
_RESIDENT_THREADS = {
    **dict.fromkeys(("sm_75", "sm_107"), 1024),
    **dict.fromkeys(("sm_86", "sm_87", "sm_88", "sm_89", "sm_101", "sm_110", "sm_120", "sm_121"), 1536),
    "gfx908": 2560,
}
_RESIDENT_BLOCKS = {
    **dict.fromkeys(("sm_75", "sm_86", "sm_87", "sm_88", "sm_107"), 16),
    **dict.fromkeys(("sm_89", "sm_101", "sm_110", "sm_120", "sm_121"), 24),
}


def threads_per_multiprocessor(arch: str) -> int:
    return _RESIDENT_THREADS.get(arch, 2048)


def blocks_per_multiprocessor(arch: str) -> int:
    return _RESIDENT_BLOCKS.get(arch, 32)


def reserved_shared_memory(arch: str) -> int:
    """Return the bytes that the system takes beside each block's own."""
    return KIB if arch.startswith("sm_") and int(arch[3:]) >= 80 else 0
