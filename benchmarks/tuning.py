"""The RBMO-ISVMD-ELM paper's comparison of optimisers, and what `noctule tune` gains and costs."""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.harness import table
from noctule.edge.forecasting.settings import ForecastSettings
from noctule.export.tuning import lessons
from noctule.export.tuning.search import Search, tune
from noctule.export.tuning.series import simulate
from noctule.export.tuning.swarms import METHODS, minimise
from tests.support.forecasts import geometric_mean, run

SEEDS = range(100, 120)
POINTS, WINDOW, HIDDEN, STEPS = 500, 10, 20, 5
TEST_POINTS, VALIDATION_POINTS = 25, 75
BIRDS, ITERATIONS = 30, 200
RIDGE = 1e-4
PAPER_RMSE_M = {"elm": 5.32, "pso": 1.17, "ssa": 1.20, "rbmo": 1.05}
NAMES = {"elm": "ELM", "pso": "PSO-ELM", "ssa": "SSA-ELM", "rbmo": "RBMO-ELM", "random": "Random search"}
GAIN_TRACKS, GAIN_ITERATIONS, LONG_POINTS = 12, 20, 6000


def model_car(rng):
    """A car at 10 Hz that weaves, then runs straight, with the paper's 2 cm of noise: measured and true positions."""
    t = np.arange(POINTS) / 10
    turning = rng.uniform(0.3, 0.6) * np.sin(rng.uniform(0.2, 0.5) * t + rng.uniform(0, 6)) * (t < rng.uniform(44, 48))
    velocity = (2 + 0.5 * np.sin(0.3 * t + rng.uniform(0, 6))) * np.exp(1j * np.cumsum(turning) / 10)
    truth = np.cumsum(velocity / 10).view(float).reshape(-1, 2)
    return truth + 0.02 * rng.standard_normal(truth.shape), truth


class PaperElm:
    """The paper's network: 10 scaled positions in, 20 sigmoid units, and the position 5 steps later out."""

    def __init__(self, measured):
        known = measured[:-TEST_POINTS]
        self.centre, self.span = (known.max(0) + known.min(0)) / 2, np.ptp(known, axis=0) / 2
        scaled = (measured - self.centre) / self.span
        windows = np.lib.stride_tricks.sliding_window_view(scaled[:-STEPS], WINDOW, axis=0).reshape(-1, 2 * WINDOW)
        self.inputs, self.wanted = np.column_stack([windows, np.ones(len(windows))]), scaled[WINDOW - 1 + STEPS :]
        self.test = len(windows) - TEST_POINTS
        self.known = self.test - STEPS + 1  # rows whose answer has come when the first test forecast is made

    def answers(self, positions, fitted, end):
        sums = self.inputs[:end] @ positions.reshape(len(positions), -1, HIDDEN)
        hidden = (0.5 + 0.5 * np.tanh(sums.astype(np.float32) / 2)).astype(float)
        across = hidden[:, :fitted].swapaxes(1, 2)
        gram = across @ hidden[:, :fitted] + RIDGE * np.eye(HIDDEN)
        return hidden[:, fitted:] @ np.linalg.solve(gram, across @ self.wanted[:fitted])

    def costs(self, positions):
        fitted = self.known - VALIDATION_POINTS
        errors = self.answers(positions, fitted, self.known) - self.wanted[fitted : self.known]
        return np.linalg.norm(errors * self.span, axis=2).mean(axis=1)

    def forecasts(self, position):
        return self.answers(position[None], self.known, None)[0, -TEST_POINTS:] * self.span + self.centre


