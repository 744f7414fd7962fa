"""A package of kernels in an environment that has no Triton, has a broken one, or has the real one."""

import textwrap

import pytest

import tritoncompat as tc
from tests.support import build
from tests.support.environments import Environment

needs_triton = pytest.mark.skipif(not build.BUILD, reason="needs Triton")

LIBRARY = """
    import tritoncompat as tc
    from tritoncompat.language import gdc_wait, libdevice, load, make_block_ptr, range
    from tritoncompat.language.libdevice import erf
    from tritoncompat.optional import HAS_TRITON, tl, triton

    BLOCK: tl.constexpr = tl.constexpr(16)
    TWICE = tl.constexpr(BLOCK * 2)
    TYPES = {tl.float16: 2, tl.float32: 4}
    POINTER = tl.pointer_type(tl.int8)
    OPTIONS = tc.launch_options(target="sm_80", waves_per_eu=2)
    tanh = libdevice.tanh
    STOCK = [triton.Config({"B": 2**i}, num_warps=i) for i in range(1, 5) if i != 3]
    OURS = [tc.Config({"B": b}, waves_per_eu=2) for b in range(16, 64, 16, flatten=True)]

    class Wrapper(triton.runtime.KernelInterface):
        pass

    @triton.jit
    def plain(X: tl.tensor, B: tl.constexpr, TYPE: tl.constexpr = tl.float32):
        gdc_wait()

    @triton.autotune([c for c in STOCK if c.kwargs["B"] * c.num_warps > 2], key=["N"])
    @triton.heuristics({"EVEN": lambda named: named["N"] % 2 == 0})
    @triton.jit(do_not_specialize=["N"])
    def stock(X, N, B: tl.constexpr, EVEN: tl.constexpr):
        pass

    @tc.autotune(OURS, key=["N"])
    @triton.jit
    def ours(X, N, B: tl.constexpr):
        pass

    class Cached(triton.runtime.Autotuner):
        def __init__(self, fn):
            super().__init__(fn, fn.arg_names, OURS, ["N"], None, None)
            assert not (self.reset_to_zero or self.cache) and self.base_fn.__name__ == "derived"

        def run(self, *args, **kwargs):
            return self.cache

    @Cached
    @triton.jit
    def derived(X, N, B: tl.constexpr):
        pass

    @tc.scratch_allocator()
    def launch(kernel):
        kernel[(triton.cdiv(100, 16),)](None, 100, **tc.launch_options(launch_pdl=True))
"""
VALUES = """
    from library import *
    print(TWICE.value, TYPES[tc.tl_dtype("float32")], len(OPTIONS), len(stock.configs), len(ours.configs))
    print(ours.arg_names[1], ours.fn.fn.__name__, isinstance(OURS[0], tc.Config), isinstance(3, tl.constexpr))
    print(triton.cdiv(33, 16), *map(triton.next_power_of_2, (0, 1, 16, 17)), STOCK[1].all_kwargs()["num_warps"])
"""
PRINTED = ["32", "4", "0", "2", "3", "N", "ours", "True", "False", "3", "0", "1", "16", "32", "2"]
STATE = """
    import tritoncompat as tc
    try:
        from tritoncompat.optional import HAS_TRITON
        print(HAS_TRITON, tc.triton_version())
    except tc.UnsupportedError as error:
        print("error", error)
"""


@pytest.fixture
def environment(tmp_path):
    (tmp_path / "library.py").write_text(textwrap.dedent(LIBRARY))
    return Environment(tmp_path)


@needs_triton
def test_with_triton_the_names_are_its_own():
    import triton

    assert (tc.optional.HAS_TRITON, tc.optional.triton, tc.optional.tl) == (True, triton, triton.language)


@pytest.mark.skipif(not build.since(3, 4), reason="needs a Triton whose own tuner can be made with no torch and no GPU")
@pytest.mark.once
def test_the_values_that_the_library_has_with_triton(environment):
    assert environment.with_triton().script(VALUES) == PRINTED


@pytest.mark.once
def test_with_no_triton_it_has_the_same_and_nothing_goes_by_tritons_name(environment):
    ending = """
    import importlib.util, sys
    print(HAS_TRITON, tc.triton_version(), "triton" in sys.modules, importlib.util.find_spec("triton"))
    """
    assert environment.script(VALUES + ending) == [*PRINTED, "False", "None", "False", "None"]


@pytest.mark.once
def test_with_no_triton_whatever_needs_it_says_so(environment):
    source = """
        from library import *
        uses = {
            "Running plain": lambda: launch(plain),
            "Running stock": lambda: launch(stock),
            "Running ours": lambda: ours.warmup(None, grid=(1,)),
            "Running derived": lambda: launch(derived),
            "Running gdc_wait": gdc_wait,
            "Calling triton.language.load": lambda: load(None),
            "Calling triton.testing.do_bench": lambda: triton.testing.do_bench(print),
            "The value of triton.knobs.runtime.interpret": lambda: bool(triton.knobs.runtime.interpret),
            "triton.__version__": lambda: triton.__version__,
            "This": tc.fp8_dtype,
        }
        for subject, use in uses.items():
            try:
                use()
            except (tc.UnsupportedError, AttributeError) as error:
                print(str(error).startswith(f"{subject} needs Triton, but Triton is not installed."))
    """
    assert environment.script(source) == ["True"] * 10


@pytest.mark.once
def test_with_no_triton_a_wrong_key_is_still_an_error(environment):
    source = """
        from library import *
        try:
            tc.autotune(OURS, ["M"])(plain)
        except tc.ConfigError as error:
            print(error)
    """
    assert environment.script(source)[:3] == ["key", "names", "'M',"]


@pytest.mark.once
def test_a_leftover_folder_and_another_librarys_stand_in_are_no_triton(environment):
    stand_in = "\n    import sys, types; sys.modules['triton'] = types.ModuleType('triton')"
    assert environment.script(stand_in + STATE) == ["False", "None"]
    (environment.site / "triton/backends").mkdir(parents=True)
    assert environment.script(STATE) == ["False", "None"]


@needs_triton
@pytest.mark.once
def test_a_broken_or_hidden_triton_is_an_error_and_not_none(environment):
    environment.with_triton().append("triton/__init__.py", "\nimport a_missing_dependency\n")
    assert "'a_missing_dependency')." in environment.script(STATE)
    (environment.folder / "triton.py").touch()
    assert str(environment.folder / "triton.py") in environment.script(STATE)
