"""`check` and `warm`: run a program on a simulated GPU, where its launches are compiled and not run."""
