"""The inventories of private names: each is in the installed library, and the source uses none that is not listed."""

import importlib.util
import sys
import types

import pytest

from tests.support import build, private_names
from tests.support.processes import script
from tritoncompat._base.inventory.features import Feature, Name, exists, features_of
from tritoncompat.errors import UnsupportedError


def each_name(library):
    return [
        pytest.param(feature, name, id=name.spellings[0]) for feature in features_of(library) for name in feature.names
    ]


@pytest.mark.skipif(not build.BUILD, reason="needs Triton")
@pytest.mark.parametrize(("feature", "name"), each_name("triton"))
def test_triton_has_the_private_name(feature, name):
    assert name.status() != "missing", feature.notice()


MISSING_FROM_TORCH = """
    from tritoncompat._base.inventory.features import features_of
    print(*(name.spellings[0] for feature in features_of("torch") for name in feature.missing()))
"""


@pytest.fixture(scope="module")
def missing_from_torch(tmp_path_factory):
    """Ask in another process, since Dynamo and Inductor change torch as they are imported."""
    return script(tmp_path_factory.mktemp("inventory"), MISSING_FROM_TORCH)


@pytest.mark.once
@pytest.mark.slow
@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs torch")
@pytest.mark.parametrize(("feature", "name"), each_name("torch"))
def test_torch_has_the_private_name(feature, name, missing_from_torch):
    assert name.spellings[0] not in missing_from_torch, f"{feature.title} is off. {feature.without}"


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
