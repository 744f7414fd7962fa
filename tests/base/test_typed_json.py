import enum
import json
import re
from dataclasses import asdict, dataclass, field
from typing import Literal, NamedTuple, TypedDict

import pytest

from tritoncompat._base import typed_json
from tritoncompat.errors import InputError

pytestmark = pytest.mark.once


class Colour(str, enum.Enum):
    RED = "red"


class Place(NamedTuple):
    file: str
    line: int


@dataclass
class Node:
    status: Literal["ok", "error"]
    place: Place
    seconds: float | None = None
    colour: Colour = Colour.RED
    children: list["Node"] = field(default_factory=list)


class Saved(TypedDict):
    nodes: dict[str, Node]


def test_a_dataclass_comes_back_from_its_json():
    node = Node("ok", Place("a.py", 1), 2, children=[Node("error", Place("b.py", 2))])
    back = typed_json.convert(Node, json.loads(json.dumps(asdict(node))))
    assert back == node
    assert back.children[0].place.line == 2
    assert back.colour is Colour.RED


def test_defaults_fill_in_and_a_typed_dict_keeps_newer_keys():
    saved = typed_json.convert(Saved, {"nodes": {"k": {"status": "ok", "place": ["a", 1], "new": 0}}, "newer": 1})
    assert saved == {"nodes": {"k": Node("ok", Place("a", 1))}, "newer": 1}


@pytest.mark.parametrize(
    ("change", "where"),
    [
        ({"status": "fine"}, "status"),
        ({"place": ["a", True]}, "place[1]"),
        ({"place": ["a"]}, "place"),
        ({"seconds": "n/a"}, "seconds"),
        ({"colour": []}, "colour"),
        ({"children": [{}]}, "children[0].status"),
    ],
)
def test_damage_is_named(change, where):
    data = {"nodes": {"k": {"status": "ok", "place": ["a", 1], **change}}}
    message = f"saved.json is damaged: nodes.k.{where} is missing or of the wrong type. Save it again."
    with pytest.raises(InputError, match=re.escape(message)):
        typed_json.convert_file(Saved, data, "saved.json", "Save it again.")
