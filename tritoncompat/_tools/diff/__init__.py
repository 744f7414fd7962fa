"""`diff`: compare two saved reports or checks."""
