"""The first code in the program of `run`. It waits for the program to import Triton."""

from __future__ import annotations

import contextlib
import sys

from tritoncompat._base.imports import ImportWatch, after_import
from tritoncompat._tools.program import children
from tritoncompat._tools.run import summary
from tritoncompat.errors import InputError, UnsupportedError


def start() -> None:
    """Arrange for `install` to be called, with the options of `run`, as soon as Triton has been imported."""
    options = children.options()
    if summary.OPTION in options:
        summary.collect(*options.pop(summary.OPTION))

    def take_over() -> None:
        import logging

        from tritoncompat._triton import install as triton_install

        try:
            triton_install.load()
        except UnsupportedError as error:
            # `run` has checked the program's own Triton. A child may have another, which is left to work as it does.
            logging.getLogger("tritoncompat").info("This process runs as without tritoncompat: %s", error)
            return
        from tritoncompat._install.takeover import install

        install(**options)

    if options.get("launches"):
        _watch_listed_modules(options["launches"])
    after_import("triton", take_over)


def _watch_listed_modules(path: str) -> None:
    """Have the kernels of a launch list compiled as their modules are imported.

    `install` has a watch of its own, but that starts too late for the module which imports Triton.
    """
    from tritoncompat._autotune.launch_lists import launch_list

    def imported(name: str) -> None:
        if (ahead := sys.modules.get("tritoncompat._autotune.launch_lists.ahead")) is not None:
            ahead.look_for_kernels(name)

    with contextlib.suppress(InputError):  # `install` raises it
        ImportWatch(set(map(launch_list.module_of, launch_list.at(path).read())), imported)
