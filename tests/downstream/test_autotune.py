"""flash-linear-attention, with `tc.autotune` in place of its autotuners and no other edit."""

from benchmarks.downstream import copy_of_fla
from tests.support.build import since
from tests.support.processes import script


def test_every_autotuned_module_imports(tmp_path):
    edited = [file for file in copy_of_fla(tmp_path) if since(3, 4) or "gluon" not in file.name]
    modules = [".".join(file.relative_to(tmp_path).with_suffix("").parts) for file in edited]
    source = """
        import importlib, sys
        from triton.runtime.autotuner import Autotuner

        for name in sys.argv[1:]:
            for value in vars(importlib.import_module(name)).values():
                tuner = getattr(value, "fn", None) if type(value).__name__ == "Heuristics" else value
                if isinstance(tuner, Autotuner):
                    print(tuner.run.__module__)
    """
    launchers = script(tmp_path, source, *modules)
    assert len(launchers) > 200
    assert set(launchers) == {"tritoncompat._autotune.tuner"}
