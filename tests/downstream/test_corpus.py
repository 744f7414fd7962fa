"""One package of the corpus on each build: it fails on stock, and works as under `run`."""

from tests.corpus import verdicts
from tests.corpus.packages import PACKAGES
from tests.support.build import BUILD

# An old package for the new build, and a new one for the old build, each with a part of stock's error.
CASES = {"3.9": ("torchao-0.7.0", "default_cache_dir"), "3.3": ("gemlite-0.6.0", "warp_specialize")}


def test_run_fixes_a_package_that_was_written_for_another_release(tmp_path):
    label, error = CASES[BUILD]
    (package,) = (each for each in PACKAGES if each.label == label)
    folder = verdicts.install(package.requirement, tmp_path / label)

    stock = verdicts.verdict_of(verdicts.check(package.program, [folder], as_run=False))
    assert error in " ".join(stock.causes)

    run = verdicts.verdict_of(verdicts.check(package.program, [folder], as_run=True))
    assert run.causes == ()
    assert run.launches >= 2
