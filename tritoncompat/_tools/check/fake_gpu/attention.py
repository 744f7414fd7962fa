"""`scaled_dot_product_attention` in a compiled region, with the operator that a GPU would take.

The kernels around it are named and fused by that operator. torch chooses it in C++ that needs the GPU, so these are
its main rules only.
"""

from __future__ import annotations

import os

import torch

_aten = torch.ops.aten
_HALVES = (torch.float16, torch.bfloat16)
_ALIGNMENT = 8  # elements, of a head and of a mask's rows


def on_gpu(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attn_mask: torch.Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> torch.Tensor:
    """Take the place of `scaled_dot_product_attention` in a graph."""
    if torch.is_autocast_enabled("cuda") and query.dtype != torch.float64:
        query, key, value = (each.to(torch.get_autocast_dtype("cuda")) for each in (query, key, value))
    backend = _backend(query, key, value, has_mask=attn_mask is not None)
    if backend == "math":
        arguments = (query, key, value, attn_mask, dropout_p, is_causal)
        with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
            return torch.nn.functional.scaled_dot_product_attention(*arguments, scale=scale, enable_gqa=enable_gqa)
    if backend == "flash":
        scale = query.shape[-1] ** -0.5 if scale is None else scale
        return _aten._scaled_dot_product_flash_attention(query, key, value, dropout_p, is_causal, scale=scale)[0]
    bias = None if attn_mask is None else _bias(attn_mask, query, key, is_aligned=backend == "efficient")
    keeps_logsumexp = torch.is_grad_enabled() and any(each.requires_grad for each in (query, key, value))
    operator = getattr(_aten, f"_scaled_dot_product_{backend}_attention")
    return operator(query, key, value, bias, keeps_logsumexp, dropout_p, is_causal, scale=scale)[0]


def _backend(query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, *, has_mask: bool) -> str:
    if any(each.dim() != 4 or each.stride(-1) != 1 for each in (query, key, value)) or query.shape[-1] % _ALIGNMENT:
        return "math"
    switches = torch.backends.cuda
    major, minor = torch.cuda.get_device_capability()
    head = query.shape[-1]
    is_half = query.dtype in _HALVES and major >= 8
    prefers_cudnn = torch.version.hip is None and major in (9, 10) and minor in (0, 3) and _has_new_cudnn()
    if is_half and head <= 128 and key.shape[-2] > 1 and prefers_cudnn and switches.cudnn_sdp_enabled():
        return "cudnn"
    if is_half and head == value.shape[-1] <= 256 and not has_mask and switches.flash_sdp_enabled():
        return "flash"
    is_efficient = query.dtype != torch.float64 and query.shape[1] == key.shape[1]
    return "efficient" if is_efficient and switches.mem_efficient_sdp_enabled() else "math"


def _has_new_cudnn() -> bool:
    """Say whether torch would prefer cuDNN. A CPU build has none to ask, and is taken for its release's CUDA build."""
    if os.environ.get("TORCH_CUDNN_SDPA_DEPRIORITIZED") == "1":
        return False
    return not torch.backends.cudnn.is_available() or bool(torch._C._cudnn.getRuntimeVersion() > (9, 15, 0))


def _bias(mask: torch.Tensor, query: torch.Tensor, key: torch.Tensor, *, is_aligned: bool) -> torch.Tensor:
    """Return a mask as the additive bias that CUDA's operators take, padded if its rows must be aligned."""
    if mask.dtype == torch.bool:
        options = {"dtype": query.dtype, "device": mask.device}
        mask = torch.where(mask, torch.scalar_tensor(0.0, **options), torch.scalar_tensor(-torch.inf, **options))
    mask = mask.to(query.dtype)
    if not is_aligned:
        return mask
    if any(stride % _ALIGNMENT for stride in mask.stride()[:-1]) or mask.stride(-1) != 1:
        width = mask.shape[-1]
        mask = torch.nn.functional.pad(mask, (0, _ALIGNMENT - width % _ALIGNMENT))[..., :width]
    return mask.expand(*query.shape[:-1], key.shape[-2])
