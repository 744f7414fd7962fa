"""Make torch see the simulated GPU, one feature at a time. Importing this does not import torch."""

from __future__ import annotations

import sys
from collections.abc import Callable

from tritoncompat._base.inventory import torch_names
from tritoncompat._base.inventory.features import Feature
from tritoncompat._tools.check.settings import DryRunSettings
from tritoncompat._triton import arguments
from tritoncompat._triton.launches import LaunchArgs

_is_simulated = False


def simulate(settings: DryRunSettings, note_unseen: Callable[[str, str], None]) -> bool:
    """Patch torch, which must have been imported, and return whether it now sees the GPU.

    A feature for which this torch lacks a private name is left out, and `note_unseen` is told why.
    """
    global _is_simulated
    if notice := torch_names.SIMULATED_TENSORS.notice():
        note_unseen("torch", notice)
        return False

    def is_on(feature: Feature) -> bool:
        notice = feature.notice()
        if notice:
            note_unseen("feature", notice)
        return not notice

    from tritoncompat._tools.check.fake_gpu import (
        autocast,
        collectives,
        cuda,
        custom_operators,
        marks,
        streams,
        tensors,
    )

    marks.listeners.append(note_unseen)
    cuda.simulate(settings.target, settings.card, settings.shared_memory)
    streams.simulate()
    collectives.simulate()
    if has_autocast := is_on(torch_names.SIMULATED_AUTOCAST):
        autocast.simulate()
    if skips_operators := is_on(torch_names.SKIPPED_OPERATORS):
        from tritoncompat._tools.check.fake_gpu import operators

        operators.simulate()
    if is_on(torch_names.SIMULATED_CUSTOM_OPERATORS):
        custom_operators.simulate(has_autocast=has_autocast, skips_operators=skips_operators)
    if is_on(torch_names.SIMULATED_DEFAULT_DEVICE):
        tensors.simulate_default_device()
    if is_on(torch_names.SIMULATED_BACKWARD):
        tensors.simulate_backward()
    if is_on(torch_names.SIMULATED_CHECKPOINTING):
        tensors.simulate_checkpointing()
    tensors.simulate()
    if settings.shapes_only:
        torch_names.SHAPES_ONLY.require()  # to go on without it could take all of the machine's memory
        from tritoncompat._tools.check.fake_gpu import shapes_only

        tensors.add_mode(shapes_only.mode)
    _is_simulated = True
    return True


def is_reachable(value: object) -> bool:
    """Say whether a GPU could follow a launch's argument as a pointer."""
    if not _is_simulated:
        return True
    from tritoncompat._tools.check.fake_gpu import marks

    return marks.is_reachable(value)


def before_launch(launch: LaunchArgs) -> None:
    """Note that the values of a launch's tensors are made up from now on, since the kernel may have written any."""
    if _is_simulated:
        from tritoncompat._tools.check.fake_gpu import devices, marks

        given = {"args": launch.args, "kwargs": list(launch.kwargs.values())}
        marks.put([tensor for _, tensor in arguments.tensors(given)], "made_up")
        devices.note_launch()


def in_fork() -> None:
    """Keep torch from waiting for OpenMP's threads, which do not survive a fork."""
    if "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(1)
