"""`doctor`: find the faults of a set-up, each with its cure."""
