"""The parts of `compare` that decide: joining checks, telling a change from noise, workers and scripts."""

import copy
import itertools
import json
import runpy
import signal
from dataclasses import replace

import pytest

from tests.support import build, replayed_gpu
from tests.support.processes import ROOT
from tritoncompat._tools.compare import findings, joining, script_text, speed

pytestmark = pytest.mark.once
needs_triton = pytest.mark.skipif(not build.BUILD, reason="needs Triton")

# Its launches are `blocks`, and `product` with blocks of 64 and of 128.
CHECK = json.loads((ROOT / "tests/data/check-v1-triton-3.6.json").read_text())
TOO_BIG = {"status": "too big", "need": 262_144, "fit": 0}
ERROR = {"status": "error", "error": "ValueError: no power of 2", "error_at": "k.py:5", "fit": 0}
STOP = {"error": "ImportError: cannot import name 'x' from 'triton'", "at": "/project/smoke.py:1"}


def check(launch=None, **column):
    """The saved check, with changes to its second launch and to its target."""
    data = copy.deepcopy(CHECK)
    data["targets"]["sm_90"]["launches"][1].update(launch or {})
    data["targets"]["sm_90"].update(column)
    return data


def joined(*checks):
    old, *others = (joining.Checked(label, data) for label, data in zip("abcd", checks, strict=False))
    return findings.merged(each for new in others for each in joining.join(old, new, were_named=True))


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (check(), check(TOO_BIG), ("fails", "shared memory 262,144 > 232,448", True)),
        (check(TOO_BIG), check(), ("cured", "was: shared memory 262,144 > 232,448", False)),
        (check(TOO_BIG), check(TOO_BIG), ("fails", "shared memory 262,144 > 232,448, on both", False)),
        (check(ERROR), check(ERROR), ("fails", "ValueError, on both", False)),
        (check(ERROR), check(ERROR | {"error_at": "k.py:9"}), ("fails", "ValueError, where a has ValueError", True)),
        (
            check(),
            check(not_seen=[{"kind": "worker", "what": "-I worker.py", "at": ""}]),
            ("not compared", "a worker was not checked", True),
        ),
        (check(), check(TOO_BIG | {"caught": True}), ("changed", "fails where the program catches it", False)),
        (check(), check({"status": "unknown"}), ("not compared", "it could not be compiled", True)),
        (check({"tma": True}), check(), ("lost", "no longer uses TMA", False)),
        (check(), check({"need": 1, "spills": 8}), ("changed", "shared memory 49,152 -> 1, spills 0 -> 8", False)),
        (check(), check(launches=[], stopped=[STOP]), ("fails", "stops with ImportError", True)),
        (check(launches=[], stopped=[STOP]), check(), ("cured", "the program no longer stops there", False)),
        (check(stopped=[STOP]), check(stopped=[STOP]), ("not compared", "the program stops on both", True)),
        (
            check(),
            check(stopped=[{"error": "it was stopped after 5 s", "at": ""}]),
            ("not compared", "the check was cut short", True),
        ),
        (check(), check(launches=[], problem="no such GPU"), ("fails", "no kernel compiles", True)),
        (
            check(),
            check(not_seen=[{"kind": "region", "what": "KeyError", "at": "model.py:3"}]),
            ("not compared", "a region of torch.compile was not checked", True),
        ),
    ],
    ids=lambda value: value[1] if isinstance(value, tuple) else "",
)
def test_what_two_checks_differ_in(old, new, expected):
    assert [(each.kind, each.summary, each.is_failure) for each in joined(old, new)] == [expected]


def test_only_a_first_spill_is_more_than_a_small_change():
    spilling = [check({"spills": count}) for count in (0, 8, 16)]
    assert [joined(old, new)[0].is_minor for old, new in itertools.pairwise(spilling)] == [False, True]


def test_launches_are_joined_by_their_arguments_wherever_the_library_lies():
    moved = json.loads(json.dumps(CHECK).replace("/project/", "/elsewhere/"))
    moved["targets"]["sm_90"]["launches"].reverse()
    assert joined(CHECK, moved) == []


def test_each_finding_names_the_first_release_that_has_it():
    stopped = check(TOO_BIG, stopped=[STOP])
    found = [(each.kernel, each.release, each.releases) for each in joined(check(), check(), check(TOO_BIG), stopped)]
    assert found == [("product", "c", ["c", "d"]), ("(program)", "d", ["d"])]


def test_a_failure_of_another_kind_is_new():
    (found,) = joined(check({"status": "error", "error": "KeyError: 1"}), check(TOO_BIG))
    assert (found.release, found.summary) == ("b", "shared memory 262,144 > 232,448, where a has KeyError")


def clock(*times):
    """It gives these in turn, after a first that only sizes the rounds. The last ones repeat."""
    stream = itertools.chain(times[:1], times, itertools.cycle(times[-2:]))
    return {0: lambda repeats: next(stream)}


