"""The format of a launch list, and the checks of its entries. Every schema version that was written must open here."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Literal, TypedDict

from tritoncompat._base import json_files, typed_json
from tritoncompat._base.entry_files import EntryFile, EntryFormat
from tritoncompat._base.messages import printable
from tritoncompat.errors import InputError


class _RequiredOfEntry(TypedDict):
    kernel: str
    parameters: str
    specialization: str
    targets: list[str]
    args: list[object]
    kwargs: dict[str, object]


class Entry(_RequiredOfEntry, total=False):
    """One launch as the program wrote it. docs/reference/stability.md describes the fields."""

    grid: list[int]
    heuristics: dict[str, object]
    warmup: bool


class _RequiredOfTensor(TypedDict):
    tensor: str
    shape: list[int]


class TensorValue(_RequiredOfTensor, total=False):
    """A tensor among an entry's arguments."""

    strides: list[int]
    offset: int
    storage_bytes: int


# An argument that is no scalar is an object, whose kind is the first of these names that it has as a field. These are
# the fields that each kind needs. A `dict` or an `object` there is another argument.
FIELDS_BY_KIND: dict[str, dict[str, object]] = {
    "tensor": {},  # those of `TensorValue`
    "descriptor": {"descriptor": dict, "shape": dict, "strides": dict, "block_shape": dict},
    "reinterpret": {"reinterpret": dict, "as": dict},
    "tuple": {"tuple": list},
    "list": {"list": list},
    "float": {"float": Literal["inf", "-inf", "nan"]},
    "constexpr": {"constexpr": object},
    "dtype": {"dtype": str},
    "torch_dtype": {"torch_dtype": str},
    "enum": {"enum": str, "member": str | None},  # a combination of flags has no name
    "function": {"function": str},
}


def kind_of(value: Mapping[str, object]) -> str | None:
    """Return the kind of an encoded argument, or None for one that a later release may have written."""
    return next((kind for kind in FIELDS_BY_KIND if kind in value), None)


def module_of(entry: Entry) -> str:
    return entry["kernel"].partition(":")[0]


class _LaunchListFormat(EntryFormat[Entry]):
    def read(self, path: str) -> tuple[list[Entry], dict[str, object]]:
        """Read a file, and raise an `InputError` that names the entry and the field if any is damaged."""
        entries, others = super().read(path)
        for number, entry in enumerate(entries, 1):
            try:
                problem = next(_problems_of_entry(entry), None)
            except RecursionError:
                problem = "an argument is nested too deeply"
            if problem is not None:
                entry_name = f"launch {number} ({printable(entry['kernel'][:200])})"
                raise InputError(f"{path} is damaged: in {entry_name}, {printable(problem)}. {self.file.cure}")
        return entries, others


def _problems_of_entry(entry: Entry) -> Iterator[str]:
    """Yield what is wrong with an entry. Only the first problem may be taken, since later checks rely on earlier."""
    module, _, name = entry["kernel"].partition(":")
    if not module or not name:
        yield "kernel is not of the form module:name"
    for index, value in enumerate(entry["args"]):
        yield from _problems_of_value(value, f"args[{index}]")
    for field, by_name in (("kwargs", entry["kwargs"]), ("heuristics", entry.get("heuristics", {}))):
        for name, value in by_name.items():
            yield from _problems_of_value(value, f"{field}.{name}")


def _problems_of_value(value: object, where: str) -> Iterator[str]:
    if isinstance(value, list):
        yield f'{where} is a bare list. Write it as {{"list": [...]}} or {{"tuple": [...]}}'
    if not isinstance(value, dict) or (kind := kind_of(value)) is None:
        return
    if kind == "tensor":
        yield from _problems_of_tensor(value, where)
        return
    for field, field_type in FIELDS_BY_KIND[kind].items():
        if field not in value:
            yield f"{where}.{field} is missing"
        yield from _mismatch(field_type, value[field], f"{where}.{field}")
    if kind in ("tuple", "list"):
        yield from _mismatch(str, value.get("class", ""), f"{where}.class")
        for index, item in enumerate(value[kind]):
            yield from _problems_of_value(item, f"{where}.{kind}[{index}]")
    elif kind in ("descriptor", "reinterpret", "constexpr"):
        for field, inner in value.items():
            yield from _problems_of_value(inner, f"{where}.{field}")
    if kind == "descriptor":
        for field in ("shape", "strides", "block_shape"):
            sizes = value[field].get("list", value[field].get("tuple", []))
            # A size is an integer, or an object such as a constexpr.
            yield from _mismatch(list[int | dict[str, object]], sizes, f"{where}.{field}")


def _problems_of_tensor(value: Mapping[str, object], where: str) -> Iterator[str]:
    yield from _mismatch(TensorValue, value, where)
    tensor = typed_json.convert(TensorValue, value)
    numbers = {
        "shape": tensor["shape"],
        "strides": tensor.get("strides", []),
        "offset": [tensor.get("offset", 0)],
        "storage_bytes": [tensor.get("storage_bytes", 0)],
    }
    for field, counts in numbers.items():
        if not all(0 <= count < 2**63 for count in counts):
            yield f"{where}.{field} has a number that is negative or too large"
    if "strides" in tensor and len(tensor["strides"]) != len(tensor["shape"]):
        yield f"{where}.strides does not have one number for each dimension"


def _mismatch(kind: object, value: object, where: str) -> Iterator[str]:
    """Yield the place at which a value is not of a type, if there is one."""
    try:
        typed_json.convert(kind, value)  # type: ignore[arg-type]
    except typed_json.Mismatch as mismatch:
        mismatch.steps.insert(0, where)
        yield str(mismatch)


def _merged(old: Entry, new: Entry) -> Entry:
    """Keep the sizes that were seen first, so that another run changes no line."""
    if old["parameters"] != new["parameters"]:
        return new
    kept = old.copy()
    kept["targets"] = sorted({*old["targets"], *new["targets"]})
    return kept


FORMAT: EntryFormat[Entry] = _LaunchListFormat(
    json_files.Format(
        noun="launch list",
        field="launches",
        version=1,
        largest=16 * 2**20,
        cure="It was left as it is. Restore it, remove it or name another file.",
    ),
    entry_noun="launch",
    entry_type=Entry,
    order=lambda entry: (entry["kernel"], entry["specialization"]),
    merge=_merged,
)


def at(path: str) -> EntryFile[Entry]:
    return EntryFile(path, FORMAT)
