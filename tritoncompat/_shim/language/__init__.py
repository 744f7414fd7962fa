"""The implementation of `tritoncompat.language`."""
