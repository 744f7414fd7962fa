"""The compile service: it compiles each request once, however many threads and processes ask for it."""
