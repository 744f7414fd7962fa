"""CUDA's autocast, for tensors that are really on the CPU. The CPU's switch carries it, with CUDA's rules."""

from __future__ import annotations

import contextvars
import functools
import re
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from tritoncompat._tools.check.fake_gpu import marks

# The program's own autocast for the CPU goes to a switch that nothing reads.
_SWITCHES = {"cuda": "cpu", "cpu": "xpu"}
_HEADER = "include/ATen/autocast_mode.h"
_get_dtype = torch.get_autocast_dtype
_CPU_KEY = torch._C.DispatchKey.AutocastCPU
_CUDA_KEY = torch._C.DispatchKey.AutocastCUDA

_in_cudas_rule = contextvars.ContextVar("in_cudas_rule", default=False)


def simulate() -> None:
    torch.set_autocast_dtype("xpu", _get_dtype("cpu"))
    torch.set_autocast_dtype("cpu", _get_dtype("cuda"))
    is_enabled, enable, set_dtype = torch.is_autocast_enabled, torch.set_autocast_enabled, torch.set_autocast_dtype

    def set_enabled(*args: Any) -> None:
        device_type, enabled = args if len(args) == 2 else ("cuda", *args)
        if enabled and device_type == "cuda":
            _use_cudas_rules()
        enable(_switch(device_type), enabled)

    torch.set_autocast_enabled = set_enabled
    torch.is_autocast_enabled = lambda device_type="cuda": is_enabled(_switch(device_type))
    torch.get_autocast_dtype = lambda device_type: _get_dtype(_switch(device_type))
    torch.set_autocast_dtype = lambda device_type, dtype: set_dtype(_switch(device_type), dtype)
    torch.get_autocast_gpu_dtype = lambda: _get_dtype("cpu")
    for getter in (torch.is_autocast_enabled, torch.get_autocast_dtype, torch.get_autocast_gpu_dtype):
        vars(getter)["_dynamo_marked_constant"] = True  # as torch's own are, or each call would break the graph
    for module in (torch.library, sys.modules.get("torch._library.custom_ops")):  # for `register_autocast`
        if hasattr(module, "_cast"):
            vars(module)["_cast"] = _cast_on_gpu


def _switch(device_type: str) -> str:
    # A rule may ask a tensor for its device where the simulation is not in force, and then "cpu" means the GPU.
    return "cpu" if _in_cudas_rule.get() and device_type == "cpu" else _SWITCHES.get(device_type, device_type)


def as_cudas_rule(rule: Callable[..., Any]) -> Callable[..., Any]:
    """Make a Python kernel for the key AutocastCUDA serve under the CPU's key, which carries CUDA's autocast."""

    def call(*args: Any, **kwargs: Any) -> Any:
        token = _in_cudas_rule.set(True)
        try:
            with torch._C._ExcludeDispatchKeyGuard(torch._C.DispatchKeySet(_CPU_KEY)):
                return rule(*args, **kwargs)
        finally:
            _in_cudas_rule.reset(token)

    return rule if rule is torch.library.fallthrough_kernel else call


@functools.cache
def _use_cudas_rules() -> object:
    """Replace the CPU's rules. torch has CUDA's only in C++, so they are read from the header that it ships."""
    for operator in torch._ops._higher_order_ops.values():  # such as flex_attention, whose rule is in Python
        if _CUDA_KEY in operator.py_kernels:
            operator.py_kernels.pop(_CPU_KEY, None)
            operator.py_impl(_CPU_KEY)(as_cudas_rule(operator.py_kernels[_CUDA_KEY]))
    header = Path(torch.__file__).parent / _HEADER
    if not header.exists():  # conda keeps headers apart
        header = Path(sys.prefix, _HEADER)
    rules = _rules(header.read_text(encoding="utf-8")) if header.exists() else {}
    if not rules:
        marks.note("autocast", f"{header} does not list them")
        return None
    rules["aten::trace"] = rules["aten::sum"]  # which CUDA's kernel calls
    library = torch.library.Library("aten", "IMPL")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of each kernel that is replaced
        for name in {*torch._C._dispatch_get_registrations_for_dispatch_key("AutocastCPU"), *rules}:
            namespace, _, path = name.partition("::")
            packet, _, overload = path.partition(".")
            if namespace == "aten" and name in rules:
                operator = getattr(getattr(torch.ops.aten, packet), overload or "default")
                library.impl(path, functools.partial(_cast_and_call, operator, rules[name]), "AutocastCPU")
            elif namespace == "aten":
                library.impl(path, torch.library.fallthrough_kernel, "AutocastCPU")
    return library


def _rules(header: str) -> dict[str, Callable[[list[Any]], Any]]:
    """Return for each operator a function that gives the type to compute in, from the types of its inputs."""
    lists: dict[str, Callable[[list[Any]], Any]] = {
        "LOWER_PRECISION_FP": lambda types: _get_dtype("cpu"),
        "FP32": lambda types: torch.float32,
        "FP32_SET_OPT_DTYPE": lambda types: torch.float32,
        "DIFFERENT_REDISPATCH_SIGNATURE": lambda types: torch.float32,
        "PROMOTE": lambda types: torch.float32 if torch.float32 in types else _get_dtype("cpu"),
    }
    rules = {}
    for name, body in re.findall(r"#define AT_FORALL_(\w+)\(_\)((?:.*\\\n)*.*)", header):
        operators = [".".join(filter(None, each)) for each in re.findall(r"\b_\((\w+)(?:, (\w+))?\)", body)]
        operators += re.findall(r'"([\w.]+)"', body)
        rules.update({f"aten::{operator}": lists[name] for operator in operators if name in lists})
    return rules


def _cast_and_call(operator: Any, rule: Callable[[list[Any]], Any], *args: Any, **kwargs: Any) -> Any:
    # As in C++, a subclass has had its turn. Modes stay on, since the operator may call the program's code.
    with torch._C._ExcludeDispatchKeyGuard(torch._C.DispatchKeySet(_CPU_KEY)), torch._C.DisableTorchFunctionSubclass():
        with torch._C.DisableTorchFunction():
            dtype = rule([tensor.dtype for tensor in marks.tensors_in([args, kwargs]) if _is_eligible(tensor)])
        if not any(isinstance(value, torch.dtype) for value in (*args, *kwargs.values())):  # which has the last word
            args, kwargs = _cast_on_gpu((args, kwargs), "cuda", dtype)
        return operator(*args, **kwargs)


def _cast_on_gpu(values: Any, device_type: str, dtype: Any) -> Any:
    def cast(tensor: Any) -> Any:
        return tensor.to(dtype) if device_type == "cuda" and _is_eligible(tensor) else tensor

    with torch._C.DisableTorchFunction():
        return tree_map_only(torch.Tensor, cast, values)


def _is_eligible(tensor: Any) -> bool:
    return tensor.is_floating_point() and tensor.dtype != torch.float64 and not marks.has(tensor, "host")
