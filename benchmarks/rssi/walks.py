"""Real walks among fixed anchors: the particle filter, the network and tuned classical trackers."""

import itertools
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.patches import Ellipse
from msgspec.structs import replace
from support import rssi_recordings as real
from support.scores import CHI_SQUARED_95

from benchmarks import plots
from benchmarks.harness import NOCTULE, RECORDINGS, judged, table
from benchmarks.pages import verdict
from benchmarks.rssi import baselines
from noctule.calibration.rssi.fit import bare_anchors
from noctule.edge.rssi.settings import RssiSettings
from noctule.edge.rssi.tracker import RssiTracker

SEEDS = range(100, 104)
# Seconds on a course, caution, a shadow's seconds, and the deviation of the tag's power in dB.
GRID = list(itertools.product((8, 15, 30), (0.6, 1.2, 2.4), (1, 2, 4), (0.5, 1, 2)))
TARGET_BLE_M, TARGET_COVERAGE, TARGET_ROBOT_M = 1.2, (0.9, 0.98), 0.5
PLOTTED_WALK, REGION_EVERY_S = "zigzagging_with_rotation", 10
NETWORK = {"method": "conv-bilstm", "region_scale": 1.0}  # a calibration's scale suits only the method that it picked
DEFAULTS, SPECIALISED = "**Noctule**", "Conv-BiLSTM + EKF, trained for the site"

# A method's result for a run has a row for each time: the error in m, and whether the 95% region holds the truth.


def noctule(site, run, seeds=SEEDS, **changes):
    settings = replace(site.settings, **changes)
    return np.vstack([real.play(RssiTracker(settings, radio_map=site.map, seed=seed), run) for seed in seeds])


def varied(site, run, course_s, caution, shadow_s, power_db, seeds=(0,)):
    misses = []
    for seed in seeds:
        tracker = RssiTracker(replace(site.settings, tag_power_sigma_db=power_db), radio_map=site.map, seed=seed)
        field = tracker.site.field
        field.course_s, field.caution, field.shadow_s = course_s, caution, shadow_s
        misses.append(real.play(tracker, run))
    return np.vstack(misses)


def left_out(method, runs, grid, **final):
    """Each run's result under the grid's best setting for the other runs."""
    totals = np.array([[method(run, *setting)[:, 0].sum() for run in runs] for setting in grid])
    choices = (totals.sum(axis=1, keepdims=True) - totals).argmin(axis=0)
    return [method(run, *grid[choice], **final) for run, choice in zip(runs, choices, strict=True)]


def specialised(site, runs):
    tables = RECORDINGS / "rssi/ble-tetam/tables"
    training = ["--from=conv-bilstm", "--set=epochs=6", "--set=decay_epochs=2", "--format=onnx", "--config=site.toml"]
    with tempfile.TemporaryDirectory() as folder:
        for arguments in (
            ["calibrate", "rssi", tables / "survey.csv", "--anchors", tables / "anchors.csv", "--out", "site.toml"],
            ["train", "conv-bilstm", *training, "--export", "bundle"],
        ):
            subprocess.run([NOCTULE, *arguments], cwd=folder, check=True, capture_output=True)
        return [noctule(site, run, (0,), **NETWORK, model=Path(folder, "bundle")) for run in runs]


def every_method(site, anchors, runs):
    bare = RssiSettings(anchors=bare_anchors(anchors))
    return {
        "Tuned EKF": left_out(partial(baselines.ekf, site), runs, baselines.EKF_GRID),
        "Tuned particle filter": left_out(partial(baselines.particles, site), runs, baselines.PARTICLE_GRID),
        "Conv-BiLSTM + EKF, as shipped": [noctule(site, run, (0,), **NETWORK) for run in runs],
        "Noctule, with no survey": [real.play(RssiTracker(bare), run) for run in runs],
        DEFAULTS: [noctule(site, run) for run in runs],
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


def compare():
    """The section, and the verdict on the network."""
    (survey, anchors), walks = real.ble_site(RECORDINGS), real.ble_walks(RECORDINGS)
    site, runs = real.calibrated(survey, anchors), list(walks.values())
    ble = every_method(site, anchors, runs) | {
        "Noctule, four constants chosen on the other walks": left_out(partial(varied, site), runs, GRID, seeds=SEEDS),
        SPECIALISED: specialised(site, runs),
    }
    robot_survey, robot_anchors = real.robot_site(RECORDINGS)
    robot_runs = list(real.robot_runs(RECORDINGS, 2).values())
    robot = every_method(real.calibrated(robot_survey, robot_anchors), robot_anchors, robot_runs)

    order = sorted(ble, key=lambda name: -pooled(ble[name])[0])
    (error_m, coverage), (low, high) = pooled(ble[DEFAULTS]), TARGET_COVERAGE
    targets = [
        judged(TARGET_BLE_M, error_m <= TARGET_BLE_M),
        judged(f"{low:.0%} to {high:.0%}", low <= coverage <= high),
        judged(TARGET_ROBOT_M, pooled(robot[DEFAULTS])[0] <= TARGET_ROBOT_M),
    ]
    rows = [(name, *cells(ble[name]), *cells(robot.get(name))) for name in order]
    rows.append(("Target for Noctule", targets[0], "", *targets[1:], "", ""))
    header = ["Mean error, m", "BLE", "Worst walk", "In the 95% region", "Wi-Fi", "Worst run", "In the 95% region"]
    section = f"""
### Real walks

**Real:** {len(runs)} walks of a BLE beacon among 12 receivers in 21 x 18 m (Daniş, Naskali, Cemgil and Ersoy, 2022),
calibrated from a static survey; and {len(robot_runs)} runs of a robot among 4 Wi-Fi anchors in 2.3 x 1.8 m (Latif and
Parasuraman, 2023), calibrated on earlier runs. Every method is causal, does not know the start, and is scored from the
first moment. The baselines use Noctule's calibration, and are tuned for each run on the others.

{table(header, rows)}

{plot(site, anchors, walks[PLOTTED_WALK])}

**Noctule's row is not a held-out figure**: the filter's form and constants, and the way its region is calibrated,
were chosen with these recordings in view. The row with four constants keeps the form, and takes the best of
{len(GRID)} combinations on the other walks.
"""
    is_default = RssiSettings().method == "conv-bilstm"
    return section, verdict("conv_bilstm", pooled(ble[SPECIALISED])[0], error_m, is_default)
