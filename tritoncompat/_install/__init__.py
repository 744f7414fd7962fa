"""What `install` and `tritoncompat run` change in Triton and Inductor."""
