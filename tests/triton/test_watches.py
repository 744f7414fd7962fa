"""The quick checks that keep remembered answers from going stale."""

import os
import sys
from unittest import mock

import pytest
import triton

from tests.support import stand_in
from tritoncompat._base import dict_versions
from tritoncompat._triton import driver, knobs

needs_knobs = pytest.mark.skipif(not hasattr(triton, "knobs"), reason="Triton has knobs from 3.4")


@pytest.mark.parametrize("is_plain_dict", [False, True])
def test_a_changed_variable_is_noticed(monkeypatch, is_plain_dict):
    if is_plain_dict:
        before = knobs.watch()
        monkeypatch.setattr(os, "environ", dict(os.environ))
        assert not before()
    is_unchanged = knobs.watch()
    assert is_unchanged()
    monkeypatch.setenv("TRITON_F32_DEFAULT", "ieee")
    assert not is_unchanged()


@pytest.mark.once
@pytest.mark.parametrize("has_versions", [True, False])
@pytest.mark.parametrize(
    "change",
    [
        lambda: os.environ.__setitem__("TRITON_WATCHED", "2"),
        lambda: os.environb.__setitem__(b"TRITON_WATCHED", b"2"),
        lambda: os.environ.pop("TRITON_WATCHED"),
        lambda: os.environ.update(TRITON_OTHER=os.environ.pop("TRITON_WATCHED")),
    ],
    ids=["value", "bytes", "removed", "same length"],
)
def test_each_change_of_the_environment_is_noticed(monkeypatch, change, has_versions):
    if not has_versions:
        monkeypatch.setattr(dict_versions, "_are_versioned", lambda: False)
    with mock.patch.dict(os.environ, TRITON_WATCHED="1"):
        is_unchanged = knobs.watch()
        assert os.environ["TRITON_WATCHED"] == "1"
        assert is_unchanged()
        change()
        assert not is_unchanged()


@pytest.mark.once
def test_dicts_have_versions_up_to_python_3_13():
    assert (dict_versions.version_of({}) is not None) == (sys.version_info < (3, 14))


@needs_knobs
def test_a_knob_that_does_not_reach_the_environment_is_noticed(monkeypatch):
    monkeypatch.setattr(triton.knobs, "propagate_env", False)
    is_unchanged = knobs.watch()
    with triton.knobs.language.scope():
        triton.knobs.language.fp32_default = "ieee"
        assert not is_unchanged()
    assert is_unchanged()
    monkeypatch.setattr(triton.knobs, "language", triton.knobs.language.copy())
    assert not is_unchanged()


def test_another_driver_or_device_is_noticed():
    before = driver.watch()
    with stand_in.gpu("sm_80") as first:
        assert not before()
        is_same = driver.watch()
        assert is_same()
        assert driver.current_kind().endswith("80, 166912")
        with stand_in.gpu("sm_90"):
            assert not is_same()
            assert driver.current_kind().endswith("90, 232448")
        assert is_same()
        first.device += 1000
        assert not is_same()
