"""The RBMO-ISVMD-ELM paper's comparison of optimisers, and what `noctule tune` gains."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
from support.forecasts import geometric_mean, run
from support.sites import HORIZON, SITES, RealSite

from benchmarks.harness import NOCTULE, RECORDINGS, judged, table
from benchmarks.pages import on_front, verdict
from noctule.edge.config import write_settings
from noctule.export.models import make_recipe
from noctule.export.recipe import Job
from noctule.export.tuning.design import Design
from noctule.export.tuning.network import Elm
from noctule.export.tuning.samples import join
from noctule.export.tuning.search import Search, tune
from noctule.export.tuning.swarms import METHODS, minimise

SEEDS = range(100, 110)
POINTS, WINDOW, HIDDEN, STEPS = 500, 10, 20, 5
TEST_POINTS, VALIDATION_POINTS = 25, 75
BIRDS, ITERATIONS = 30, 200
RIDGE = 1e-4
PAPER_RMSE_M = {"elm": 5.32, "pso": 1.17, "ssa": 1.20, "rbmo": 1.05}
NAMES = {"elm": "ELM", "pso": "PSO-ELM", "ssa": "SSA-ELM", "rbmo": "RBMO-ELM", "random": "Random search"}
SITE_BIRDS, SITE_ITERATIONS = 12, 4
TARGET_CROSSING = 0.65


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


def site_ratios(name, searches):
    """The error on a site's last fifth as a share of the gate's: of the default design, then of each search's.

    Last comes the command's own search, with trained units on offer.
    """
    recipe = make_recipe(Job("elm", recordings=(RECORDINGS / f"paths/{name}.csv.gz",)))
    training, validation, test = recipe.parts
    seen = join([training, validation])

    def ratio(design):
        network = Elm(design, 0)
        if design.trained:
            network.train_units(seen, 0)
        hidden = [network.activations(each.inputs(design.isvmd)) for each in (seen, test)]
        return design.held_out_error_m(hidden, seen, test) / test.mean_error_m()

    found = [tune(training, validation, each) for each in searches]
    found.append(tune(*recipe.search_parts(), Search(birds=SITE_BIRDS, iterations=SITE_ITERATIONS)))
    return [ratio(design) for design in (Design(), *(each.design for each in found))]


def tuned_crossing():
    """The later half's error 3.2 s ahead, as a share of the Kalman filter's, and its coverage."""
    site = RealSite(RECORDINGS, "crossing-pedestrians")
    start_s = site.tracks[0][0, 0]
    with tempfile.TemporaryDirectory() as folder:
        earlier, steps, tuned = (Path(folder, name) for name in ("earlier.csv", "steps.toml", "tuned"))
        np.savetxt(earlier, site.rows[site.rows[:, 0] < start_s], "%.10g", ",", header="t,id,x,y", comments="")
        write_settings(steps, {"forecast": HORIZON})
        subprocess.run([NOCTULE, "tune", earlier, "--config", steps, "--out", tuned], check=True, capture_output=True)
        return [each[1] for each in site.on_node([tuned], from_s=start_s)]


def report():
    crossing, inside = tuned_crossing()
    searches = {NAMES[method]: Search(method, SITE_BIRDS, SITE_ITERATIONS, isvmd=False) for method in METHODS}
    searches["RBMO-ISVMD-ELM"] = Search("rbmo", SITE_BIRDS, SITE_ITERATIONS, isvmd=True)
    columns = np.transpose([site_ratios(name, searches.values()) for name in SITES])
    ratios = dict(
        zip(["Untuned default", *searches, "RBMO-ELM with trained units on offer, as `tune`"], columns, strict=True)
    )
    means = {name: geometric_mean(each) for name, each in ratios.items()}
    rows = [(name, *(f"{ratio:.3f}" for ratio in (*each, means[name]))) for name, each in ratios.items()]
    best_other = min(means[NAMES[method]] for method in METHODS if method != "rbmo")
    outcome = verdict("rbmo", means["RBMO-ELM"], best_other, Search().method == "rbmo")
    outcome += verdict("tuned_isvmd", means["RBMO-ISVMD-ELM"], means["RBMO-ELM"], Search().isvmd)
    return f"""{on_front("tuning", section())}{outcome}
# What `noctule tune` gains

Real people at [five sites](README.md#forecasts), 3 s ahead. Each figure is the mean error on the last fifth of a site's
samples, which no search saw, as a share of the error without the ELM. The output weights are fitted to all that came
before. Every search has the same first flock of {SITE_BIRDS} birds, and {SITE_ITERATIONS} iterations, where the
command's default is {Search().iterations}.

{table(["Design", *SITES, "Geometric mean"], rows)}

After `noctule tune`, with its defaults, on the first half of the crossing, the later half's error 3.2 s ahead is
**{crossing:.3f}** of [the tuned Kalman filter's](README.md#forecasts) (target
{judged(TARGET_CROSSING, crossing <= TARGET_CROSSING)}), and the 95% region holds {inside:.0%}.

Most of the gain is the memory's, which the untuned ELM has too once it has watched as long. Trained units add to it
where people keep to sharp rules, as at the crossing. Its tracks were cut so that many who wait set off 3 s into the
track, which a tuned ELM learns too, so expect less from a live sensor. See also
[the paper's comparison of optimisers](README.md#optimisers), and [the command's time](jobs.md).
"""
