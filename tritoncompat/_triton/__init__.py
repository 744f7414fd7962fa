"""The code that touches Triton's own classes and functions, split by concern.

`knobs` works without Triton. The other modules import it as they load.
"""
