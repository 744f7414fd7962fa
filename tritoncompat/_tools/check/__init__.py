"""`check`: run a program on a simulated GPU, and say whether each launch would work."""
