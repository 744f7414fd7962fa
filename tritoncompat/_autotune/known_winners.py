"""Launch the winner of a key that has been tuned, in as few steps as Python allows.

Every tuned launch pays for this. Only two things are remembered: how to make the key from a call of a certain shape,
and each config's options. Each is checked against the tuner at every launch, and the winner always comes from the
tuner's table. So an edit of `cache`, of `keys` or of a config counts at once.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from types import CodeType, FunctionType

import triton

from tritoncompat._autotune.runs import Run, Table
from tritoncompat._base.settings import options_of
from tritoncompat._triton.launches import copy_config
from tritoncompat._triton.protocols import Arguments, ConfigLike, TunerLike
from tritoncompat._triton.tuner import stock
from tritoncompat._triton.tuner.stock import IS_POSITIONAL, Key

KeyReader = Callable[[Sequence[object], Arguments], Key]

NO_WINNER = object()

_CONFIG_CLASS = triton.Config
_TRITONS_ALL_KWARGS = _CONFIG_CLASS.all_kwargs if stock.is_tritons(_CONFIG_CLASS.all_kwargs) else None

_MOST_SHAPES = 4
_MOST_CONFIGS = 1024  # a library may put a new config into the table for each launch

# No value of these types has a dtype, and testing for one of them is quicker than `hasattr`.
_TYPES_WITH_NO_DTYPE = frozenset({int, float, bool, str, tuple, type(None), FunctionType})
_torch_dtype_names: dict[object, str] = {}


class KnownWinners:
    """The quick way to one tuner's winners."""

    def __init__(self, tuner: TunerLike) -> None:
        # By a config's id: the config, a copy of its fields, and the compiler options that those give.
        self._options: dict[int, tuple[ConfigLike, Arguments, Arguments]] = {}
        self._keys = _KeyMaker(tuner)

    def launch(self, run: Run, table: Table, args: Sequence[object], kwargs: Arguments) -> object:
        """Do what Triton's `run` does with a known winner, and return its result. Return `NO_WINNER` for a new key."""
        tuner = run.tuner
        keys = self._keys
        if (tuner.__dict__["key_idx"] if IS_POSITIONAL else tuner.keys) != keys.given:
            keys = self._keys = _KeyMaker(tuner)
        winner = table.get(keys.read(args, kwargs))
        if winner is None:
            return NO_WINNER
        tuner.best_config = winner
        if winner.pre_hook is not None:
            run.nargs = dict(zip(tuner.arg_names, args, strict=False))
            winner.pre_hook({**run.nargs, **kwargs, **winner.all_kwargs()})
        known = self._options.get(id(winner))
        if known is not None:
            _, fields, options = known
            if fields == winner.__dict__ and _CONFIG_CLASS.all_kwargs is _TRITONS_ALL_KWARGS:
                return tuner.fn.run(*args, **kwargs, **winner.kwargs, **options)
        self._remember_options(winner)
        return tuner.fn.run(*args, **kwargs, **winner.all_kwargs())

    def _remember_options(self, config: ConfigLike) -> None:
        """Keep the part of `all_kwargs` that is slow to make. The config's `kwargs` are read at each launch."""
        fields = stock.fields_of(config)
        if fields is None or "all_kwargs" in fields or _CONFIG_CLASS.all_kwargs is not _TRITONS_ALL_KWARGS:
            return  # its `all_kwargs` is not Triton's, and may give anything
        without_arguments = copy_config(config)
        without_arguments.kwargs = {}
        options = without_arguments.all_kwargs()
        if not options.keys().isdisjoint(config.kwargs):  # a keyword cannot be passed twice
            return
        if len(self._options) >= _MOST_CONFIGS:
            self._options.clear()
        self._options[id(config)] = (config, fields, options)


class _KeyMaker:
    """Makes keys for a tuner's key arguments as they are `given` now. `read` learns the shapes of calls."""

    def __init__(self, tuner: TunerLike) -> None:
        given = vars(tuner)["key_idx"] if IS_POSITIONAL else tuner.keys
        self.given = given.copy() if isinstance(given, list | set | dict) else given
        self.read: KeyReader = self._read_and_learn
        self._layout = stock.KeyLayout(list(stock.key_names(tuner)), tuner.arg_names, options_of(tuner).bucket)
        self._shapes: set[object] = set()

    def _read_and_learn(self, args: Sequence[object], kwargs: Arguments) -> Key:
        """Make a key in the general way, and write a function for later calls of the same shape."""
        values = (*args, *kwargs.values())
        if len(self._shapes) < _MOST_SHAPES:
            shape = (tuple(kwargs), tuple(map(type, values)))
            if shape not in self._shapes:
                self._shapes.add(shape)
                self.read = _write_reader(self._layout, args, kwargs, otherwise=self.read)
        for value in values:
            dtype = getattr(value, "dtype", None)
            if type(dtype).__module__ == "torch":
                _torch_dtype_names[dtype] = str(dtype)
        return self._layout.key_of(args, kwargs)


def _write_reader(
    layout: stock.KeyLayout, args: Sequence[object], kwargs: Arguments, otherwise: KeyReader
) -> KeyReader:
    """Return a function that makes the key for calls like this one, and passes any other call to `otherwise`.

    It has no loop, which would take twice as long. For `kernel[grid](x, n)` with the key `n`, it is:

        def read_key(args, kwargs):
            if len(args) == 2 and [*kwargs] == keywords:
                [v0, v1] = args
                if type(v1) is type1:
                    try:
                        return (v1, dtype_names[v0.dtype], )
                    except Exception:
                        pass
            return otherwise(args, kwargs)

    Its text holds nothing of the user's.
    """
    values = (*args, *kwargs.values())
    keywords = list(kwargs)
    scope: Arguments = {
        "keywords": keywords,
        "dtype_names": _torch_dtype_names,
        "rounded_up": stock.rounded_up,
        "otherwise": otherwise,
    }
    parts = [
        f"rounded_up(v{place})" if is_rounded else f"v{place}"
        for place, is_rounded in layout.places_of_values(len(args), keywords)
    ]
    conditions = []
    for place in layout.places_of_dtypes(len(args), keywords):
        if hasattr(values[place], "dtype"):
            parts.append(f"dtype_names[v{place}.dtype]")
        elif type(values[place]) in _TYPES_WITH_NO_DTYPE:
            scope[f"type{place}"] = type(values[place])
            conditions.append(f"type(v{place}) is type{place}")
        else:
            conditions.append(f"not hasattr(v{place}, 'dtype')")
    variables = [f"v{place}" for place in range(len(values))]
    unpacking = f"[{', '.join(variables[: len(args)])}] = args"
    if any(name in layout.parameters or name in layout.names for name in keywords):
        unpacking += f"; [{', '.join(variables[len(args) :])}] = kwargs.values()"
    # The `try` fails for a value that has no dtype this time, or one that is not among `dtype_names`.
    source = f"""
def read_key(args, kwargs):
    if len(args) == {len(args)} and [*kwargs] == keywords:
        {unpacking}
        if {" and ".join(conditions) or "True"}:
            try:
                return ({"".join(f"{part}, " for part in parts)})
            except Exception:
                pass
    return otherwise(args, kwargs)
"""
    exec(_compiled(source), scope)
    reader: KeyReader = scope["read_key"]
    return reader


@functools.lru_cache(maxsize=256)
def _compiled(source: str) -> CodeType:
    return compile(source, "<tritoncompat: a tuner's key>", "exec")
