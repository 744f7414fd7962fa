"""Turn parsed JSON into typed values, by the annotations of a dataclass, a `TypedDict` or a `NamedTuple`."""

from __future__ import annotations

import dataclasses
import enum
import functools
import types
import typing
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import Any, Literal, TypeVar

from tritoncompat._base import json_files
from tritoncompat.errors import InputError

T = TypeVar("T")

_Converter = Callable[[object], object]

# What a converter gets for a required field that the JSON lacks.
_MISSING = object()


class Mismatch(ValueError):
    """A part of the JSON is missing or of the wrong type. `steps` are the keys and indices that lead to it."""

    def __init__(self) -> None:
        super().__init__()
        self.steps: list[str | int] = []

    @property
    def where(self) -> str:
        """The path of the part, such as "targets.sm_90.launches[2].line"."""
        path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in self.steps)
        return path.removeprefix(".") or "the content"

    def __str__(self) -> str:
        return f"{self.where} is missing or of the wrong type"


def convert(kind: type[T], data: object) -> T:
    """Return parsed JSON as a value of `kind`, or raise `Mismatch`.

    Fields may be such classes, lists, tuples, dicts, unions, literals, enums, JSON's scalars, or `object` for anything.
    A field with a default may be missing. A `TypedDict` keeps the keys that it does not name, so that what a newer
    release has written survives, and a dataclass ignores them.

    >>> convert(dict[str, tuple[int, ...]], {"grid": [4, 1]})
    {'grid': (4, 1)}
    """
    return typing.cast(T, _converter(typing.cast(Hashable, kind))(data))


def convert_file(kind: type[T], data: object, path: str, cure: str) -> T:
    """Like `convert`, for the content of a user's file. Raise an `InputError` that names the file and the damage."""
    try:
        return convert(kind, data)
    except Mismatch as error:
        raise InputError(f"{path} is damaged: {error}. {cure}") from None


def read(kind: type[T], path: str, file_format: json_files.Format) -> T:
    """Read a user's file as a value of `kind`."""
    return convert_file(kind, json_files.read(path, file_format), path, file_format.cure)


@functools.cache
def _converter(kind: Any) -> _Converter:
    """Build the function that converts to one type. Annotations are read once, since a file may have many entries."""
    origin = typing.get_origin(kind) or kind
    parameters = typing.get_args(kind)
    if kind is object or kind is Any:
        return _checking(lambda data: data is not _MISSING)
    if origin is typing.Union or origin is types.UnionType:
        return _first_of([_converter(option) for option in parameters])
    if origin is Literal:
        return _checking(lambda data: any(type(data) is type(value) and data == value for value in parameters))
    if kind is float:
        return _checking(lambda data: type(data) in (float, int))
    if kind in (int, bool, str, type(None)):
        return _checking(lambda data: type(data) is kind)  # `isinstance` would take True for an int
    if origin is tuple and parameters and parameters[-1] is not Ellipsis:
        return _fixed_tuple(parameters, tuple)
    if origin in (list, Sequence, tuple):
        return _sequence(parameters[0] if parameters else object, tuple if origin is tuple else list)
    if origin in (dict, Mapping):
        return _mapping(parameters[1] if parameters else object)
    return _class_converter(kind)


def _class_converter(kind: Any) -> _Converter:
    if typing.is_typeddict(kind):
        convert_fields = _fields(kind, kind.__required_keys__)
        return lambda data: _merged(data, convert_fields(data))
    if dataclasses.is_dataclass(kind) and isinstance(kind, type):
        fields = [field for field in dataclasses.fields(kind) if field.init]
        required = [field.name for field in fields if field.default is field.default_factory is dataclasses.MISSING]
        convert_fields = _fields(kind, required, [field.name for field in fields])
        return lambda data: kind(**convert_fields(data))
    if isinstance(kind, type) and issubclass(kind, enum.Enum):
        check_value = _checking(lambda data: any(data == member.value for member in kind))
        return lambda data: kind(check_value(data))
    if hasattr(kind, "_make"):  # JSON has a named tuple as a list
        return _fixed_tuple(list(typing.get_type_hints(kind).values()), kind._make)
    raise TypeError(f"JSON cannot be converted to {kind!r}.")


def _checking(is_valid: Callable[[object], bool]) -> _Converter:
    def check(data: object) -> object:
        if not is_valid(data):
            raise Mismatch
        return data

    return check


def _first_of(options: Sequence[_Converter]) -> _Converter:
    def convert_union(data: object) -> object:
        mismatches = []
        for option in options:
            try:
                return option(data)
            except Mismatch as mismatch:
                mismatches.append(mismatch)
        # The option that matched furthest names the damage best.
        raise max(mismatches, key=lambda mismatch: len(mismatch.steps))

    return convert_union


def _sequence(item_kind: object, make: Callable[[list[object]], object]) -> _Converter:
    def convert_items(data: object) -> object:
        if not isinstance(data, (list, tuple)):
            raise Mismatch
        return make([_part(item_kind, item, index) for index, item in enumerate(data)])

    return convert_items


def _fixed_tuple(item_kinds: Sequence[object], make: Callable[[list[object]], object]) -> _Converter:
    def convert_items(data: object) -> object:
        if not isinstance(data, (list, tuple)) or len(data) != len(item_kinds):
            raise Mismatch
        return make([_part(item_kinds[index], item, index) for index, item in enumerate(data)])

    return convert_items


def _mapping(value_kind: object) -> _Converter:
    def convert_values(data: object) -> object:
        if not isinstance(data, dict):
            raise Mismatch
        if value_kind is object or value_kind is Any:
            return data
        return {key: _part(value_kind, value, key) for key, value in data.items()}

    return convert_values


def _fields(
    kind: type, required: Collection[str], names: Collection[str] | None = None
) -> Callable[[object], dict[str, object]]:
    """Build the function that converts a class's fields: those in `names`, or by default all."""
    hints = {name: hint for name, hint in typing.get_type_hints(kind).items() if names is None or name in names}

    def convert_fields(data: object) -> dict[str, object]:
        if not isinstance(data, dict):
            raise Mismatch
        return {
            name: _part(hint, data.get(name, _MISSING), name)
            for name, hint in hints.items()
            if name in data or name in required
        }

    return convert_fields


def _merged(data: object, converted: Mapping[str, object]) -> dict[str, object]:
    assert isinstance(data, dict)
    return {**data, **converted}


def _part(kind: object, data: object, step: str | int) -> object:
    """Convert one item or field. Its converter is found only now, so that a class may contain itself."""
    if type(data) is kind and kind in (str, int, bool, float):
        return data
    try:
        return _converter(kind)(data)
    except Mismatch as mismatch:
        mismatch.steps.insert(0, step)
        raise
