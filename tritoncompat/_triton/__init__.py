"""The adapter: all that the features need of Triton, in one form for every release.

The modules that describe GPUs, launches and results, and `install`, `knobs`, `driver` and `cache`, work without Triton.
The others import it as they load. `_base/inventory/triton_names.py` lists the private names that they use.
"""
