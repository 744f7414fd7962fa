"""The program of a dry run that has none: it imports the modules of a launch list, and makes each launch."""

from __future__ import annotations

import importlib
import os
import sys

from tritoncompat._autotune.launch_lists import launch_list
from tritoncompat._autotune.launch_lists.launch_list import Entry
from tritoncompat._tools.check import records
from tritoncompat._tools.check.in_program import stops
from tritoncompat._tools.check.settings import DryRunSettings
from tritoncompat._triton import allocation, install

install.load()  # first, since the dry run starts at that import, and needs the modules below in full

from tritoncompat._autotune.launch_lists import entries  # noqa: E402
from tritoncompat._autotune.launch_lists.names import Stale  # noqa: E402


def main(path: str) -> None:
    sys.path.append(os.path.dirname(path))  # for a script that lies beside its list
    del sys.argv[1:]  # a module may parse its command line as it is imported
    listed = launch_list.at(path).read()
    imported = {module: _import(module) for module in dict.fromkeys(map(launch_list.module_of, listed))}
    for entry in listed:
        try:
            if not imported[launch_list.module_of(entry)]:
                raise Stale(f"the module {launch_list.module_of(entry)} cannot be imported")
            _launch(entry)
        except Stale as reason:
            records.write(DryRunSettings.current().records, records.StaleEntry(entry["kernel"], str(reason)))
        except Exception as error:
            stops.note(error)


def _import(module: str) -> bool:
    """Import a module, and say whether that has worked.

    One that is gone only makes its entries stale. One that breaks would also stop the real program.
    """
    try:
        importlib.import_module(module)
    except (Exception, SystemExit) as error:
        is_gone = isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}.")
        if not is_gone:
            stops.note(error)
        return False
    return True


def _launch(entry: Entry) -> None:
    launch = entries.read(entry)
    with allocation.fallback_allocator(_no_memory):  # the recorded program has had one
        launch.kernel.run(*launch.args, **launch.kwargs)


def _no_memory(size: int, alignment: int, stream: object) -> None:
    pass


if __name__ == "__main__":
    main(sys.argv[1])
