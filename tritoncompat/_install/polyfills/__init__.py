"""Fill in what a program that was written for another Triton release needs, and this one lacks."""
