"""What this machine has: the installed Triton and the live GPUs. Nothing here imports Triton until it is asked to."""
