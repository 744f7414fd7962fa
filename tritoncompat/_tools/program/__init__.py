"""Start a user's program with a command's hooks in it, and keep its writes away from the real files.

In the command, `runner` runs the program. Each run has a `workspace`, inside the command's `sandbox`. `children` makes
the command line and the variables.

In the program, `boot/` leads Python to `startup`. That calls `hooked`, which enters the workspace through `files/`,
and then the command's own module.
"""
