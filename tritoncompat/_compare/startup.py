"""The first code in the program that `compare` runs on a GPU. It waits for the program to import Triton."""

from __future__ import annotations

import json
import os

from tritoncompat._dry_run import hooked
from tritoncompat._model.settings import PROGRAM
from tritoncompat._process.imports import after_import


def start() -> None:
    hooked.start()
    options = json.loads(os.environ[PROGRAM])["options"]["recorder"]

    def record() -> None:
        from tritoncompat._compare.recorder import CaseRecorder

        CaseRecorder(**options).start()

    after_import("triton", record)
