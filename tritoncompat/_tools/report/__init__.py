"""`report`: show features, limits and defaults."""
