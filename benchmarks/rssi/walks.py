"""Real walks among fixed anchors: the particle filter, the network and tuned classical trackers."""

from functools import partial

import numpy as np
from matplotlib.patches import Ellipse
from support import rssi_recordings as real

from benchmarks import plots
from benchmarks.harness import RECORDINGS, judged, table
from benchmarks.rssi import baselines
from benchmarks.rssi.sites import SEEDS, calibrated, promise_cell
from noctule.calibration.rssi.fit import bare_anchors
from noctule.edge.rssi.settings import RssiSettings
from noctule.edge.rssi.tracker import RssiTracker
from noctule.edge.scoring import CHI_SQUARED_95

TARGET_BLE_M, TARGET_COVERAGE, TARGET_ROBOT_M = 1.05, (0.9, 0.98), 0.5
PLOTTED_WALK, REGION_EVERY_S = "zigzagging_with_rotation", 10
DEFAULTS, ALONE = "**Noctule**", "Noctule's filter alone"

# A method's result for a run has a row for each time: the error in m, and whether the 95% region holds the truth.


def noctule(site, run):
    return np.vstack([real.play(RssiTracker(site.settings, radio_map=site.map, seed=seed), run) for seed in SEEDS])


def left_out(method, runs, grid):
    """Each run's result under the grid's best setting for the other runs."""
    totals = np.array([[method(run, *setting)[:, 0].sum() for run in runs] for setting in grid])
    choices = (totals.sum(axis=1, keepdims=True) - totals).argmin(axis=0)
    return [method(run, *grid[choice]) for run, choice in zip(runs, choices, strict=True)]


def every_method(site, anchors, runs):
    bare = RssiSettings(anchors=bare_anchors(anchors))
    return {
        "Tuned EKF": left_out(partial(baselines.ekf, site), runs, baselines.EKF_GRID),
        "Tuned particle filter": left_out(partial(baselines.particles, site), runs, baselines.PARTICLE_GRID),
        "Noctule, with no survey": [real.play(RssiTracker(bare), run) for run in runs],
        ALONE: [noctule(site, run) for run in runs],
    }


def pooled(results):
    return np.vstack(results).mean(axis=0)


def cells(results):
    if not results:
        return "", "", ""
    (error_m, coverage), worst_m = pooled(results), max(each[:, 0].mean() for each in results)
    return f"{error_m:.2f}", f"{worst_m:.2f}", "" if np.isnan(coverage) else f"{coverage:.0%}"


def plot(site, anchors, run):
    tables = real.follow(RssiTracker(site.settings, radio_map=site.map, seed=SEEDS[0]), run)
    found = [(each.states[0, :2].copy(), each.covariances[0, :2, :2].copy()) for each in tables]
    axes, colour = plots.panels(height_in=5.2), plots.NOCTULE["color"]
    axes.plot(*np.transpose(list(anchors.values()))[:2], "^", color=plots.INK, label="Receivers")
    axes.plot(*run.truth_m.T, label="True path", **plots.BOUND)
    axes.plot(*np.transpose([place_m for place_m, _ in found]), label="Noctule", **plots.NOCTULE | {"linewidth": 1.5})
    for (place_m, covariance), truth_m in list(zip(found, run.truth_m, strict=True))[REGION_EVERY_S::REGION_EVERY_S]:
        variances, directions = np.linalg.eigh(covariance)
        angle_deg = np.degrees(np.arctan2(directions[1, 0], directions[0, 0]))
        sizes_m = 2 * np.sqrt(CHI_SQUARED_95[2] * variances)
        region = axes.add_patch(Ellipse(place_m, *sizes_m, angle=angle_deg, color=colour, alpha=0.13))
        [error] = axes.plot(*np.transpose([place_m, truth_m]), marker="o", markersize=4, markevery=[1], **plots.LEARNED)
    region.set_label(f"95% region, every {REGION_EVERY_S} s")
    error.set_label("To the truth at that time")
    axes.set(aspect="equal", xlabel="x, m (data: Daniş, Naskali, Cemgil and Ersoy, 2022)", ylabel="y, m")
    return plots.image(axes, "walk", "A real BLE walk, with Noctule's track and its 95% regions")


def section():
    (survey, anchors), walks = real.ble_site(RECORDINGS), real.ble_walks(RECORDINGS)
    site, runs, tables = real.calibrated(survey, anchors), list(walks.values()), RECORDINGS / "rssi/ble-tetam/tables"
    ble = every_method(site, anchors, runs)
    with calibrated(tables / "survey.csv", tables / "anchors.csv") as (settings, (resting_m, moving_m)):
        ble[DEFAULTS] = [np.vstack([real.play(RssiTracker(settings.rssi, seed=s), run) for s in SEEDS]) for run in runs]
        at_rest = pooled([real.play(RssiTracker(settings.rssi), run) for run in real.ble_points(RECORDINGS)])
    robot_survey, robot_anchors = real.robot_site(RECORDINGS)
    robot_runs = list(real.robot_runs(RECORDINGS, 2).values())
    robot = every_method(real.calibrated(robot_survey, robot_anchors), robot_anchors, robot_runs)

    order = sorted(ble, key=lambda name: -pooled(ble[name])[0])
    (error_m, coverage), (low, high) = pooled(ble[DEFAULTS]), TARGET_COVERAGE
    targets = [
        judged(TARGET_BLE_M, error_m <= TARGET_BLE_M),
        judged(f"{low:.0%} to {high:.0%}", low <= coverage <= high),
        judged(TARGET_ROBOT_M, pooled(robot[ALONE])[0] <= TARGET_ROBOT_M),
    ]
    rows = [(name, *cells(ble[name]), *cells(robot.get(name))) for name in order]
    rows.append(("Target for Noctule", targets[0], "", *targets[1:], "", ""))
    promises = [
        ("Walking", f"{error_m:.2f}", promise_cell(moving_m, error_m), f"{coverage:.0%}"),
        ("At rest", f"{at_rest[0]:.2f}", promise_cell(resting_m, at_rest[0]), f"{at_rest[1]:.0%}"),
    ]
    header = ["Mean error, m", "BLE", "Worst walk", "In the 95% region", "Wi-Fi", "Worst run", "In the 95% region"]
    return f"""
### Real walks

**Real:** {len(runs)} walks of a BLE beacon among 12 receivers in 21 x 18 m (Daniş, Naskali, Cemgil and Ersoy, 2022),
calibrated from a static survey; and {len(robot_runs)} runs of a robot among 4 Wi-Fi anchors in 2.3 x 1.8 m (Latif and
Parasuraman, 2023), calibrated on earlier runs. Every method is causal, does not know the start, and is scored from the
first moment; Noctule with a survey runs with {len(SEEDS)} seeds. The baselines use Noctule's calibration, and are tuned
for each run on the others.

{table(header, rows)}

{plot(site, anchors, walks[PLOTTED_WALK])}

These recordings were in view too. The hall's survey stood still, so calibration makes two promises, and widens the
region for a tag at rest. That tag stands at each point of a second survey, nine months later, for ten packets an anchor
drawn from the point's histograms; it was in view when the promise was designed, but not the filter.

{table(["The tag in the hall", "Mean error, m", "Promised", "In the 95% region"], promises)}
"""
