"""The text of a script that reproduces a finding. The user's names enter it only as literals and in comments."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Sequence

from tritoncompat._base.messages import printable
from tritoncompat._tools.cases.cases import TOOL, Call, Case, StorageLayout
from tritoncompat._triton.targets import Target

_INDENT = "    "

_LOAD_NO_DATA = """def load():
    import torch

"""
_LOAD_DATA = '''def load(expected=None):
    """Return the inputs. The storage with the index `expected` is as a right launch leaves it."""
    import torch
    from safetensors.torch import load_file

    data = load_file(__file__.removesuffix(".py") + ".safetensors")
    data[str(expected)] = data.get("expected")
'''
_SAME_NUMBERS = """
for _ in range(5):  # a race may not show each time
    tensors = load()
    got = tensors[{tensor!r}]
    expected = load(expected={storage})[{tensor!r}]
    {whole}before = got.clone()
    launch(tensors)
    got, before, expected = (torch.view_as_real(x) if x.is_complex() else x for x in (got, before, expected))
    got, before, expected = (x.double() for x in (got, before, expected))
    written = ((got != before) | (expected != before)) & (got.isfinite() | expected.isfinite())
    got = got[written]
    expected = expected[written]
    distance = float((got - expected).norm() / max(got.norm(), expected.norm(), 1e-300))
    print("Triton", triton.__version__, {tensor!r}, "is off by", distance, "in relative norm")
    assert distance <= {tolerance:.3g}
"""
_WHOLE = """# The kernel also writes past its argument, so all of the storage counts.
    got, expected = (x.new_empty(0).set_(x.untyped_storage()) for x in (got, expected))
    """
_FAST_ENOUGH = """
from triton.testing import do_bench

tensors = load()
microseconds = 1e3 * min(do_bench(lambda: launch(tensors{index}), return_mode="median"){loop})
print("Triton", triton.__version__, "takes", round(microseconds, 1), "microseconds")
assert microseconds <= {limit:.1f}  # between the times of the two releases, on the GPU that is named above
"""
_LAUNCHES = """
import signal

tensors = load()
signal.alarm({seconds})  # which ends a hang
launch(tensors)
if any(tensor.is_cuda for tensor in tensors.values()):
    torch.cuda.synchronize()
print("Triton", triton.__version__, "has launched it")
"""
_DRIVER = '''class Driver:
    """Has Triton compile for a GPU that is not there."""

    def get_current_target(self):
        from triton.backends.compiler import GPUTarget

        return GPUTarget({backend!r}, {arch!r}, {warp_size})

    def get_current_device(self):
        return 0

    def get_current_stream(self, device=None):
        return 0
'''
_COMPILES = """
triton.runtime.driver.set_active(Driver())
compiled = launch(load())
print("Triton", triton.__version__, "has compiled it, with", compiled.metadata.shared, "bytes of shared memory")
"""
AS_RUN = """import tritoncompat

tritoncompat.install()  # as under `tritoncompat run`

"""
# Python's messages about a missing name, each with a script that asks for the same name.
_IMPORT_ERRORS = {
    r"cannot import name '(\w+)' from '(triton[\w.]*)'": "from {1} import {0}",
    r"No module named '(triton\.[\w.]+)'": "import {0}",
    r"module '(triton[\w.]*)' has no attribute '(\w+)'": "import importlib\n\nimportlib.import_module('{0}').{1}",
}


def comment(lines: Sequence[str]) -> str:
    """Return a script's opening comment. Two lines of our own come first, where Python would look for an encoding."""
    wrapped = [part for line in lines for part in textwrap.wrap(printable(line), 117, break_long_words=False)]
    return "".join(f"# {line}".rstrip() + "\n" for line in ["Written by `tritoncompat compare`.", "", *wrapped]) + "\n"


def of_import(error: str) -> str | None:
    """Return a script that meets the same error, if that is about a name of Triton's."""
    for pattern, text in _IMPORT_ERRORS.items():
        if match := re.search(pattern, error):
            return text.format(*match.groups()) + "\n"
    return None


def of_numbers(case: Case, call: Call, tensor: str, tolerance: float, *, is_whole: bool) -> str:
    """Return a script that fails if a tensor is further than `tolerance` from the expected one."""
    storage = case.tensors[tensor].storage
    main = _SAME_NUMBERS.format(storage=storage, tensor=tensor, tolerance=tolerance, whole=_WHOLE if is_whole else "")
    return _script(case, [call], main)


