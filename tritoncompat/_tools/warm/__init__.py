"""`warm`: compile all that a program needs into a bundle."""
