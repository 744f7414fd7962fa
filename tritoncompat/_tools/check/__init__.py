"""`check`: run a program on a simulated GPU, and say whether each launch would work.

Two kinds of process take part. The command imports neither Triton nor torch, and has the modules of this folder:

- `arguments` and `command` start a check, `result` is its JSON, and `page` shows that.
- `runner` makes the runs for each target, `execution` makes one, and `escapes` finds workers that go unchecked.

The user's program, and every Python that it starts, has the two subfolders:

- `fake_gpu/` makes torch, Triton and the vendors' tools see a GPU that is not there.
- `in_program/` is told of each launch, and gives the verdict on it.

The command passes `settings` to the program, which answers with `records`. Both sides import those two modules.
"""
