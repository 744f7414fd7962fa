"""Record a program's launches as data, and compile them ahead of the next run."""
