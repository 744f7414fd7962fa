"""The simulated GPU. All of this runs in the user's program, except that the command writes the vendors' tools.

- For torch, `in_torch` is the entry. `tensors` keeps "cuda" tensors on the CPU, and `marks` remembers which are which.
  `cuda`, `streams`, `autocast`, `collectives`, `operators` and `custom_operators` stand in for the rest of a GPU.
- For `torch.compile`, `compiling` is the entry. `dynamo` traces, `inductor` generates kernels, and `eager` computes.
- For Triton, `triton_driver` is the driver, `driverless` builds its launcher, and `timer` replaces its benchmarks.
- `vendor_tools` answers for NVML, amdsmi and their programs, and `extensions` for native code that needs a GPU.
"""
