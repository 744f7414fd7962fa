"""Keep the trial launches of a tune from changing the memory of the program."""