def of_speed(case: Case, calls: Sequence[Call], limit: float) -> str:
    """Return a script that fails above `limit` microseconds. Of two calls, the faster counts."""
    if len(calls) > 1:
        main = _FAST_ENOUGH.format(index=", config", loop=" for config in (0, 1)", limit=limit)
    else:
        main = _FAST_ENOUGH.format(index="", loop=" for _ in range(3)", limit=limit)
    return _script(case, calls, main)


def of_failure(case: Case, call: Call, seconds: int) -> str:
    return _script(case, [call], _LAUNCHES.format(seconds=seconds))


def of_compile(case: Case, assertion: str) -> str:
    """Return a script that needs no GPU and no data."""
    target = Target.parse(case.target)
    driver = _DRIVER.format(backend=target.backend, arch=target.arch, warp_size=target.warp_size)
    return _script(case, case.calls, _COMPILES + assertion, driver)


def _script(case: Case, calls: Sequence[Call], main: str, driver: str = "") -> str:
    """Put a script together. One that has a `driver` only compiles."""
    body = textwrap.indent(f"import torch\n{main}".rstrip(), _INDENT)
    parts = [
        _variables(case),
        case.source,
        _definitions(case),
        driver,
        _load(case),
        _launch(case, calls, compiles_only=bool(driver)),
        f"def main():\n{body}",
        'if __name__ == "__main__":\n    main()',
    ]
    return "\n\n\n".join(part.strip("\n") for part in parts if part) + "\n"


def _variables(case: Case) -> str:
    """Return the code that sets a case's variables. The path of a tool is used only on a machine that has it."""
    if not case.variables:
        return ""
    lines = ["import os", ""]
    for name, text in case.variables.items():
        assignment = f"os.environ[{name!r}] = {text!r}"
        lines.append(f"if os.path.exists({text!r}):\n    {assignment}" if TOOL.fullmatch(name) else assignment)
    return "\n".join(lines)


def _definitions(case: Case) -> str:
    """Return what the arguments need, without the imports that the kernel's source has already."""
    known_imports = case.source.partition("\n\n")[0].splitlines()
    imports, _, definitions = case.definitions.partition("\n\n")
    new_imports = [line for line in imports.splitlines() if line not in known_imports]
    return "\n".join([*new_imports, definitions]).strip()


def _load(case: Case) -> str:
    has_data = any(storage.place != "meta" for storage in case.storages)
    storages = [_storage(index, storage) for index, storage in enumerate(case.storages)]
    views = [
        f"{name!r}: storages[{each.storage}].view(torch.{each.dtype})"
        f".as_strided({each.shape}, {each.strides}, {each.offset})"
        for name, each in case.tensors.items()
    ]
    head = _LOAD_DATA if has_data else _LOAD_NO_DATA
    return f"{head}    storages = [{_items(storages, 2)}]\n    return {{{_items(views, 2)}}}"


def _storage(index: int, storage: StorageLayout) -> str:
    if storage.place == "meta":
        return f'torch.empty({storage.size}, dtype=torch.uint8, device="meta")'
    if storage.place == "pinned":
        return f'data["{index}"].pin_memory()'
    return f'data["{index}"].to({storage.place!r}, copy=True)'


def _launch(case: Case, calls: Sequence[Call], *, compiles_only: bool) -> str:
    def statement(call: Call, depth: int) -> str:
        arguments = [*call.args, *(f"{name}={text}" for name, text in call.kwargs.items())]
        callee = f"{case.symbol}[{tuple(call.grid)}]"
        if compiles_only:
            callee = f"{case.symbol}.warmup"
            arguments.append("grid=(1,)")
        return f"{_INDENT * depth}return {callee}({_items(arguments, depth + 1)})"

    *earlier, last = calls
    lines = ["def launch(tensors, config=0):" if earlier else "def launch(tensors):"]
    for index, call in enumerate(earlier):
        lines += [f"    if config == {index}:", statement(call, 2)]
    return "\n".join([*lines, statement(last, 1)])


def _items(items: Sequence[str], depth: int) -> str:
    """Return what stands between two brackets, with each item on a line of its own."""
    return "".join(f"\n{_INDENT * depth}{item}," for item in items) + "\n" + _INDENT * (depth - 1)
