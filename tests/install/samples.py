"""Run the samples of the catalogue of polyfills. As a program, it interprets those that are named, and prints JSON."""

import json
import sys
import traceback

import pytest
import torch

import tritoncompat as tc
from tritoncompat._install.polyfills import catalogue, probes
from tritoncompat._install.polyfills.entry import Sample

TYPES = {
    "fp16": torch.float16,
    "bf16": torch.bfloat16,
    "fp32": torch.float32,
    "fp64": torch.float64,
    "i1": torch.bool,
    "i8": torch.int8,
    "i16": torch.int16,
    "i32": torch.int32,
    "i64": torch.int64,
    "u8": torch.uint8,
    "u16": torch.uint16,
    "u32": torch.uint32,
    "u64": torch.uint64,
}

ALL = {
    f"{polyfill.name}-{number}": sample
    for polyfill in catalogue.entries()
    for number, sample in enumerate(polyfill.samples, 1)
}
OF_KERNELS = {name: sample for name, sample in ALL.items() if isinstance(sample, Sample)}


def tensors(sample, device):
    given = torch.tensor(sample.given, dtype=TYPES[sample.given_type], device=device)
    return given, torch.zeros(len(sample.expected), dtype=TYPES[sample.expected_type], device=device)


def launch(sample, device):
    """Return what the sample has written."""
    module = probes.load(sample)
    x, out = tensors(sample, device)
    if hasattr(module, "launch"):
        module.launch(x, out)
    else:
        module.kernel[(1,)](x, out)
    return out.tolist()


def expected(sample):
    return pytest.approx(list(sample.expected), rel=sample.tolerance, abs=sample.tolerance, nan_ok=True)


def _interpret(name):
    try:
        with tc.install():
            return launch(ALL[name], "cpu")
    except Exception:
        return traceback.format_exc()


if __name__ == "__main__":
    print(json.dumps({name: _interpret(name) for name in sys.argv[1:]}))
