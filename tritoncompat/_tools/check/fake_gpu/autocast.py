"""CUDA's autocast, for tensors that are really on the CPU.

The program's switch for CUDA is led to the CPU's, whose rules are replaced by CUDA's.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
import re
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import torch

from tritoncompat._base.patching import FOR_GOOD, replace
from tritoncompat._tools.check.fake_gpu import marks, tensors

T = TypeVar("T")
Rule = Callable[[list[torch.dtype]], torch.dtype]
"""Gives the type in which an operator computes, from the types of its inputs."""

# The program's own autocast for the CPU goes to a switch that nothing reads.
_SWITCHES = {"cuda": "cpu", "cpu": "xpu"}
_HEADER = "include/ATen/autocast_mode.h"
_get_dtype = torch.get_autocast_dtype

_in_cudas_rule = contextvars.ContextVar("in_cudas_rule", default=False)


def simulate() -> None:
    torch.set_autocast_dtype("xpu", _get_dtype("cpu"))
    torch.set_autocast_dtype("cpu", _get_dtype("cuda"))
    is_enabled = torch.is_autocast_enabled
    enable = torch.set_autocast_enabled
    set_dtype = torch.set_autocast_dtype

    def set_enabled(*args: object) -> None:
        device_type, enabled = args if len(args) == 2 else ("cuda", *args)  # the older form has no device
        if enabled and device_type == "cuda":
            _use_cudas_rules()
        enable(_switch(str(device_type)), enabled)

    replace(FOR_GOOD, torch, "set_autocast_enabled", set_enabled)
    replace(FOR_GOOD, torch, "set_autocast_dtype", lambda device_type, dtype: set_dtype(_switch(device_type), dtype))
    getters: dict[str, Callable[..., object]] = {
        "is_autocast_enabled": lambda device_type="cuda": is_enabled(_switch(device_type)),
        "get_autocast_dtype": lambda device_type: _get_dtype(_switch(device_type)),
        "get_autocast_gpu_dtype": lambda: _get_dtype("cpu"),
    }
    for name, getter in getters.items():
        vars(getter)["_dynamo_marked_constant"] = True  # as torch's own are, or each call would break the graph
        replace(FOR_GOOD, torch, name, getter)
    for module in (torch.library, sys.modules.get("torch._library.custom_ops")):  # for `register_autocast`
        if hasattr(module, "_cast"):
            replace(FOR_GOOD, module, "_cast", _cast_on_gpu)


def _without_autocast() -> contextlib.AbstractContextManager[object]:
    """Keep the operators that a rule calls from coming back to the rules."""
    guard: contextlib.AbstractContextManager[object] = torch._C._ExcludeDispatchKeyGuard(
        torch._C.DispatchKeySet(torch._C.DispatchKey.AutocastCPU)
    )
    return guard


def _switch(device_type: str) -> str:
    # A rule may ask a tensor for its device where the simulation is not in force, and then "cpu" means the GPU.
    return "cpu" if _in_cudas_rule.get() and device_type == "cpu" else _SWITCHES.get(device_type, device_type)


def as_cudas_rule(rule: Callable[..., object]) -> Callable[..., object]:
    """Make a Python kernel for the key AutocastCUDA serve under the CPU's key, which carries CUDA's autocast."""

    def call(*args: object, **kwargs: object) -> object:
        token = _in_cudas_rule.set(True)
        try:
            with _without_autocast():
                return rule(*args, **kwargs)
        finally:
            _in_cudas_rule.reset(token)

    return rule if rule is torch.library.fallthrough_kernel else call


@functools.cache
def _use_cudas_rules() -> torch.library.Library | None:
    """Replace the CPU's rules, once. The cache keeps the library that is returned, which holds the new ones.

    torch has CUDA's rules only in C++, so they are read from the header that it ships.
    """
    keys = torch._C.DispatchKey
    for operator in torch._ops._higher_order_ops.values():  # such as flex_attention, whose rule is in Python
        if keys.AutocastCUDA in operator.py_kernels:
            operator.py_kernels.pop(keys.AutocastCPU, None)
            operator.py_impl(keys.AutocastCPU)(as_cudas_rule(operator.py_kernels[keys.AutocastCUDA]))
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
            if namespace == "aten" and name in rules:
                operator = tensors.operator_named("aten", path)
                library.impl(path, functools.partial(_cast_and_call, operator, rules[name]), "AutocastCPU")
            elif namespace == "aten":
                library.impl(path, torch.library.fallthrough_kernel, "AutocastCPU")
    return library


def _rules(header: str) -> dict[str, Rule]:
    """Return the rule of each operator that one of the header's macros lists."""
    by_macro: dict[str, Rule] = {
        "LOWER_PRECISION_FP": lambda types: _get_dtype("cpu"),
        "FP32": lambda types: torch.float32,
        "FP32_SET_OPT_DTYPE": lambda types: torch.float32,
        "DIFFERENT_REDISPATCH_SIGNATURE": lambda types: torch.float32,
        "PROMOTE": lambda types: torch.float32 if torch.float32 in types else _get_dtype("cpu"),
    }
    rules = {}
    for name, body in re.findall(r"#define AT_FORALL_(\w+)\(_\)((?:.*\\\n)*.*)", header):
        # An entry is `_(name)`, `_(name, overload)`, or has its name in quotes.
        operators = [".".join(filter(None, each)) for each in re.findall(r"\b_\((\w+)(?:, (\w+))?\)", body)]
        operators += re.findall(r'"([\w.]+)"', body)
        rules.update({f"aten::{operator}": by_macro[name] for operator in operators if name in by_macro})
    return rules


def _cast_and_call(operator: torch._ops.OpOverload, rule: Rule, *args: object, **kwargs: object) -> object:
    # As in C++, a subclass has had its turn. Modes stay on, since the operator may call the program's code.
    with _without_autocast(), torch._C.DisableTorchFunctionSubclass():
        with torch._C.DisableTorchFunction():
            dtype = rule([tensor.dtype for tensor in marks.tensors_in([args, kwargs]) if _is_eligible(tensor)])
        if not any(isinstance(value, torch.dtype) for value in (*args, *kwargs.values())):  # which has the last word
            args, kwargs = _cast_on_gpu((args, kwargs), "cuda", dtype)
        return operator(*args, **kwargs)


def _cast_on_gpu(values: T, device_type: str, dtype: torch.dtype) -> T:
    def cast(tensor: torch.Tensor) -> torch.Tensor:
        return tensor.to(dtype) if device_type == "cuda" and _is_eligible(tensor) else tensor

    with torch._C.DisableTorchFunction():
        converted: T = torch.utils._pytree.tree_map_only(torch.Tensor, cast, values)
    return converted


def _is_eligible(tensor: torch.Tensor) -> bool:
    return tensor.is_floating_point() and tensor.dtype != torch.float64 and not marks.has(tensor, "host")
