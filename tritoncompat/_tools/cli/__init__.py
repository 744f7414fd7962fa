"""The command line: arguments, dispatch and output."""
