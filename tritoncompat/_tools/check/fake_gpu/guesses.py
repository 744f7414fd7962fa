"""The figures of a GPU that our table of products lacks. torch, Triton and the vendors' tools all get these."""

CLOCK_MHZ = 1500
CLOCK_KHZ = CLOCK_MHZ * 1000
MEMORY_BUS_BITS = 4096
L2_CACHE_BYTES = 50 * 2**20
