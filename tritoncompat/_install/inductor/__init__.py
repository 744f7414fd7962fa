"""The places where `torch.compile` hands over its graphs, templates and kernels.

All are private to torch, so `_base/inventory/torch_names.py` lists them. `graphs`, `templates` and `kernels` describe
Inductor's objects, and `selection` measures them. `run` patches Inductor through `compiled_regions`, `compiled_tunes`
and `bundle`.
"""

COMPILER = "torch._inductor.compile_fx"
"""The module with which all of Inductor is imported."""
