"""Start a user's program with our hooks in it, and keep its writes away from real files."""
