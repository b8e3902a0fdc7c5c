"""The stacked LSTM beside the paper's baselines, on simulated manoeuvring tracks with 1/f noise."""

import itertools
import math
from dataclasses import replace

import numpy as np
import torch

from benchmarks.gnss.varied import follow, rms
from benchmarks.harness import table
from noctule.edge.sim import gnss as sim
from noctule.edge.tracking.filter import TargetFilter
from noctule.export.exporting import original_model
from noctule.export.models import make_recipe
from noctule.export.recipe import Job

NOISE_M = 2.0
PAPER = math.sqrt(200)
TUNING_TRACKS = 60
CALM_LEG_S = (30.0, 90.0)

AT_PAPER_SETTINGS = {
    "Constant velocity": [{"models": [{"kind": "cv", "velocity_walk_mps": PAPER}]}],
    "Constant acceleration": [{"models": [{"kind": "ca", "acceleration_walk_mps2": PAPER}]}],
    "Singer": [{"models": [{"kind": "singer", "acceleration_mps2": PAPER, "memory_s": 1}]}],
    "Current statistical": [
        {"models": [{"kind": "cs", "acceleration_mps2": PAPER, "memory_s": memory_s}]} for memory_s in (10, 20, 50)
    ],
    "Adaptive": [{"models": [{"kind": "singer", "acceleration_mps2": PAPER, "memory_s": 1}], "adapt": True}],
}
SIZES = (0.25, 0.5, 1, 2, 4, 8)
TUNED = {
    "Constant velocity": [{"models": [{"kind": "cv", "velocity_walk_mps": size}]} for size in SIZES],
    "Constant acceleration": [{"models": [{"kind": "ca", "acceleration_walk_mps2": size}]} for size in SIZES],
    **{
        name: [
            {"models": [{"kind": kind, "acceleration_mps2": size, "memory_s": memory_s}]}
            for size, memory_s in itertools.product(SIZES, (3, 10, 30))
        ]
        for name, kind in (("Singer", "singer"), ("Current statistical", "cs"))
    },
    "IMM of constant velocity, turn and Singer": [
        {
            "models": [
                {"kind": "cv", "velocity_walk_mps": 0.03},
                {"kind": "ct", "velocity_walk_mps": 0.1, "turn_radps": 0.1, "turn_walk_radps": turn},
                {"kind": "singer", "acceleration_mps2": size, "memory_s": 10},
            ],
            "dwell_s": dwell_s,
            "noise_m": noise_m,
        }
        for turn, size, dwell_s, noise_m in itertools.product((0.01, 0.04), (1, 2), (10, 30), (1.0, 1.4, 2.0))
    ],
}


def classical(keywords, truth_m, fixes_m):
    errors_m = []
    for truth, fixes in zip(truth_m, fixes_m[:, 0], strict=True):
        target = TargetFilter(**{"noise_m": NOISE_M, "adapt": False, "speed_mps": 20.0, **keywords})
        errors_m.append([target.update_position(t, fix).states[0, :2] for t, fix in enumerate(fixes)] - truth)
    return rms(errors_m)


def chosen(candidates, truth_m, fixes_m):
    return min(candidates, key=lambda keywords: classical(keywords, truth_m[:TUNING_TRACKS], fixes_m[:TUNING_TRACKS]))


def node(truth_m, fixes_m, receivers=1, **settings):
    times_s = np.arange(truth_m.shape[1])
    return rms([follow(times_s, *fixes[:receivers], **settings)[0] for fixes in fixes_m] - truth_m)


def plain_lstm():
    torch.set_num_threads(1)
    torch.manual_seed(0)
    recipe = make_recipe(Job(model="slstm", options={"stacked": False}))
    network = recipe.network()
    recipe.fit(network, None)
    return recipe.score(original_model(recipe, network))


