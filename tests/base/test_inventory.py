"""The inventories: this Triton has each of its private names, and the source uses none that is not listed."""

import sys
import types

import pytest

from tests.support import build, private_names
from tritoncompat._base.inventory.features import Feature, Name, exists, features_of
from tritoncompat.errors import UnsupportedError

TRITON_NAMES = [
    pytest.param(feature, name, id=name.spellings[0]) for feature in features_of("triton") for name in feature.names
]


@pytest.mark.skipif(not build.BUILD, reason="needs Triton")
@pytest.mark.parametrize(("feature", "name"), TRITON_NAMES)
def test_triton_has_the_private_name(feature, name):
    assert name.status() != "missing", feature.notice()


@pytest.mark.once
def test_the_source_uses_no_private_name_that_is_not_listed():
    assert private_names.unlisted() == {}


LIBRARY = """
class Kernel:
    def __init__(self):
        self._handle = other._borrowed

    @property
    def _lazy(self):
        raise RuntimeError("this would start a driver")

def build(_builder):
    local = helper()
"""


@pytest.fixture
def library(monkeypatch):
    module = types.ModuleType("triton_of_tomorrow")
    exec(LIBRARY, vars(module))
    monkeypatch.setitem(sys.modules, module.__name__, module)
    return module.__name__


@pytest.mark.once
def test_each_form_of_spelling(library):
    present = ["", ":Kernel._handle", ":Kernel._lazy", ":build(_builder)", ":build(local)", ":build(helper)"]
    absent = [".gone", ":Gone._handle", ":Kernel._borrowed", ":build(_semantic)", ":gone(_builder)"]
    assert [spelling for spelling in present + absent if exists(library + spelling)] == present


@pytest.mark.once
def test_a_feature_is_off_only_for_a_name_that_this_release_should_have(library):
    spared = (
        Name(f"{library}:_new", f"{library}:build"),
        Name(f"{library}:_new", optional=True),
        Name(f"{library}:_new", only_with=f"{library}:newer_feature"),
        Name(f"{library}:_old", only_without=f"{library}:Kernel"),
    )
    Feature("Flying", "It walks.", spared).require()
    broken = Feature("Flying", "It walks.", (*spared, Name(f"{library}:_wing", only_with=f"{library}:Kernel")))
    with pytest.raises(UnsupportedError, match=rf"^Flying is off: this Triton has no {library}\._wing\. It walks\.$"):
        broken.require()
