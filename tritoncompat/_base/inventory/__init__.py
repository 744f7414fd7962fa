"""The private names of Triton and torch that this package reads or patches, listed by the feature that needs them.

`triton_names` and `torch_names` are the lists, and `features` says how to write and ask them. A library is imported
only when one of its names is looked up.
"""
