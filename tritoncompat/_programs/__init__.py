"""`run` and `install`: take over the tuners and the compiles of a program that nobody edits."""
