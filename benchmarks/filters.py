"""The single-target filter on real flights, told nothing, beside the best of many that are told the noise."""

import numpy as np

from benchmarks.harness import RECORDINGS, table
from noctule.edge.tracking.filter import TargetFilter

SEED = 100
LEVELS = np.geomspace(0.1, 30, 11)
MODELS = [{"velocity_walk_mps": a} for a in LEVELS] + [{"kind": "singer", "acceleration_mps2": a} for a in LEVELS]
TRAJECTORIES = {
    "Indoor drone": "euroc/MH_04_difficult.txt",
    "Racing drone": "uzh-fpv/indoor_45_13_snapdragon_with_gt.txt",
    "Racing drone, forward": "uzh-fpv/indoor_forward_5_snapdragon_with_gt.txt",
}
SENSORS = [(50, 0.1), (10, 0.02), (10, 0.3)]  # rate in Hz, noise in m


def position_error(t, measured, truth, **settings):
    target = TargetFilter(**settings)
    estimates = [target.update_position(*sample).states[0, :3] for sample in zip(t, measured, strict=True)]
    return np.linalg.norm(estimates - truth, axis=1).mean()


def position_rows():
    random = np.random.default_rng(SEED)
    for name, file in TRAJECTORIES.items():
        rows = np.loadtxt(RECORDINGS / "trajectories" / file, usecols=range(4))
        for rate_hz, noise_m in SENSORS:
            kept = rows[:: round(1 / rate_hz / np.median(np.diff(rows[:, 0])))]
            run = kept[:, 0], random.normal(kept[:, 1:], noise_m), kept[:, 1:]
            best_m = min(position_error(*run, models=[model], adapt=False, noise_m=noise_m) for model in MODELS)
            errors_m = np.linalg.norm(run[1] - run[2], axis=1).mean(), best_m, position_error(*run)
            yield [name, rate_hz, noise_m, *(f"{1e3 * error_m:.0f}" for error_m in errors_m)]


def report():
    return f"""# One target of unknown noise and agility

Real flights (EuRoC, Burri et al.; UZH-FPV, Delmerico et al.) that were not used in development, with simulated white
noise. Mean distance in mm. The baseline is told the noise, and is the best of {len(MODELS)} constant-velocity and
Singer filters, chosen in hindsight for each row. `TargetFilter()` is told nothing.

{table(["Flight", "Rate, Hz", "Noise, m", "Raw", "Best in hindsight", "`TargetFilter()`"], position_rows())}

The front page has [the surveillance radar](README.md#tcn-resgru-mha-a-surveillance-radar) and
[the filters' speed](README.md#speed-against-peers).
"""
