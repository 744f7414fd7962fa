"""Every sample of every polyfill, on this build. tests/gpu/test_polyfills.py launches the same samples."""

import json
import warnings
from pathlib import Path

import pytest

import tritoncompat as tc
from tests.install import samples
from tests.support import processes, stand_in
from tests.support.build import BUILD
from tritoncompat._install.polyfills import catalogue, probes, usage
from tritoncompat._install.polyfills.entry import HostSample
from tritoncompat._triton.compile import pipeline
from tritoncompat._triton.compile.binding import CompileRequest

# The samples use what releases have deprecated, which is their point.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")


def compile_up_to_allocation(sample, target):
    """That takes it through every pass that knows Triton's operations, in a fraction of a full compile's time."""
    source = probes.source_of(sample)
    request = CompileRequest(source.fn, source, tc.Target.parse(target), {})
    with stand_in.gpu(target):
        result = pipeline.run(request, pipeline.Plan("resources", shortcut=True))
    if result.error is not None:
        raise result.error
    assert result.resources is not None


def try_sample(sample):
    if isinstance(sample, HostSample):
        with stand_in.gpu("sm_80"):
            assert probes.load(sample).result() == sample.expected
    elif "def launch(" in sample.source:
        with stand_in.gpu(f"sm_{sample.min_capability}") as driver:
            samples.launch(sample, "cpu")
        assert driver.launched
    else:
        compile_up_to_allocation(sample, f"sm_{sample.min_capability}")
        # Stock 3.2 takes an int8 dot with an inner size of 16, and then aborts on it for AMD.
        aborts = BUILD == "3.2" and sample.given_type == "i8" and "tl.dot(" in sample.source
        if sample.amd and sample.min_capability <= 80 and not aborts:
            compile_up_to_allocation(sample, "gfx942")


@pytest.mark.parametrize("polyfill", catalogue.entries(), ids=lambda polyfill: polyfill.name)
def test_samples_compile_and_the_probe_foretells_the_use(polyfill):
    is_needed = polyfill.needed()
    usable = [each for each in polyfill.samples if each.applies() and not getattr(each, "needs_gpu", False)]
    if not usable:
        assert polyfill.samples or polyfill.hooks.refusal, "an entry that fills something in needs a sample"
        pytest.skip("none of its samples can run here")
    with tc.install(), usage.apart() as uses:
        for sample in usable:
            try_sample(sample)
    assert (polyfill.name in {use.polyfill for use in uses}) == is_needed


@pytest.fixture(scope="module")
def interpreted(request):
    """The interpreter patches Triton for good on old releases, so one other process runs all the selected samples."""
    tests = [item for item in request.session.items if item.originalname == "test_interpreted_result"]
    names = [item.callspec.params["name"] for item in tests]
    names = [name for name in names if samples.ALL[name].applies()]
    done = processes.run("-m", "tests.install.samples", *names, env={"TRITON_INTERPRET": 1}, cwd=processes.ROOT)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


@pytest.mark.parametrize("name", [name for name, sample in samples.OF_KERNELS.items() if sample.interpreted])
def test_interpreted_result(name, interpreted):
    if name not in interpreted:
        pytest.skip("this Triton cannot be made to take it")
    if BUILD == "fb" and "tl.dot(" in samples.ALL[name].source:
        pytest.skip("its interpreter fails on its own tl.dot")
    if BUILD == "fb" and name == "rules-of-3.1-2":
        pytest.skip("its interpreter asserts that no product wraps around")
    assert not isinstance(interpreted[name], str), interpreted[name]
    assert interpreted[name] == samples.expected(samples.ALL[name])


def test_every_entry_loads_and_installs_under_a_name_of_its_own():
    with warnings.catch_warnings(record=True) as given:
        warnings.simplefilter("always")
        tc.install()
        tc.uninstall()
    assert [str(each.message) for each in given if " is off" in str(each.message)] == []
    entries = catalogue.entries()
    modules = list(Path(catalogue.__file__).with_name("entries").glob("[!_]*.py"))
    assert len({polyfill.name for polyfill in entries}) == len(modules)
    for polyfill in entries:
        assert polyfill.summary.endswith(".")
        assert polyfill.distrusts is None or polyfill.mentions
