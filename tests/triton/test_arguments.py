"""The walker of a launch's arguments, and the hook that sees each launch."""

import collections
from contextlib import ExitStack
from dataclasses import dataclass

import pytest
import triton
import triton.language as tl

import tritoncompat as tc
from tests.support import stand_in
from tritoncompat._triton import arguments, run_hook

Pair = collections.namedtuple("Pair", "left right")


class Tensor:
    data = device = None
    shape = (16, 16)

    def data_ptr(self):
        return 0


@dataclass
class GluonDescriptor:
    """Gluon's descriptors have the fields of Triton's, in classes of their own."""

    base: object
    block_shape: list


def test_tensors_are_found_in_every_container_and_wrapper():
    a, b, c, hidden = Tensor(), Tensor(), Tensor(), Tensor()
    named = {
        "pair": Pair(a, [3, triton.TensorWrapper(b, tl.int8)]),
        "descriptor": GluonDescriptor(triton.TensorWrapper(c, tl.int8), [16]),
        "constant": tl.constexpr((hidden,)),
    }
    assert list(arguments.tensors(named)) == [("pair[0]", a), ("pair[1][1]", b), ("descriptor", c)]


def test_mapping_keeps_classes_and_leaves_the_original_alone():
    old, new = Tensor(), Tensor()
    given = Pair([old, 3], (GluonDescriptor(old, [16]), triton.TensorWrapper(old, tl.int8)))
    mapped = arguments.map_tensors(given, lambda tensor: new)
    descriptor, wrapper = mapped.right
    assert mapped.left == [new, 3]
    assert descriptor == GluonDescriptor(new, [16])
    assert (wrapper.base, wrapper.dtype) == (new, tl.int8)
    descriptor.block_shape[0] = 32
    assert given.right[0] == GluonDescriptor(old, [16])
    assert given.right[1].base is old


@triton.jit
def fill(x_ptr, value):
    tl.store(x_ptr, value)


def test_a_hook_sees_each_launch_and_not_our_own_binding():
    seen = []
    tensor = tc.TensorSpec([1], "int32")
    with ExitStack() as undo, stand_in.gpu("sm_80") as driver:
        run_hook.around_launches(undo, lambda launch, proceed: seen.append(launch) or proceed())
        fill[(3,)](tensor, value=2)
        tc.resources(fill, (tensor, 2), target="sm_86")
        with pytest.raises(TypeError, match="grid"):
            fill.run(tensor, 2)
    assert len(driver.launched) == 1
    [launch] = seen
    assert (launch.kernel, launch.grid, launch.is_warmup) == (fill, (3,), False)
    assert launch.named_arguments == {"x_ptr": tensor, "value": 2}
