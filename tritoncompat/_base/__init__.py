"""What any part of the package may need: settings, locks, files, messages and child processes."""
