"""Seeded kernels that read, write and alias their arguments, each with what one launch does, in torch."""

import random
from dataclasses import dataclass

import torch
import triton

from tests.support import generated
from tests.support.build import since

SIZE = 64
BLOCKS = (8, 16, 32)
NAMES = ("X", "Y", "Z", "W")

HELPERS = """
@triton.jit
def handed_back(pointer):
    return pointer

@triton.jit(noinline=True)
def not_inlined(pointer):
    return pointer + 0

"""
# Ways to get at an argument. Each leaves the pointer in `p`.
ROUTES = {
    "plain": "p = {name}",
    "helper": "p = handed_back({name})",
    "call": "p = not_inlined({name})",
    "for": "p = {name} - two\nfor _ in range(two):\n    p += 1",
    "while": "p = {name} - two\nleft = two\nwhile left > 0:\n    p += 1\n    left -= 1",
    "if": "if two == 2:\n    p = {name} + 0\nelse:\n    p = {name} + 1",
    "integer": "p = ({name}.to(tl.int64) + 0 * two).to(tl.pointer_type(tl.float32))",
    "table": "p = tl.load(Table + {number}).to(tl.pointer_type(tl.float32))",
    "address": "p = address_{name}.to(tl.int64).to(tl.pointer_type(tl.float32))",
    "tuple": "p = Nested[1][{number}]",
}
LOADS = {
    "pointers": "value = tl.load(p + tl.arange(0, B))",
    "block pointer": "value = load(make_block_ptr(p, [64], [1], [0], [B], [0]))",
    "descriptor": "value = make_tensor_descriptor(p, [64], [1], [B]).load([0])",
}
STORES = {
    "pointers": "tl.store(p + tl.arange(0, B), value + 1)",
    "block pointer": "store(make_block_ptr(p, [64], [1], [0], [B], [0]), value + 1)",
    "descriptor": "make_tensor_descriptor(p, [64], [1], [B]).store([0], value + 1)",
    "atomic": "tl.atomic_add(p + tl.arange(0, B), value + 1)",
}


@dataclass
class Program:
    """`steps` are triples of a source, a target and whether the write is atomic. `places` says where each tensor is."""

    kernel: object
    steps: list
    places: list
    configs: list

    def memory(self, device):
        return [torch.arange(4.0 * SIZE, device=device) + 1000 * number for number in range(len(NAMES))]

    def tensors(self, memory):
        return [memory[storage][start : start + SIZE] for storage, start in self.places]

    def arguments(self, memory):
        tensors = self.tensors(memory)
        addresses = [tensor.data_ptr() for tensor in tensors]
        nested = [(3, tuple(tensors))] if since(3, 3) else [0]
        return [*tensors, torch.tensor(addresses, device=memory[0].device), *nested, *addresses, 2]

    def launch_in_torch(self, memory, block):
        tensors = self.tensors(memory)
        for source, target, is_atomic in self.steps:
            value = tensors[source][:block] + 1
            tensors[target][:block] = value + is_atomic * tensors[target][:block]


def draw(seed):
    pick = random.Random(seed)
    # Half of the programs reach memory only through their arguments, where the least is copied.
    indirect = ("table", "address") if pick.random() < 0.5 else ()
    routes = [name for name in ROUTES if name not in ("table", "address") and (name != "tuple" or since(3, 3))]
    steps, lines = [], []
    for _ in range(pick.randint(1, 3)):
        source, target = pick.randrange(len(NAMES)), pick.randrange(len(NAMES))
        way_to_store = pick.choice(list(STORES))
        for number, access in ((source, pick.choice(list(LOADS.values()))), (target, STORES[way_to_store])):
            route = ROUTES[pick.choice([*routes, *indirect, *indirect])].format(name=NAMES[number], number=number)
            lines += [*route.splitlines(), access, "tl.debug_barrier()"]
        steps.append((source, target, way_to_store == "atomic"))
    parameters = [*NAMES, "Table", "Nested", *(f"address_{name}" for name in NAMES), "two", "B: tl.constexpr"]
    body = "".join(f"    {line}\n" for line in lines)
    kernel = generated.kernel(f"{HELPERS}@triton.jit\ndef kernel({', '.join(parameters)}):\n{body}")
    places = [(pick.choice([number, number, 0]), pick.choice([0, 0, 4, SIZE])) for number in range(len(NAMES))]
    if pick.random() < 0.3:
        configs = [triton.Config({"B": 16}, num_warps=warps) for warps in (1, 2)]
    else:
        configs = [triton.Config({"B": block}, num_warps=1) for block in pick.sample(BLOCKS, 2)]
    return Program(kernel, steps, places, configs)
