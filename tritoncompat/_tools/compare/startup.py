"""The first code in the program that `compare` runs on a GPU. It waits for the program to import Triton."""

from __future__ import annotations

import json
import os

from tritoncompat._base.imports import after_import
from tritoncompat._base.settings import PROGRAM
from tritoncompat._tools.program import hooked


def start() -> None:
    hooked.start()
    options = json.loads(os.environ[PROGRAM])["options"]["recorder"]

    def record() -> None:
        from tritoncompat._tools.compare.recorder import CaseRecorder

        CaseRecorder(**options).start()

    after_import("triton", record)
