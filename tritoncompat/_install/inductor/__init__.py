"""The places where `torch.compile` hands over its graphs, templates and kernels. All are private to torch."""

COMPILER = "torch._inductor.compile_fx"
"""The module with which all of Inductor is imported."""
