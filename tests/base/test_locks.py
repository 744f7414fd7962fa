import subprocess
import sys

import pytest

from tritoncompat._base.locks import FileLock

pytestmark = pytest.mark.once

TRY = "import sys; from tritoncompat._base.locks import FileLock; print(FileLock(sys.argv[1]).acquire(0))"


def another_process_gets(path):
    return subprocess.check_output([sys.executable, "-c", TRY, path], text=True).strip() == "True"


def test_a_lock_keeps_out_other_processes_until_it_is_released(tmp_path):
    path = str(tmp_path / "new folder" / "lock")
    lock = FileLock(path)
    assert lock.acquire(0)
    # A second lock of this process fails, and must not end the first by closing the file.
    assert not FileLock(path).acquire(0)
    assert not another_process_gets(path)
    lock.release()
    assert another_process_gets(path)
    assert lock.acquire(0)  # the other process has ended
    lock.release()
