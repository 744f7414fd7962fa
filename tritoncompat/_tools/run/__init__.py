"""`run`: run a program with `install` in force."""
