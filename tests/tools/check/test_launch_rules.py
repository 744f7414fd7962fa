"""Generated programs get the same verdict from `check` as from Triton itself on the stand-in driver."""

import ast
import runpy

import pytest

from tests.support import programs, stand_in, tuned_programs
from tests.support.build import BUILD, seeds, since
from tritoncompat import Target
from tritoncompat._triton import launch_rules

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

# Some releases import torch if they can, which would take most of this test's time. It shares the program's first line.
# The tuners of 3.0, 3.1 and Meta's fork need torch.
WITHOUT_TORCH = "" if BUILD == "fb" or not since(3, 2) else "from tests.support import without_torch; "
FIRST_LINE = tuned_programs.HEAD.count("\n") + 1


def with_strict_launcher(driver):
    """The stand-in takes any arguments. By their source, Triton's launchers take the constexprs too from 3.3."""
    lenient = driver.launcher_cls

    def launcher_cls(source, metadata):
        def launch(*args):
            own = args[9:]
            if len(own) != (4 if since(3, 3) else 3) or not isinstance(own[2], int):
                raise TypeError("the launcher's arguments")
            lenient(source, metadata)(*args)

        return launch

    driver.launcher_cls = launcher_cls


def test_check_gives_the_verdict_of_stock_triton(tmp_path):
    drawn = [line for seed in seeds(2) for line in tuned_programs.lines(seed)]
    lines = [f"attempt(lambda: {line})" for line in (*tuned_programs.KNOWN, *drawn)]
    raised = tmp_path / "out/raised"
    path = programs.write(tmp_path, tuned_programs.HEAD, "\n".join(lines))
    with stand_in.gpu("sm_86") as driver:
        with_strict_launcher(driver)
        on_stock = runpy.run_path(str(path))["failures"]

    # The program catches every error, so its last run is given each one that the check has found.
    programs.write(tmp_path, WITHOUT_TORCH, path.read_text(), f"\nopen('{raised}', 'w').write(repr(failures))")
    status, data = programs.check(path, options=["--writable", raised.parent])
    in_check = ast.literal_eval(raised.read_text())
    outcomes = {line: (on_stock.get(number), in_check.get(number)) for number, line in enumerate(lines, FIRST_LINE)}
    assert {line: pair for line, pair in outcomes.items() if pair[0] != pair[1]} == {}
    assert (0.2 < len(on_stock) / len(lines) < 0.9, status, data["targets"]["sm_86"]["not_seen"]) == (True, 0, [])
    found = [each for group in programs.launches(data).values() for each in group if each["status"] != "ok"]
    assert set() < {int(each["called_from"].rpartition(":")[2]) for each in found} <= on_stock.keys()


def test_a_cluster_of_16_needs_a_launcher_that_asks_for_it():
    """By their source, the launchers do from 3.6."""
    refusal = launch_rules.of_grid((1, 1, 1), {"num_ctas": 16}, Target.parse("sm_90"))
    assert (refusal is None) == since(3, 6)
