"""Ask the installed Triton, in a child process, what it can do for a target."""
