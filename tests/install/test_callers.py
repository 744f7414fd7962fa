"""Which uses of a missing name are feature tests, on a module and a finder of the test's own."""

import importlib
import sys
import textwrap
import types
from importlib.machinery import ModuleSpec

import pytest

from tritoncompat._install.polyfills import callers
from tritoncompat._triton.rebinding import rebind

pytestmark = pytest.mark.once


@pytest.fixture
def served(tmp_path, monkeypatch):
    """Runs a package's files, and says whether `library.name` or the module `supplied` was served to them."""
    answers = []

    def __getattr__(name):
        if name == "name" and callers.is_plain_use(name):
            return answers.append(name)
        raise AttributeError(name)

    class Finder:
        def find_spec(self, name, path, target=None):
            return ModuleSpec(name, self) if name == "supplied" and callers.is_plain_import() else None

        def create_module(self, spec):
            return None

        def exec_module(self, module):
            answers.append(module)

    # A real finder is in this library, whose frames only pass a request on.
    Finder.find_spec = rebind(Finder.find_spec, {"__name__": "tritoncompat.finder"})
    library = types.ModuleType("library")
    library.__getattr__ = __getattr__
    monkeypatch.setitem(sys.modules, "library", library)
    monkeypatch.setattr(sys, "meta_path", [*sys.meta_path, Finder()])
    monkeypatch.syspath_prepend(tmp_path)

    def run(program, dependency=""):
        (tmp_path / "program.py").write_text("import contextlib, importlib.util, sys, library\n" + program)
        (tmp_path / "dependency.py").write_text(textwrap.dedent(dependency))
        importlib.invalidate_caches()
        importlib.import_module("program")
        return bool(answers)

    yield run
    for name in ("program", "dependency", "supplied"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize(
    "program",
    [
        "library.name",
        "from library import name",
        "import supplied",
        "importlib.import_module('supplied')",
        "try:\n    library.name\nexcept KeyError:\n    pass",
        "try:\n    library.name\nfinally:\n    pass",
        "try:\n    import supplied\nexcept ImportError as error:\n    raise RuntimeError('too old') from error",
        "try:\n    import supplied\nexcept ImportError:\n    sys.exit('too old')",
        "try:\n    import absent\nexcept ImportError:\n    from library import name",
        "try:\n    pass\nexcept ImportError:\n    pass\nelse:\n    import supplied",
        "try:\n    def use():\n        library.name\nexcept AttributeError:\n    pass\nuse()",
        "def main():\n    library.name\ntry:\n    main()\nexcept Exception:\n    pass",
        "with contextlib.nullcontext():\n    library.name",
    ],
)
def test_a_use_that_would_end_the_program_is_served(served, program):
    assert served(program)


@pytest.mark.parametrize(
    "program",
    [
        "assert not hasattr(library, 'name')",
        "assert getattr(library, 'name', 7) == 7",
        "assert importlib.util.find_spec('supplied') is None",
        "try:\n    library.name\nexcept AttributeError:\n    pass",
        "try:\n    from library import name\nexcept (ImportError, OSError):\n    pass",
        "try:\n    import supplied\nexcept ModuleNotFoundError:\n    pass",
        "try:\n    importlib.import_module('supplied')\nexcept:\n    pass",
        "try:\n    if True:\n        import supplied\nexcept Exception:\n    pass",
        "try:\n    @library.name\n    def f():\n        pass\nexcept AttributeError:\n    pass",
        "with contextlib.suppress(ImportError):\n    import supplied",
        "def probe():\n    library.name\ntry:\n    probe()\nexcept AttributeError:\n    pass",
        "exec('try:\\n    library.name\\nexcept AttributeError:\\n    pass')",
    ],
)
def test_a_feature_test_finds_nothing(served, program):
    assert not served(program)


def test_an_optional_dependency_that_fails_to_import_stays_optional(served):
    assert not served("try:\n    import dependency\nexcept ImportError:\n    pass", "import supplied")


def test_a_dependency_that_is_required_is_served(served):
    assert served("import dependency", "import supplied")
