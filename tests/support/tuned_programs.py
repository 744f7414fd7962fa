"""Random uses of Triton's tuner and of compiled kernels, one a line. They need no torch, whose import takes seconds."""

import random

HEAD = """\
import triton, triton.language as tl
from triton import Config, autotune, heuristics

class Buffer:
    dtype = tl.float16
    data_ptr = lambda self: 256
    zero_ = copy_ = clone = lambda self, *other: self

x = Buffer()

@triton.jit(do_not_specialize=["N"])
def step(X, Y, N, B: tl.constexpr):
    tl.static_assert(B != 16)
    tl.store(X + tl.arange(0, B), N)
    if B == 32:  # with 28 stages this needs 110,592 bytes, and sm_86 has 101,376
        square = tl.arange(0, 32)[:, None] * 4096 + tl.arange(0, 32)[None, :]
        total = tl.zeros((32, 32), tl.float32)
        for k in range(0, N, 32):
            k = tl.multiple_of(k, 32)
            total += tl.dot(tl.load(X + square + k), tl.load(X + square + k * 4096))
        tl.store(X + square, total.to(tl.float16))

def configs(*sizes, **options):
    return [Config({"B": size}, 2, 28 if size == 32 else 1, **options) for size in sizes]

def lazily(given, named, **keywords):
    yield from given[1:]

def by_size(named):
    return (64 // named["B"],)

def attempt(line):
    try:
        line()
    except Exception as error:
        failures[line.__code__.co_firstlineno] = type(error).__name__

failures = {}
"""
# With 3 the kernel does not compile, with 16 it fails an assertion, and with 32 it is too big.
SIZES = ["2", "2, 4", "2, 4", "4, 2, 2", "16, 2", "32, 4, 2", "2, 32, 16", "16, 4", "2, 3", "16, 32", "32"]
CONFIG_OPTIONS = [", pre_hook=lambda named: named['X'].zero_()", ", pre_hook=lambda named: named['MISSING']"]
PRUNERS = [
    "lambda given, named, **_: given[::-1]",
    "lambda given, named, **_: given[:1]",
    "lambda given, named, **_: []",
    "lambda given, named: given",
    "lambda given, named, **_: [each for each in given if each.kwargs['B'] <= named['N']]",
    "lambda given, named, **_: filter(None, given)",
    "lazily",
]
# Of each group, a tuner has at most one.
OPTIONS = [
    [
        *(f"prune_configs_by={{'early_config_prune': {pruner}}}" for pruner in PRUNERS),
        *(f"prune_configs_by={{'perf_model': lambda B, **_: -B, 'top_k': {count}}}" for count in (1, 0.1, 2)),
    ],
    [
        "pre_hook=lambda args, reset_only=False: args[0].zero_()",
        "pre_hook=lambda args, reset_only=False: args['X'].zero_()",
        "pre_hook=lambda args: None",
    ],
    ["post_hook=lambda args, exception: None", "post_hook=lambda args: None"],
    ["reset_to_zero=['X']", "reset_to_zero=['Y']"],
    ["restore_value=['X']", "restore_value=['Y']"],
    ["do_bench=lambda call, quantiles: [call() or 1.0] * 3", "do_bench=lambda call: 1.0"],
]
KERNELS = ["step"] * 12 + [f"heuristics({{'N': lambda named: named[{name!r}] * 4}})(step)" for name in "BBBZ"]
BY_HAND = ["x, None, 8", "x, None, 8, 2"] * 2 + ["x, None", "x, None, 0.5", "x, None, 0.5, 2"]


# Releases differ on each of these.
KNOWN = [
    "autotune(configs(2, 4, 2), [], prune_configs_by={'early_config_prune': lazily})(step)[(1,)](x, None, 8)",
    "autotune(configs(2, 4), [], pre_hook=lambda args, reset_only=False: args[0])(step)[(1,)](x, None, 8)",
    "autotune(configs(2, 4), [], reset_to_zero=['Y'])(step)[(1,)](x, None, 8)",
    "step[(1,)](x, None, 8, 2)[1, 1, 1](x, None, 8)",
]


def tuned(draw):
    options = [draw.choice(group) for group in OPTIONS if draw.random() < 0.15]
    offered = f"configs({draw.choice(SIZES)}{draw.choice([''] * 20 + CONFIG_OPTIONS)})"
    kernel = draw.choice(KERNELS)
    key = "[]"
    count = ""
    if kernel == "step":
        # A key of its own, or a line would take its winner from the times that another has saved.
        key = draw.choice(["[]", "['N']", "['N']", "['N'], cache_results=True"])
        count = draw.choice([", {}"] * 6 + [", N={}"] * 3 + [", {}, B=2"]).format(draw.randrange(8, 2**30))
    tuner = f"autotune({', '.join([offered, key, *options])})({kernel})"
    return f"[tuner[grid](x, None{count}) for tuner in [{tuner}] for grid in (by_size, (1,))]"


def compiled(draw):
    launched = ["step[(1,)](x, None, 8, 2)", "step.warmup(x, None, 8, 2, grid=(1,))"]
    kernel = draw.choice([*launched, "autotune(configs(2, 4), [])(step)[(1,)](x, None, 8)"])
    return f"{kernel}[{draw.choice(['1, 1, 1'] * 5 + ['1,'])}]({draw.choice(BY_HAND)})"


def lines(seed):
    draw = random.Random(seed)
    return [draw.choice([tuned] * 4 + [compiled])(draw) for _ in range(12)]
