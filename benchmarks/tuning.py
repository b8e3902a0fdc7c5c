"""The RBMO-ISVMD-ELM paper's comparison of optimisers, and what `noctule tune` gains."""

from dataclasses import replace

import numpy as np
from support.forecasts import geometric_mean, run

from benchmarks.harness import table
from benchmarks.pages import on_front, verdict
from noctule.edge.forecasting.settings import ForecastSettings
from noctule.export.tuning import lessons
from noctule.export.tuning.search import Search, tune
from noctule.export.tuning.series import simulate
from noctule.export.tuning.swarms import METHODS, minimise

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


def paper_rmse_m():
    """By method, the RMSE on each seed's track."""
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
    return {name: np.sqrt(np.mean(np.square(errors), axis=1)) for name, errors in errors_m.items()}


def section():
    rmse_m = paper_rmse_m()
    names = NAMES | {"line": "Line through two positions", "noctule": "**Noctule, not tuned**"}
    rows = [
        (names[name], PAPER_RMSE_M.get(name, ""), *(f"{of(each):.3g}" for of in (np.mean, np.median, np.max)))
        for name, each in rmse_m.items()
    ]
    ranking = "; ".join(names[name].strip("*") for name in sorted(names, key=lambda name: rmse_m[name].mean()))
    return f"""
### Optimisers

**Simulated:** the paper's own network, with {2 * WINDOW} inputs of scaled absolute positions and {HIDDEN} sigmoid
units, forecasts a model car 0.5 s ahead. The last {TEST_POINTS} of a track's {POINTS} points are the test. Each
optimiser (all written for Noctule) sets the hidden weights by the error on {VALIDATION_POINTS} earlier points, from the
same first flock and with {BIRDS * (2 * ITERATIONS + 1):,} evaluations.

{table(["RMSE, m", "Paper", f"Mean of {len(SEEDS)} tracks", "Median", "Worst"], rows)}

The tracks are not the paper's, so only the ranking compares. From the best:
{ranking}."""


def gains(points, searches):
    """By points and search: the final cost, and each track's test ratio."""
    taught = [lessons.gather(simulate(index, SEEDS[0], points), ForecastSettings()) for index in range(GAIN_TRACKS)]
    found = {}
    for search in searches:
        results = [tune(each, search) for each in taught]
        ratios = [each.test_errors_m["tuned ELM"] / each.test_errors_m["shipped ELM"] for each in results]
        found[points, search] = geometric_mean([each.costs[-1] for each in results]), ratios
    return found


def spread(ratios):
    return f"{geometric_mean(ratios):.3f}", f"{min(ratios):.2f} to {max(ratios):.2f}"


def report():
    usual = {method: Search(method, BIRDS, GAIN_ITERATIONS) for method in METHODS}
    rbmo, plain = (replace(usual["rbmo"], isvmd=isvmd) for isvmd in (True, False))
    found = gains(POINTS, dict.fromkeys([*usual.values(), rbmo, plain])) | gains(LONG_POINTS, [rbmo, plain])
    rows = [
        (search.method, "yes" if search.isvmd else "no", points, f"{cost:.3f}", *spread(ratios))
        for (points, search), (cost, ratios) in found.items()
    ]
    tests = {key: geometric_mean(ratios) for key, (_, ratios) in found.items()}
    best_other = min(tests[POINTS, search] for method, search in usual.items() if method != "rbmo")
    outcome = verdict("rbmo", tests[POINTS, usual["rbmo"]], best_other, Search().method == "rbmo")
    outcome += verdict("tuned_isvmd", tests[LONG_POINTS, rbmo], tests[LONG_POINTS, plain], Search().isvmd)
    return f"""{on_front("tuning", section())}{outcome}
# What `noctule tune` gains

Simulated: {GAIN_TRACKS} tracks a row, of each kind of motion, with little noise and with some. {BIRDS} birds,
{GAIN_ITERATIONS} iterations. The cost is what the search lowers. The test ratio is the tuned ELM's error over the
shipped one's, on the last fifth of a track, which the search never saw. Both are geometric means.

{table(["Method", "ISVMD", "Points", "Final cost", "Test ratio", "Its range"], rows)}

See also [the paper's comparison of optimisers](README.md#optimisers), and [the command's time](jobs.md).
"""
