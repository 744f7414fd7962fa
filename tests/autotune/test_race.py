"""The race, on injected times."""

import random
import statistics

import pytest

from tritoncompat._triton.tuner.timing import race

pytestmark = pytest.mark.once


def run(times, noise):
    runs = []

    def clock(entrants):
        runs.extend(entrants)
        return [noise(times[entrant], len(runs) - len(entrants) + turn) for turn, entrant in enumerate(entrants)]

    medians = [quantiles[0] for quantiles in race(range(len(times)), clock)]
    return medians.index(min(medians)), runs


def test_with_noise_and_outliers_the_winner_is_within_a_percent_of_the_best_in_a_fiftieth_of_the_runs():
    losses, counts = [], []
    for seed in range(100):
        draw = random.Random(seed)
        times = [0.05 * draw.lognormvariate(0, 0.5) for _ in range(48)]
        winner, runs = run(times, lambda time, _, d=draw: time * d.gauss(1, 0.02) * (5 if d.random() < 0.05 else 1))
        losses.append(times[winner] / min(times))
        counts.append(len(runs) / sum(125 / (time + 0.1) for time in times))
    assert (statistics.geometric_mean(losses) < 1.002, max(losses) < 1.02, max(counts) < 0.02) == (True, True, True)


def test_one_that_left_early_does_not_win_when_the_gpu_slows_down():
    winner, _ = run([1.0, 1.01, 1.5], lambda time, turn: time * (1 if turn < 9 else 2))
    assert winner == 0


def test_slow_kernels_run_no_more_often_than_under_triton():
    _, runs = run([500.0, 501.0], lambda time, _: time)
    assert runs.count(0) == runs.count(1) <= 7
