"""Save one launch as source and data that any release can run without the program."""
