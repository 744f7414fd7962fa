"""`scan`: find source that breaks on this Triton, and fix it."""
