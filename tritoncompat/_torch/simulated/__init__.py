"""Make torch, on the CPU, look as it does with one GPU. Only the children of `check` and `warm` do this."""
