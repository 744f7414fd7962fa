"""Run each from the repository root: python -m benchmarks.NAME. docs/reference/benchmarks.md has the figures."""
