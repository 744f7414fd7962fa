"""The autotuner behind `tritoncompat.autotune`, `install` and `run`.

`tuner.py` launches known winners, and `tune.py` chooses a new one. Read those two first.
"""
