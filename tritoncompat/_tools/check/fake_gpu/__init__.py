"""The simulated GPU, as torch, Triton and the vendors' tools see it."""
