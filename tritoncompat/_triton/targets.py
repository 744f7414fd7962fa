"""The GPUs to compile for: how people spell them, and the limits that a kernel must fit."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, field
from typing import NamedTuple, NoReturn, TypeGuard

from tritoncompat._base.messages import did_you_mean
from tritoncompat._triton import driver, hardware, products
from tritoncompat._triton.protocols import GpuTarget
from tritoncompat.errors import TargetError

TargetLike = object
"""Whatever `Target.parse` takes. The types of Triton and torch among them cannot be named without importing both."""

# A backend, an architecture and a warp size.
_Fields = tuple[str, int | str, int]

# `cuda:1` is a device and `cuda:90` an architecture; no Triton ever ran below this one.
_OLDEST_ARCH = 50
_OTHER_BACKENDS = "xpu|cpu|npu|mtia|musa|maca"

_DEVICE = re.compile(r"(cuda|hip|xpu)(?::([0-9]+))?")
_NVIDIA = re.compile(r"(?:cuda:)?(?:(?:sm|compute)[-_]?)?(?:([1-9][0-9]?)\.?([0-9]))[af]?(?:\+ptx)?")
_PAIR = re.compile(r"[(\[]?([0-9]+),([0-9])[)\]]?")
_AMD = re.compile(r"(?:hip:)?(gfx([1-9][0-9]?)[0-9][0-9a-f](?:-strict)?)(?::(?:sramecc|xnack)[+-])*")
_OTHER = re.compile(rf"({_OTHER_BACKENDS}):([a-z][\w.-]*)")
_REPR = re.compile(r"""gputarget\((?:backend=)?["'](\w+)["'],(?:arch=)?["']?(\w+)["']?,(?:warp_size=)?[0-9]+\)""")
_TOOLKIT = re.compile(r"(?:cuda:)?(9|1[0-3])\.([0-9])")

_VENDORS = {"sm_": r"nvidia|geforce|tesla|quadro|grid|jetson|rtx\w*|gtx\w*", "gfx": r"amd|radeon|instinct|rx\w*"}
_OTHER_VENDORS = r"intel|arc|apple|huawei|ascend|qualcomm"
# What may stand beside a product's name where no vendor's does.
_DETAILS = re.compile(
    r"\d+|\d*x|x\d+|\d+gi?b?|sxm\d?|hbm\de?|pcie?|nvl\d*|gpus?|mig|oam|vf|pro|ai|agx|nano|nx|tensor|core|generation|"
    r"ada|ampere|hopper|blackwell|grace|superchip|hgx|dgx|mega|spark|mi\d+\w?"
)


@dataclass(frozen=True)
class Target:
    """A GPU architecture. Targets are equal when Triton compiles alike for them, whichever device they came from."""

    backend: str
    arch: int | str
    warp_size: int
    device: int | None = field(default=None, compare=False)

    @staticmethod
    def parse(spec: TargetLike) -> Target:
        """Read an architecture, a product name, a Triton `GPUTarget` or a live device.

        >>> Target.parse("NVIDIA H100 80GB HBM3") == Target.parse((9, 0))
        True
        >>> str(Target.parse("gfx942:sramecc+:xnack-"))
        'gfx942'
        """
        if isinstance(spec, Target):
            return spec
        if _is_tritons_target(spec):
            return _from_triton(spec.backend, spec.arch, spec.warp_size)
        if not isinstance(spec, str | int | float | tuple | list) and type(spec).__name__ != "device":
            raise TargetError(f"Cannot read a target from {spec!r}. Pass a name such as 'sm_90', 'MI300X' or 'cuda:0'.")
        if parse_device(str(spec)) is None:
            return Target(*parse_architecture(str(spec)))
        return live_target(spec) or no_gpu(f"{str(spec).strip()!r} means a live device")

    def __str__(self) -> str:
        if self.backend == "cuda":
            return f"sm_{self.arch}"
        return str(self.arch) if self.backend == "hip" else f"{self.backend}:{self.arch}"


@dataclass(frozen=True)
class Limits:
    """What one block may use: bytes, columns of tensor memory (0 where there is none) and threads. None is unknown."""

    shared_memory: int | None
    tensor_memory: int | None
    threads: int | None
    source: str = field(compare=False)


@dataclass(frozen=True)
class Resources:
    """What one block of a compiled kernel takes: bytes of shared memory, columns of tensor memory, and threads."""

    shared_memory: int
    tensor_memory: int
    threads: int


class Resource(NamedTuple):
    """A field of `Resources` and `Limits`, Triton's name for it in `OutOfResources`, and its unit."""

    field: str
    name: str
    unit: str


SHARED_MEMORY = Resource("shared_memory", "shared memory", "bytes of shared memory")
TENSOR_MEMORY = Resource("tensor_memory", "tensor memory", "columns of tensor memory")
THREADS = Resource("threads", "threads", "threads a block")
RESOURCES = (SHARED_MEMORY, TENSOR_MEMORY, THREADS)


def exceeded(needs: Resources | None, limits: Limits | None) -> Resource | None:
    """Return the first resource of which a kernel is known to need more than there is."""
    if needs is None or limits is None:
        return None
    for resource in RESOURCES:
        limit = getattr(limits, resource.field)
        if limit is not None and getattr(needs, resource.field) > limit:
            return resource
    return None


def live_target(device: object) -> Target | None:
    """Return the target of a live device, or None when the machine has no GPU."""
    kind = None
    index = device if type(device) is int else None
    if device is not None and index is None:
        named = parse_device(str(device))
        if named is None:
            raise TargetError(f"{device!r} is not a GPU device. Pass an index, 'cuda:1' or a torch.device of a GPU.")
        kind, index = named
    live = driver.device(index)
    if live is None:
        return None
    # torch calls AMD's GPUs "cuda" too, so only "xpu" tells one vendor from another.
    if kind is not None and (kind == "xpu") != (live.backend == "xpu"):
        return None
    return _from_triton(live.backend, live.arch, live.warp_size, live.index)


def no_gpu(problem: str) -> NoReturn:
    raise TargetError(f"{problem}, and no GPU was found. Name a target, such as 'sm_90' or 'gfx942'.")


def _is_tritons_target(spec: object) -> TypeGuard[GpuTarget]:
    return all(hasattr(spec, name) for name in ("backend", "arch", "warp_size"))


def _from_triton(backend: str, arch: object, warp_size: int, device: int | None = None) -> Target:
    if backend in ("cuda", "hip"):
        return Target(*parse_architecture(f"{backend}:{arch}"), device)
    if not isinstance(arch, int | str):  # XPU describes its architecture with a dict
        arch = json.dumps(arch, sort_keys=True, default=str)
    return Target(backend, arch, warp_size, device)


def parse_device(text: str) -> tuple[str, int | None] | None:
    """Return the kind and index of the live device that `text` names, or None if it names an architecture."""
    match = _DEVICE.fullmatch("".join(text.lower().split()))
    if match is None or int(match[2] or 0) >= _OLDEST_ARCH:
        return None
    return match[1], None if match[2] is None else int(match[2])


def parse_architecture(text: str) -> _Fields:
    """Return the backend, architecture and warp size that `text` spells."""
    packed = "".join(text.lower().split())
    if match := _REPR.fullmatch(packed):
        packed = f"{match[1]}:{match[2]}"
    if (match := _TOOLKIT.fullmatch(packed)) and f"sm_{match[1]}{match[2]}" not in hardware.SHARED_MEMORY:
        raise TargetError(
            f"{text.strip()!r} is no known compute capability, and may be a version of CUDA. Name the GPU, or write "
            f"sm_{match[1]}{match[2]} if you do mean that architecture."
        )
    match = _NVIDIA.fullmatch(packed) or _PAIR.fullmatch(packed)
    if match and (arch := int(match[1] + match[2])) >= _OLDEST_ARCH:
        return "cuda", arch, 32
    if match := _AMD.fullmatch(packed):
        is_rdna = int(match[2]) >= 10
        return "hip", match[1], 32 if is_rdna else 64
    if match := _OTHER.fullmatch(packed):
        return match[1], match[2], 32
    return parse_architecture(_architecture_of_product(text))


def _architecture_of_product(text: str) -> str:
    """Return the architecture of a product or a family, such as "H100" or "Hopper"."""
    words = " ".join(re.findall(r"[a-z0-9]+", text.lower()))
    found = [arch for arch, line in products.BY_ARCHITECTURE.items() if _names_a_product(words, arch, line.pattern)]
    found = found or list(hardware.FAMILIES.get(re.sub(r"^(nvidia|amd) |(?<=dna) ", "", words), ()))
    if len(found) == 1:
        return found[0]
    if found:
        raise TargetError(f"{text.strip()!r} spans several targets. Name one of {', '.join(found)}.")
    hint = did_you_mean(text.strip(), [*hardware.SHARED_MEMORY, *products.WELL_KNOWN, *hardware.FAMILIES])
    raise TargetError(
        f"Unknown target {text.strip()!r}.{hint} Name an architecture (sm_90, gfx942), "
        "a product (H100, MI300X) or a live device (cuda:0)."
    )


def _names_a_product(words: str, arch: str, pattern: str) -> bool:
    """Say whether the words name a product that the pattern matches.

    The other words must agree, since short names recur: Intel has an A40 too, and a cloud has machines called a2.
    """
    rest, count = re.subn(rf"\b(?:{pattern})\b", "", words)
    others = [_OTHER_VENDORS, *(names for prefix, names in _VENDORS.items() if not arch.startswith(prefix))]
    if not count or re.search(rf"\b(?:{'|'.join(others)})\b", words):
        return False
    has_vendor = re.search(rf"\b(?:{_VENDORS[arch[:3]]})\b", words) is not None
    return has_vendor or all(_DETAILS.fullmatch(word) for word in rest.split())
