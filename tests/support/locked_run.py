"""A lock around `Autotuner.run`, as flash-linear-attention has."""

import threading

LOCK = threading.RLock()


def locking(run):
    def locked(tuner, *args, **kwargs):
        with LOCK:
            return run(tuner, *args, **kwargs)

    return locked
