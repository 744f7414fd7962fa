"""The main loop of a `Child`: it reads one JSON request a line, and prints one marked reply a line."""

from __future__ import annotations

import contextlib
import importlib
import json
import os
import sys
import traceback

from tritoncompat._base.messages import summary

MARK = "\x1etritoncompat "


def main() -> None:
    with contextlib.suppress(ImportError):  # Windows has none
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a crash is an answer here, and needs no core file
    for line in sys.stdin:
        if not line.strip():  # the request to end
            break
        name, args = json.loads(line)
        module, _, function = name.partition(":")
        try:
            reply = {"value": getattr(importlib.import_module(module), function)(*args)}
        except (Exception, SystemExit) as error:
            traceback.print_exc()
            reply = {"error": summary(error)}
        sys.stderr.flush()
        print(f"\n{MARK}{json.dumps(reply, default=str)}", flush=True)
    os._exit(0)  # the parent waits, and need not wait for Python to tidy up