@pytest.mark.parametrize(
    ("old", "new", "ratio"),
    [
        ([100], [130], 1.3),
        ([100], [50], 0.5),
        ([100], [104], 1),
        ([2], [2.9], 1),
        ([80, 120], [110, 150], 1),
        ([100], [130] * 8 + [100, 100], 1),
        ([100], [900, 130, 130], 1.3),
    ],
    ids=["slower", "faster", "a few percent", "under a microsecond", "noisy", "not repeated", "one disturbed round"],
)
def test_only_a_change_above_the_noise_is_reported(old, new, ratio):
    assert speed.measure(clock(*old), clock(*new)).ratio == pytest.approx(ratio)


def test_drift_falls_on_both_builds():
    ticks = itertools.count(1000)
    drifting = {0: lambda repeats: float(next(ticks))}
    found = speed.measure(drifting, drifting)
    assert found.old[0] == pytest.approx(found.new[0], abs=1)


@pytest.fixture
def recorded(tmp_path):
    """Returns a function that writes the case of a kernel of this name, which doubles one half of a storage."""
    import torch
    import triton

    from tritoncompat._tools.cases import cases, storages
    from tritoncompat._tools.cases.capture import CaseWriter
    from tritoncompat._triton.launches import LaunchArgs

    def record(name):
        (path := tmp_path / f"{name}_module.py").write_text(f"def {name}(X, Y):\n    pass\n")
        writer, halves = CaseWriter(triton.jit(runpy.run_path(str(path))[name])), torch.arange(16.0).view(2, 8)
        writer.add(LaunchArgs(tuple(halves), {}), (1,), "")
        memory, stem = storages.Memory(writer.tensors), str(tmp_path / name)
        storages.save(memory.copy(), cases.data_of(stem))
        case = replace(writer.fill(cases.Case(name, "", 0, "")), storages=memory.storages, tensors=memory.tensors)
        case.write(stem)
        return stem, case

    return record


@needs_triton
@pytest.mark.slow
def test_a_worker_that_crashes_or_hangs_is_told_apart_and_replaced(tmp_path, recorded):
    from tritoncompat._tools.compare import releases
    from tritoncompat._tools.compare.replayer import Replayer, ReplayError

    _, release = releases.provide([releases.parse(str(replayed_gpu.release(tmp_path, "new")))], str(tmp_path))
    replayer, kinds = Replayer(release, release.environment), []
    for name in ("crashing", "hanging"):
        with pytest.raises(ReplayError) as failure:
            replayer.launch(recorded(name)[0], (0, 0), 0.5)
        kinds.append(failure.value.kind)
    assert kinds == ["crashes", "hangs"]


@needs_triton
@pytest.mark.parametrize("name", ["miscompiled", "faulting", "retuned"])
def test_a_script_fails_on_the_bad_release_and_passes_on_the_good(recorded, warm_gpu, monkeypatch, name):
    import torch

    from tritoncompat._tools.cases import storages

    monkeypatch.setattr(signal, "alarm", lambda seconds: None)
    stem, case = recorded(name)
    (call,) = case.calls
    expected = storages.read(f"{stem}.safetensors")["0"]
    right = expected.view(torch.float32)[case.tensors["X"].offset :]
    right[8:16] = 2 * right[:8]
    storages.save({**storages.read(f"{stem}.safetensors"), "expected": expected}, f"{stem}.safetensors")
    text = {
        "miscompiled": script_text.of_numbers(case, call, "Y", 0.01, is_whole=True),
        "faulting": script_text.of_failure(case, call, 60),
        "retuned": script_text.of_speed(case, [call], 2000),
    }[name]
    with open(f"{stem}.py", "w") as file:
        file.write(script_text.comment(["# coding: none\nraise SystemExit"]) + text)
    for release, cost in (("old", 1), ("new", 4)):
        replayed_gpu.behave(warm_gpu, release).cost = lambda launch, cost=cost: cost
        try:
            runpy.run_path(f"{stem}.py", run_name="__main__")
        except (AssertionError, RuntimeError):
            assert release == "new"
        else:
            assert release == "old"


@needs_triton
def test_storages_that_overlap_stay_aliases(tmp_path):
    import torch

    from tritoncompat._tools.cases import storages
    from tritoncompat._tools.cases.cases import Case

    whole = torch.arange(100, dtype=torch.int32)
    given = {
        "whole": whole[::2],
        "inner": torch.from_dlpack(whole[33:37]),
        "apart": whole.clone()[3],
        "none": whole[:0],
    }
    memory = storages.Memory(given)
    storages.save(memory.copy(), path := str(tmp_path / "data"))
    case = Case("", "", 0, "", storages=memory.storages, tensors=memory.tensors)
    views = storages.views(case, storages.load(case, path))
    assert all(views[name].equal(given[name]) for name in given)
    views["inner"].zero_()
    assert (views["whole"][16:20].tolist(), views["inner"].data_ptr() % 16, views["apart"]) == ([32, 0, 0, 38], 4, 3)