def oracle(count, tracks=100):
    """The linearised error of the best linear estimate that is told each leg's kind and times."""
    rng, times_s, nudge = np.random.default_rng(0), np.arange(float(count)), 1e-3
    noise = NOISE_M * sim.coloured_noise(rng, count, 20000)
    noise_m2 = np.kron(noise @ noise.T / noise.shape[1] + 1e-6 * np.eye(count), np.eye(2))
    sigmas = {  # of a uniform size with a random sign
        "acceleration_mps2": rms(np.linspace(*sim.ACCELERATIONS_MPS2)),
        "turn_rad_per_s": math.radians(rms(np.linspace(*sim.TURN_RATES_DEG_PER_S))),
    }
    variances = []
    for _ in range(tracks):
        legs, speed_mps = sim.draw_legs(rng, count), rng.uniform(*sim.SPEEDS_MPS)
        nudged = [(legs, speed_mps + 10 * nudge, 0), (legs, speed_mps, nudge)] + [
            (
                [replace(leg, **{name: getattr(leg, name) + sigma * nudge}) if leg is one else leg for leg in legs],
                speed_mps,
                0,
            )
            for one in legs
            for name, sigma in sigmas.items()
            if getattr(one, name)
        ]
        path_m = sim.follow_legs(legs, speed_mps, 0, times_s)
        effects = [(sim.follow_legs(*each, times_s) - path_m).ravel() / nudge for each in nudged]
        effects = np.column_stack([*effects, 1e3 * np.tile(np.eye(2), (count, 1))])
        # Whitened by a Cholesky factor, each row depends on earlier fixes only. The last fix is left out: the
        # simulated noise sums to zero, which no receiver's does.
        white = np.linalg.solve(np.linalg.cholesky(noise_m2), effects)
        for end in range(2, 2 * count, 2):
            now = effects[end - 2 : end]
            information = np.eye(effects.shape[1]) + white[:end].T @ white[:end]
            variances.append(np.trace(now @ np.linalg.solve(information, now.T)) / 2)
    return math.sqrt(np.mean(variances))


def report():
    recipe = make_recipe(Job(model="slstm"))
    validation, test = recipe.part(1), recipe.part(2)
    as_printed = {name: chosen(candidates, *validation) for name, candidates in AT_PAPER_SETTINGS.items()}
    printed = {name: classical(keywords, *test) for name, keywords in as_printed.items()}
    tuned = {name: classical(chosen(candidates, *validation), *test) for name, candidates in TUNED.items()}
    best = min(printed.values())
    errors_m = {
        "Raw fixes": rms(test[1][:, 0] - test[0]),
        **{f"{name}, paper's settings": error_m for name, error_m in printed.items()},
        **{f"{name}, tuned": error_m for name, error_m in tuned.items()},
        "Noctule's coloured-noise filter, default settings": node(*test, network=False),
        "Plain LSTM on that filter": plain_lstm(),
        "**Stacked LSTM on that filter (the default)**": node(*test),
        "Oracle, told when each leg begins and its kind": oracle(test[0].shape[1]),
        "Two receivers, filter": node(*test, receivers=2, network=False),
        "Two receivers, stacked LSTM": node(*test, receivers=2),
    }
    rng = np.random.default_rng(1)
    calm_m = np.array([sim.manoeuvring_track(rng, test[0].shape[1], leg_s=CALM_LEG_S) for _ in test[0]])
    calm = calm_m, test[1] + (calm_m - test[0])[:, None]
    calm_gain = 1 - node(*calm) / min(classical(keywords, *calm) for keywords in as_printed.values())
    rows = [(name, f"{error_m:.3f}", f"{1 - error_m / best:.1%}") for name, error_m in errors_m.items()]
    return f"""## The stacked LSTM paper's tracks (simulated)

4,200 tracks of 100 fixes at 1 Hz, with 1/f noise of 2 m on each axis. The paper does not give its tracks. These have
legs of 5 to 30 s that are straight, change speed (0.2 to 2 m/s²) or turn (1 to 10 °/s), at up to 30 m/s.
The table is for the held-out 20%; networks and tuning saw only the rest, and the networks other simulated tracks too.
The paper's settings are a process variance of 200; it gives no measurement variance, so the filters get the true one.
Its adaptive model is stood in for by a Singer model whose process noise adapts.

Targets: 18% below the best classical model at the paper's settings (the paper: 18.3%), and no worse than the best
tuned one.

{table(["Estimator", "RMSE of an axis, m", "Below the best at the paper's settings"], rows)}

Most of 1/f noise is slower than the manoeuvres, so the gain depends on the tracks: with legs of 30 to 90 s the same
network is {calm_gain:.1%} below. The oracle is a linearised figure for the best linear estimate with that knowledge."""
