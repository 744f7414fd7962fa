"""Other spellings and circumstances of the forms that the catalogue's samples show once."""

import inspect
import re

import pytest
import torch
import triton.language as tl

import tritoncompat as tc
from tests.install.test_host_polyfills import SCALE, launcher_arguments, user_code
from tests.support.build import since
from tritoncompat._install.polyfills import catalogue, probes, usage
from tritoncompat._install.polyfills.entry import Sample

X = torch.zeros(4)


def module(source):
    return probes.load(Sample(source, given=[], expected=[]))


def factors(compiled):
    """Return the floats that are written into a kernel."""
    return [float(text) for text in re.findall(r"arith.constant (\S+) : f32", compiled.asm["ttir"])]


TUNER = "@triton.autotune([triton.Config({}, num_warps=warps) for warps in (1, 2)], key=[])"


@pytest.mark.parametrize(
    ("read", "tuner"),
    [("SCALE", ""), ("Settings.SCALE", ""), ("settings.SCALE", ""), ("SCALES[0]", ""), ("Settings.SCALE", TUNER)],
)
def test_a_launch_after_a_plain_global_has_changed_has_the_new_value(read, tuner, warm_gpu):
    program = module(f"""
        class Settings:
            pass

        settings = Settings()
        SCALES = [None]

        def set_scale(value):
            global SCALE
            SCALE = Settings.SCALE = settings.SCALE = SCALES[0] = value

        @triton.jit
        def scaled(x):
            return x * {read}

        {tuner}
        @triton.jit
        def kernel(x_ptr):
            tl.store(x_ptr, scaled(tl.load(x_ptr)))
    """)
    launched = []
    with tc.install():
        for scale in (3.0, 3.0, 7.0, 3.0):
            program.set_scale(scale)
            launched.append(program.kernel[(1,)](X))
    assert [factors(each) for each in launched] == [[3.0], [3.0], [7.0], [3.0]]
    assert launched[0] is launched[1]
    assert (program.kernel.fn if tuner else program.kernel).pre_run_hooks == []


def test_an_edited_function_argument_gives_another_kernel(warm_gpu):
    source = """
        @triton.jit
        def activation(x):
            return x * {}

        @triton.jit
        def kernel(x_ptr, ACTIVATION: tl.constexpr):
            tl.store(x_ptr, ACTIVATION(tl.load(x_ptr)))
    """
    with tc.install():
        for scale in (3.0, 7.0):
            program = module(source.format(scale))
            program.activation.__module__ = "same_in_both"
            assert factors(program.kernel[(1,)](X, program.activation)) == [scale]


@pytest.mark.skipif(since(3, 3), reason="this Triton takes function arguments by itself")
def test_function_arguments_of_one_name_give_a_kernel_each(warm_gpu):
    program = module("""
        @triton.jit
        def activation(x):
            return x * 3.0

        first = activation

        @triton.jit
        def activation(x):
            return x * 7.0

        @triton.jit
        def kernel(x_ptr, ACTIVATION: tl.constexpr):
            tl.store(x_ptr, ACTIVATION(tl.load(x_ptr)))
    """)
    with tc.install():
        launched = [program.kernel[(1,)](X, each) for each in (program.first, program.activation, program.first)]
    assert [factors(each) for each in launched] == [[3.0], [7.0], [3.0]]


@pytest.mark.parametrize(
    ("head", "call", "is_along_rows"),
    [
        ("from triton.language import softmax as normalize", "normalize(x, 1)", True),
        ("import triton.language as language", "language.softmax(x, 1)", True),
        ("@triton.jit\ndef apply(f: tl.constexpr, x):\n    return f(x, 1)", "apply(tl.softmax, x)", True),
        ("", "GIVEN(x, 1)", True),
        ("import triton.language as language", "language.softmax(x)", False),
        ("@triton.jit\ndef softmax(x, shift):\n    return x + shift", "softmax(x, 1)", False),
    ],
)
def test_a_wrong_softmax_is_known_by_what_its_name_stands_for(head, call, is_along_rows, warm_gpu):
    if not next(each for each in catalogue.entries() if each.name == "softmax-axis").is_needed():
        pytest.skip("this Triton's softmax is right")
    kernel = inspect.cleandoc(f"""
        @triton.jit
        def kernel(x_ptr, GIVEN: tl.constexpr):
            places = x_ptr + tl.arange(0, 4)[:, None] * 4 + tl.arange(0, 4)[None, :]
            x = tl.load(places)
            tl.store(places, {call})
    """)
    given = tl.softmax if "GIVEN" in call else None
    stock = module(f"{head}\n{kernel}").kernel[(1,)](X, given)
    with tc.install(), usage.apart() as uses:
        ours = module(f"{head}\n{kernel}").kernel[(1,)](X, given)
    assert ("softmax-axis" in {use.polyfill for use in uses}) == is_along_rows
    assert (ours.hash != stock.hash) == is_along_rows


def test_a_launcher_takes_both_forms_in_any_order(warm_gpu):
    calls = launcher_arguments(warm_gpu)
    native, other = ((X, 2, 5), (X, 5)) if since(3, 3) else ((X, 5), (X, 2, 5))
    with tc.install():
        compiled = user_code(SCALE)[(1,)](X, 2, 5)
        for arguments in (native, other):
            compiled[1, 1, 1](*arguments)
            compiled.run(1, 1, 1, 0, compiled.function, compiled.packed_metadata, None, None, None, *arguments)
    assert calls == [native] * 5
    assert inspect.isfunction(compiled.run)


def test_a_tuned_kernel_takes_lists_and_constexprs(warm_gpu):
    program = module("""
        @triton.autotune([triton.Config({"SCALE": tl.constexpr(3.0)}, num_warps=warps) for warps in (1, 2)], ["KEY"])
        @triton.jit
        def kernel(x_ptr, KEY: tl.constexpr, SHIFTS: tl.constexpr, SCALE: tl.constexpr):
            tl.store(x_ptr, tl.load(x_ptr) * SCALE + SHIFTS[1])
    """)
    with tc.install():
        assert sorted(factors(program.kernel[(1,)](X, tl.constexpr(1), [5.0, 7.0]))) == [3.0, 7.0]


@pytest.mark.skipif(since(3, 3), reason="this Triton takes tuples")
def test_a_tuple_argument_keeps_tritons_error_and_gets_a_note(warm_gpu):
    kernel = user_code(SCALE)
    with tc.install(), pytest.raises((AttributeError, TypeError), match="kernel has a tuple for `shift`"):
        kernel[(1,)](X, 2, (1, 2))
