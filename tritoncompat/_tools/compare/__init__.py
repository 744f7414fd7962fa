"""`compare`: say what another Triton release does to a program."""
