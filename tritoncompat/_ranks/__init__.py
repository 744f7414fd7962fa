"""Let the ranks of one job share results, through a `Store` of torch.distributed."""

from tritoncompat._ranks.sharing import Job, job, joined, leave
from tritoncompat._ranks.stores import are_several

__all__ = ["Job", "are_several", "job", "joined", "leave"]
