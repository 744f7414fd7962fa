"""Python imports this as it starts. It hands over to tritoncompat, and then to any `sitecustomize` that it hides.

Every Python that the program starts gets here. So this file has only syntax that Python 2.7 knows too.
"""

import os
import sys

_HERE = os.path.dirname(os.path.abspath(__file__))

if __name__ == "sitecustomize":
    sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != _HERE]
    if os.environ.get("TRITONCOMPAT_PROGRAM") and sys.version_info >= (3, 10):
        import importlib.machinery
        import importlib.util

        # The command's own copy, which the program's path may not lead to.
        _root = os.path.normpath(os.path.join(_HERE, "..", "..", "..", ".."))
        _spec = importlib.machinery.PathFinder.find_spec("tritoncompat", [_root])
        if _spec is not None and _spec.loader is not None:
            sys.modules["tritoncompat"] = importlib.util.module_from_spec(_spec)
            _spec.loader.exec_module(sys.modules["tritoncompat"])
        importlib.import_module("tritoncompat._tools.program.startup").start()

    _this_module = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if "sitecustomize" not in str(error):
            raise
    finally:
        sys.modules.setdefault("sitecustomize", _this_module)
