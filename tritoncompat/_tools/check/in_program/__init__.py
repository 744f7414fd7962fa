"""The part of `check` and `warm` that runs inside the user's program, beside the simulated GPU.

`startup` is the entry. `observer` is told of each launch, and `verdicts` has it judged once and writes its record.
`launch_reports` works out that verdict, with the launcher's rules from `calls`, and `under_run` adds what `run` would
do. Tuners go to `stock_tuners` or `our_tuners`, and the graphs of `torch.compile` to `graph_reports`. `memory/` finds
what a launch would do to memory, and `stops` reports what ends the program early.
"""
