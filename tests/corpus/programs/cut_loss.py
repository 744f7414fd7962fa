"""cut-cross-entropy's loss, forward and backward."""

import torch
from cut_cross_entropy import linear_cross_entropy

embeddings = torch.randn(128, 256, device="cuda", dtype=torch.bfloat16, requires_grad=True)
classifier = torch.randn(1024, 256, device="cuda", dtype=torch.bfloat16, requires_grad=True)
linear_cross_entropy(embeddings, classifier, torch.randint(0, 1024, (128,), device="cuda")).backward()
