"""A damaged entry of a launch list gives an error that names it, whichever field is damaged."""

import json

import pytest

from tests.support.processes import ROOT
from tritoncompat._autotune.launch_lists import launch_list
from tritoncompat.errors import InputError

pytestmark = pytest.mark.once

TENSOR = {"tensor": "float16", "shape": [4, 8]}
DESCRIPTOR = {"descriptor": TENSOR, **{name: {"list": [4, 8]} for name in ("shape", "strides", "block_shape")}}
GOOD = {"kernel": "m:good", "parameters": "p", "specialization": "s", "targets": ["sm_80"], "args": [], "kwargs": {}}


def read(tmp_path, **fields):
    path = tmp_path / "launches.json"
    path.write_text(json.dumps({"schema_version": 1, "launches": [GOOD, GOOD | {"kernel": "m:second"} | fields]}))
    return launch_list.at(str(path)).read()


def nested(depth):
    return {"constexpr": nested(depth - 1)} if depth else {"float": "x"}


@pytest.mark.parametrize(
    ("fields", "place"),
    [
        ({"args": [1, TENSOR | {"shape": [4, None]}]}, "args[1].shape[1]"),
        ({"args": [TENSOR | {"shape": ["n/a", 8]}]}, "args[0].shape[0]"),
        ({"args": [TENSOR | {"shape": [4, 8.5]}]}, "args[0].shape[1]"),
        ({"args": [TENSOR | {"shape": [-4]}]}, "args[0].shape has a number that is negative"),
        ({"args": [{"tensor": "float16"}]}, "args[0].shape is missing"),
        ({"args": [TENSOR | {"tensor": None}]}, "args[0].tensor"),
        ({"args": [TENSOR | {"strides": [1]}]}, "args[0].strides does not have one number for each"),
        ({"args": [TENSOR | {"offset": True}]}, "args[0].offset"),
        ({"args": [TENSOR | {"storage_bytes": "2 GiB"}]}, "args[0].storage_bytes"),
        ({"kwargs": {"X": {"tuple": [1, TENSOR | {"shape": None}]}}}, "kwargs.X.tuple[1].shape"),
        ({"kwargs": {"X": {"tuple": [], "class": 5}}}, "kwargs.X.class"),
        ({"kwargs": {"X": {"list": None}}}, "kwargs.X.list"),
        ({"kwargs": {"X": [1, 2]}}, "kwargs.X is a bare list"),
        ({"args": [DESCRIPTOR | {"block_shape": {"list": [4, None]}}]}, "args[0].block_shape[1]"),
        ({"args": [DESCRIPTOR | {"shape": "n/a"}]}, "args[0].shape"),
        ({"args": [DESCRIPTOR | {"descriptor": TENSOR | {"shape": [None]}}]}, "args[0].descriptor.shape[0]"),
        ({"args": [{"reinterpret": TENSOR}]}, "args[0].as is missing"),
        ({"args": [{"enum": "m:Mode", "member": 1}]}, "args[0].member"),
        ({"args": [{"dtype": None}]}, "args[0].dtype"),
        ({"args": [{"torch_dtype": 16}]}, "args[0].torch_dtype"),
        ({"args": [{"function": {}}]}, "args[0].function"),
        ({"args": [nested(2)]}, "args[0].constexpr.constexpr.float"),
        ({"heuristics": {"EVEN": {"float": None}}}, "heuristics.EVEN.float"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_error_names_the_entry_and_the_field(tmp_path, fields, place):
    with pytest.raises(InputError) as caught:
        read(tmp_path, **fields)
    assert f"launches.json is damaged: in launch 2 (m:second), {place}" in str(caught.value)


@pytest.mark.parametrize(
    ("fields", "place"),
    [
        ({"heuristics": []}, "heuristics"),
        ({"grid": [4, "n/a"]}, "grid[1]"),
        ({"targets": [None]}, "targets[0]"),
        ({"warmup": "yes"}, "warmup"),
    ],
    ids=str,
)
def test_so_does_that_for_a_field_beside_the_arguments(tmp_path, fields, place):
    with pytest.raises(InputError) as caught:
        read(tmp_path, **fields)
    assert f"launches.json is damaged: in launch 2, {place} is missing or of the wrong type" in str(caught.value)


def test_a_kernel_needs_its_module(tmp_path):
    with pytest.raises(InputError, match=r"launch 2 \(second\), kernel is not of the form module:name"):
        read(tmp_path, kernel="second")


def test_what_a_later_release_may_write_is_kept(tmp_path):
    args = [{"new_kind": [None]}, TENSOR | {"new_field": None}, DESCRIPTOR, None]
    assert read(tmp_path, args=args, note=None)[1] == GOOD | {"kernel": "m:second", "args": args, "note": None}


def test_the_first_version_opens():
    path = ROOT / "tests/data/launches-v1.json"
    assert launch_list.at(str(path)).read() == json.loads(path.read_text())["launches"]
