"""A reader who follows one tune must not have to open too many files."""

import sys
from pathlib import Path

import pytest

import tritoncompat as tc
from tests.support.tuning import fill, sized, vector

MOST_FILES = 45
PACKAGE = str(Path(tc.__file__).parent)


def is_importing(frame):
    """Say whether a frame runs for the import of one of our modules."""
    while frame is not None:
        if frame.f_code.co_name == "<module>" and frame.f_code.co_filename.startswith(PACKAGE):
            return True
        frame = frame.f_back
    return False


@pytest.mark.once
def test_one_tune_runs_through_few_files(gpu):
    entered = set()

    def note(frame, event, argument):
        file = frame.f_code.co_filename
        if event == "call" and file not in entered and file.startswith(PACKAGE) and not is_importing(frame):
            entered.add(file)

    tuned = tc.autotune(sized(8, 16, 32), ["N"])(fill)
    sys.setprofile(note)
    try:
        tuned[(1,)](vector(), 5)
    finally:
        sys.setprofile(None)
    files = sorted(Path(file).relative_to(PACKAGE).as_posix() for file in entered)
    assert {"_autotune/tune.py", "_prune/scheduler.py", "_autotune/verify/verifier.py"} <= set(files)
    assert len(files) <= MOST_FILES, "\n".join(files)
