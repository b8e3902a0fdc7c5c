"""The stacked LSTM beside the paper's baselines, on simulated manoeuvring tracks with 1/f noise."""

import itertools
import math
from dataclasses import replace

import numpy as np
import torch
from support.fixes import ORIGIN, rms, to_fixes

from benchmarks import plots
from benchmarks.gnss.varied import follow
from benchmarks.harness import judged, table
from benchmarks.pages import on_front, verdict
from noctule.edge.config import load_settings
from noctule.edge.gnss.settings import GnssSettings
from noctule.edge.pipeline import Pipeline
from noctule.edge.sim import gnss as sim
from noctule.edge.tracking.filter import TargetFilter
from noctule.export.exporting import original_model
from noctule.export.models import make_recipe
from noctule.export.recipe import Job

NOISE_M = 2.0
PAPER_GAIN, TARGET_GAIN = 0.183, 0.18
PAPER = math.sqrt(200)  # its filters' process noise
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
    """Errors (tracks, fixes, 2)."""
    errors_m = []
    for truth, fixes in zip(truth_m, fixes_m[:, 0], strict=True):
        target = TargetFilter(**{"noise_m": NOISE_M, "adapt": False, "speed_mps": 20.0, **keywords})
        errors_m.append([target.update_position(t, fix).states[0, :2] for t, fix in enumerate(fixes)] - truth)
    return np.array(errors_m)


def chosen(candidates, truth_m, fixes_m):
    truth_m, fixes_m = truth_m[:TUNING_TRACKS], fixes_m[:TUNING_TRACKS]
    return min(candidates, key=lambda keywords: rms(classical(keywords, truth_m, fixes_m)))


def node(truth_m, fixes_m, **settings):
    times_s = np.arange(truth_m.shape[1])
    return [follow(times_s, fixes[0], **settings)[0] for fixes in fixes_m] - truth_m


def two_receivers(truth_m, fixes_m, network):
    """The RMSE of all that a node reports after each epoch's two fixes, and the share of epochs with two tracks."""
    settings = load_settings(flags={"pose": {"origin": ORIGIN}, "gnss": {"network": network}, "more_sensors": [{}]})
    errors_m = []
    for truth, (first_m, second_m) in zip(truth_m, fixes_m, strict=True):
        pipeline = Pipeline(settings)
        for t, (first, second) in enumerate(zip(to_fixes(first_m), to_fixes(second_m), strict=True)):
            pipeline.step(t, first)
            errors_m.append(pipeline.step(t, second, sensor=1)[-1].tracks.states[:, :2] - truth[t])
    return rms(np.concatenate(errors_m)), np.mean([len(each) > 1 for each in errors_m])


def plain_lstm():
    torch.manual_seed(0)
    recipe = make_recipe(Job(model="slstm", options={"stacked": False}))
    network = recipe.network()
    recipe.fit(network, None)
    return recipe.score(original_model(recipe, network))


def oracle(count, tracks=100):
    """By fix, the linearised RMSE of the best linear estimate that is told each leg's kind and times."""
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
    return np.sqrt(np.reshape(variances, (tracks, -1)).mean(axis=0))


def plot(*curves):
    axes = plots.panels()
    for label, rmse_m, style in curves:
        axes.plot(np.arange(len(rmse_m)), rmse_m, label=label, **style)
    axes.set(xlabel="Seconds into a track", ylabel="RMSE of an axis, m")
    return plots.image(axes, "gnss", "Position error against a track's age, for each method and the oracle")


def by_fix(errors_m):
    return np.sqrt(np.mean(np.square(errors_m), axis=(0, 2)))


def calm_gain(test, as_printed):
    """The same noise on tracks with longer legs."""
    (truth_m, fixes_m), rng = test, np.random.default_rng(1)
    calm_m = np.array([sim.manoeuvring_track(rng, truth_m.shape[1], leg_s=CALM_LEG_S) for _ in truth_m])
    calm = calm_m, fixes_m + (calm_m - truth_m)[:, None]
    return 1 - rms(node(*calm)) / min(rms(classical(keywords, *calm)) for keywords in as_printed.values())


def report():
    recipe = make_recipe(Job(model="slstm"))
    validation, test = recipe.part(1), recipe.part(2)
    as_printed = {name: chosen(candidates, *validation) for name, candidates in AT_PAPER_SETTINGS.items()}
    printed_m = {name: rms(classical(keywords, *test)) for name, keywords in as_printed.items()}
    tuned = {name: classical(chosen(candidates, *validation), *test) for name, candidates in TUNED.items()}
    best_printed, best_tuned = min(printed_m, key=printed_m.get), min(tuned, key=lambda name: rms(tuned[name]))
    raw, filtered, stacked = test[1][:, 0] - test[0], node(*test, network=False), node(*test, network=True)
    fused_m, doubled = two_receivers(*test, network=True)
    least_m = oracle(raw.shape[1])
    errors_m = {
        "Bound: an oracle, told when each leg begins and its kind": rms(least_m),
        "Raw fixes": rms(raw),
        f"Best Kalman filter at the paper's settings: {best_printed}": printed_m[best_printed],
        f"Best tuned: {best_tuned}": rms(tuned[best_tuned]),
        "Noctule's coloured-noise filter": rms(filtered),
        "A plain LSTM on that filter": plain_lstm(),
        "**Noctule: the stacked LSTM on that filter**": rms(stacked),
        "With a second receiver: the filter": two_receivers(*test, network=False)[0],
        "With a second receiver: the stacked LSTM": fused_m,
    }
    rows = [(name, f"{each:.3f}", f"{1 - each / printed_m[best_printed]:.1%}") for name, each in errors_m.items()]
    targets = (
        judged("the best tuned", rms(stacked) <= rms(tuned[best_tuned])),
        judged(f"{TARGET_GAIN:.0%}", rms(stacked) <= (1 - TARGET_GAIN) * printed_m[best_printed]),
    )
    rows = [("The paper's claim", "", f"{PAPER_GAIN:.1%}"), *rows, ("Target for Noctule", *targets)]
    picture = plot(
        ("Raw fixes", by_fix(raw), plots.RAW),
        ("Oracle", least_m, plots.BOUND),
        ("Best tuned Kalman filter", by_fix(tuned[best_tuned]), plots.CLASSICAL),
        ("Noctule's filter", by_fix(filtered), plots.NOCTULE),
        ("With the stacked LSTM", by_fix(stacked), plots.LEARNED),
    )
    section = f"""
**Simulated:** {recipe.options.tracks:,} tracks of {raw.shape[1]} fixes at 1 Hz, with 1/f noise of {NOISE_M:g} m on each
axis; the paper gives neither its tracks nor its noise. Legs of 5 to 30 s are straight, change speed or turn, at up to
30 m/s. The table is for the {len(raw)} tracks that neither training nor tuning saw.

{table(["", "RMSE of an axis, m", "Below the best at the paper's settings"], rows)}

{picture}

The Kalman filters are constant velocity, constant acceleration, Singer and current statistical, with an adaptive Singer
model at the paper's settings (a process variance of {PAPER**2:.0f}, and the true noise), and an IMM when tuned. The
oracle is linearised, and bounds linear estimates only. The gain depends on the tracks: with legs of
{CALM_LEG_S[0]:g} to {CALM_LEG_S[1]:g} s it is {calm_gain(test, as_printed):.1%}. See also [real receivers](gnss.md).
A second receiver has noise of its own, and goes through the node's fusion. In {doubled:.1%} of the epochs the two are
left as two tracks, and both then count."""
    return on_front("gnss", section) + verdict("slstm", rms(stacked), rms(filtered), GnssSettings().network)
