"""One iteration of flash-kmeans."""

import torch
from flash_kmeans import batch_kmeans_Euclid

points = torch.randn(1, 1024, 64, device="cuda", dtype=torch.float16)
batch_kmeans_Euclid(points, n_clusters=16, max_iters=1)
