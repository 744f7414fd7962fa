"""The text of a script that reproduces a finding. The user's names enter it only as literals and in comments."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Sequence

from tritoncompat._base.messages import printable
from tritoncompat._tools.cases.cases import TOOL, Call, Case
from tritoncompat._triton.targets import Target

_SAME_NUMBERS = """
for _ in range(5):  # a race may not show each time
    tensors, expected = load(), load({storage})[{tensor!r}]
    got, before = tensors[{tensor!r}], tensors[{tensor!r}].clone()
    {whole}launch(tensors)
    got, before, expected = (torch.view_as_real(x) if x.is_complex() else x for x in (got, before, expected))
    got, before, expected = got.double(), before.double(), expected.double()
    counts = ((got != before) | (expected != before)) & (got.isfinite() | expected.isfinite())
    got, expected = got[counts], expected[counts]
    distance = float((got - expected).norm() / max(got.norm(), expected.norm(), 1e-300))
    print("Triton", triton.__version__, {tensor!r}, "is off by", distance, "in relative norm")
    assert distance <= {tolerance:.3g}
"""
_WHOLE = """# The kernel also writes past its argument, so all of the storage counts.
    got, expected = (x.new_empty(0).set_(x.untyped_storage()) for x in (got, expected))
    before = got.clone()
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
_IMPORT_ERRORS = {
    r"cannot import name '(\w+)' from '(triton[\w.]*)'": "from {1} import {0}",
    r"No module named '(triton\.[\w.]+)'": "import {0}",
    r"module '(triton[\w.]*)' has no attribute '(\w+)'": "import importlib\n\nimportlib.import_module('{0}').{1}",
}


def comment(lines: Sequence[str]) -> str:
    """The first line is our own, since Python would take an encoding from it or the next."""
    wrapped = [part for line in lines for part in textwrap.wrap(printable(line), 117, break_long_words=False)]
    return "".join(f"# {line}".rstrip() + "\n" for line in ["Written by `tritoncompat compare`.", "", *wrapped]) + "\n"


def of_import(error: str) -> str | None:
    """Return a script that meets the same error, if that is about a name of Triton's."""
    found = ((re.search(pattern, error), text) for pattern, text in _IMPORT_ERRORS.items())
    return next((text.format(*match.groups()) + "\n" for match, text in found if match), None)


def of_numbers(case: Case, call: Call, tensor: str, tolerance: float, *, is_whole: bool) -> str:
    storage = f"expected={case.tensors[tensor].storage}"
    main = _SAME_NUMBERS.format(storage=storage, tensor=tensor, tolerance=tolerance, whole=_WHOLE * is_whole)
    return _script(case, [call], main)


def of_speed(case: Case, calls: Sequence[Call], limit: float) -> str:
    """With two calls, which are the old winner and the new, the faster counts."""
    index, loop = (", config", " for config in (0, 1)") if len(calls) > 1 else ("", " for _ in range(3)")
    return _script(case, calls, _FAST_ENOUGH.format(index=index, loop=loop, limit=limit))


def of_failure(case: Case, call: Call, seconds: int) -> str:
    return _script(case, [call], _LAUNCHES.format(seconds=seconds))


def of_compile(case: Case, assertion: str) -> str:
    """Return a script that needs no GPU and no data."""
    target = Target.parse(case.target)
    driver = _DRIVER.format(backend=target.backend, arch=target.arch, warp_size=target.warp_size)
    return _script(case, case.calls, _COMPILES + assertion, driver)


def _script(case: Case, calls: Sequence[Call], main: str, driver: str = "") -> str:
    head = ["import os", ""] * bool(case.variables)
    for name, text in case.variables.items():
        line = f"os.environ[{name!r}] = {text!r}"
        head.append(f"if os.path.exists({text!r}):\n    {line}" if TOOL.fullmatch(name) else line)
    known = set(case.source.partition("\n\n")[0].splitlines())
    imports, _, definitions = case.definitions.partition("\n\n")
    more = "\n".join([*(line for line in imports.splitlines() if line not in known), definitions]).strip()
    body = textwrap.indent(f"import torch\n{main}".rstrip(), "    ")
    parts = ["\n".join(head), case.source, more, driver, _load(case), _launch(case, calls, compiles_only=bool(driver))]
    parts += [f"def main():\n{body}", 'if __name__ == "__main__":\n    main()']
    return "\n\n\n".join(part.strip("\n") for part in parts if part) + "\n"


def _load(case: Case) -> str:
    lines, made = ["def load():", "    import torch", ""], []
    if any(each.place != "meta" for each in case.storages):
        lines = [
            "def load(expected=None):",
            '    """Return the inputs. The storage with the index `expected` is as a right launch leaves it."""',
            "    import torch",
            "    from safetensors.torch import load_file",
            "",
            '    data = load_file(__file__.removesuffix(".py") + ".safetensors")',
            '    data[str(expected)] = data.get("expected")',
        ]
    for index, each in enumerate(case.storages):
        moved = "pin_memory()" if each.place == "pinned" else f"to({each.place!r}, copy=True)"
        empty = f'torch.empty({each.size}, dtype=torch.uint8, device="meta")'
        made.append(empty if each.place == "meta" else f'data["{index}"].{moved}')
    views = [
        f"{name!r}: storages[{each.storage}].view(torch.{each.dtype})"
        f".as_strided({each.shape}, {each.strides}, {each.offset})"
        for name, each in case.tensors.items()
    ]
    return "\n".join([*lines, f"    storages = [{_items(made, 2)}]", f"    return {{{_items(views, 2)}}}"])


def _launch(case: Case, calls: Sequence[Call], *, compiles_only: bool) -> str:
    lines = ["def launch(tensors, config=0):" if len(calls) > 1 else "def launch(tensors):"]
    for index, call in enumerate(calls):
        arguments = [*call.args, *(f"{name}={text}" for name, text in call.kwargs.items())]
        callee = f"{case.symbol}.warmup" if compiles_only else f"{case.symbol}[{tuple(call.grid)}]"
        depth = 1 if index == len(calls) - 1 else 2
        lines += [f"    if config == {index}:"] * (depth - 1)
        lines.append(f"{'    ' * depth}return {callee}({_items(arguments + ['grid=(1,)'] * compiles_only, depth + 1)})")
    return "\n".join(lines)


def _items(items: Sequence[str], depth: int) -> str:
    return "".join(f"\n{'    ' * depth}{item}," for item in items) + "\n" + "    " * (depth - 1)