def paper_rows():
    errors_m = {name: [] for name in (*NAMES, "line", "noctule")}
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        measured, truth = model_car(rng)
        elm, dimensions = PaperElm(measured), (2 * WINDOW + 1) * HIDDEN
        forecasts = {"elm": elm.forecasts(rng.uniform(-1, 1, dimensions))}
        for method in METHODS:
            *_, best = minimise(elm.costs, dimensions, method, BIRDS, ITERATIONS, seed)
            forecasts[method] = elm.forecasts(best.position)
        forecasts["line"] = 2 * measured[STEPS:-STEPS] - measured[: -2 * STEPS]
        forecasts["noctule"] = run(np.arange(POINTS) / 10, measured)[0][:-STEPS, -1]
        for name, positions in forecasts.items():
            errors_m[name].append(np.linalg.norm(positions[-TEST_POINTS:] - truth[-TEST_POINTS:], axis=1))
    names = NAMES | {"line": "A straight line through two positions", "noctule": "`Forecaster()`, not tuned"}
    for name, errors in errors_m.items():
        rmse = np.sqrt(np.mean(np.square(errors), axis=1))
        figures = (np.mean(errors), np.mean(np.square(errors)), rmse.mean(), np.median(rmse), rmse.max())
        yield names[name], *(f"{figure:.3g}" for figure in figures), PAPER_RMSE_M.get(name, "")


def gain_rows():
    searches = {NAMES[method]: Search(method, BIRDS, GAIN_ITERATIONS) for method in METHODS}
    searches["RBMO-ELM without ISVMD"] = Search("rbmo", BIRDS, GAIN_ITERATIONS, isvmd=False)
    for points, names in ((POINTS, searches), (LONG_POINTS, ["RBMO-ELM"])):
        taught = [lessons.gather(simulate(index, SEEDS[0], points), ForecastSettings()) for index in range(GAIN_TRACKS)]
        for name in names:
            results = [tune(each, searches[name]) for each in taught]
            ratios = [each.test_errors_m["tuned ELM"] / each.test_errors_m["shipped ELM"] for each in results]
            cost, spread = (
                geometric_mean([each.costs[-1] for each in results]),
                f"{min(ratios):.2f} to {max(ratios):.2f}",
            )
            yield name, points, f"{cost:.3f}", f"{geometric_mean(ratios):.3f}", spread


def timed_command():
    """Seconds on the clock and on the processors."""
    measured, _ = model_car(np.random.default_rng(SEEDS[0]))
    with tempfile.TemporaryDirectory() as folder:
        rows = np.column_stack([np.arange(POINTS) / 10, measured])
        np.savetxt(Path(folder, "car.csv"), rows, delimiter=",", header="t,x,y", comments="")
        before, started = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
        command = [Path(sys.executable).with_name("noctule"), "tune", "car.csv", "--workers", "2"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - started, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def report():
    clock_s, cpu_s = timed_command()
    return f"""
# Tuning

All tracks on this page are simulated.

## The paper's comparison

The paper's own network forecasts a model car 0.5 s ahead: 20 inputs of scaled absolute positions, 20 sigmoid units.
A track has {POINTS} points, and the last {TEST_POINTS} are the test. Each optimiser sets the hidden weights by the
mean error on {VALIDATION_POINTS} earlier points, from the same first flock and with as many evaluations:
{BIRDS * (2 * ITERATIONS + 1):,}. There are {len(SEEDS)} seeds, each with its own track. The paper's track is not
published, so only the ranking compares.

{table(["", "MAE, m", "MSE, m²", "Mean RMSE, m", "Median", "Worst", "The paper's RMSE"], list(paper_rows()))}

## What `noctule tune` gains

{GAIN_TRACKS} tracks a row: each kind of motion, with little noise and with some. {BIRDS} birds,
{GAIN_ITERATIONS} iterations. The cost is what the search lowers. The test ratio is the tuned ELM's error over the
shipped one's, on the last fifth of a track, which the search never saw. Both are geometric means.

{table(["", "Points", "Final cost", "Test ratio", "Its range"], list(gain_rows()))}

## Time

The whole command, with the bundle's export, for {POINTS} points, {BIRDS} birds and {ITERATIONS} iterations on two
workers.

{table(["Target", "On the clock", "CPU time of all processes"], [("under 60 s", f"{clock_s:.0f} s", f"{cpu_s:.0f} s")])}
"""
