"""Python imports this as it starts. It hands over to tritoncompat, and then to any `sitecustomize` that it hides."""

import importlib.machinery
import importlib.util
import os
import sys

_HERE = os.path.dirname(os.path.abspath(__file__))


def _load(name: str, path: list[str]) -> None:
    spec = importlib.machinery.PathFinder.find_spec(name, path)
    if spec is not None and spec.loader is not None:
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


def _start() -> None:
    sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != _HERE]
    if os.environ.get("TRITONCOMPAT_PROGRAM") and sys.version_info >= (3, 10):  # any Python gets here
        # The command's own copy, which the program's path may not lead to.
        _load("tritoncompat", [os.path.dirname(os.path.dirname(os.path.dirname(_HERE)))])
        startup = importlib.import_module("json").loads(os.environ["TRITONCOMPAT_PROGRAM"])["startup"]
        importlib.import_module(f"tritoncompat.{startup}").start()
    _load("sitecustomize", sys.path)


if __name__ == "sitecustomize":
    _start()
