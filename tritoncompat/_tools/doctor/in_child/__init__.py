"""The parts of `doctor` that import Triton or torch, and so run in a child process."""
