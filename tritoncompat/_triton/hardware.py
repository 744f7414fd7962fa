"""Facts about GPU architectures, never about Triton. docs/reference/targets.md names the sources."""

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
