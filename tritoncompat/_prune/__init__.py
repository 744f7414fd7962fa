"""Compile configs in worker processes, and select those that can complete a launch."""
