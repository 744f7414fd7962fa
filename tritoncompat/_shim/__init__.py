"""What a library of kernels imports: targets, probes, kernel functions and their host side."""
