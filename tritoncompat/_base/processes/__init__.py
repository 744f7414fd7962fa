"""Child processes and forks that may crash or hang without harm to the program."""
