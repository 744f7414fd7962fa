"""Keep a program's writes away from the real files.

In the program, `hooks` leads Python's file functions through `calls` into an `overlay`, and `native` does the same for
libraries that open files themselves. In the command, `landlock` has the kernel refuse all other writes, and `caches`
says what outlasts a run.
"""
