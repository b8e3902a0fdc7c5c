"""RSSI tracking: real walks and searches, the paper's scenes beside their bound, and load."""

import itertools
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from msgspec.structs import replace
from support import rssi_paper as paper
from support import rssi_recordings as real

from benchmarks.harness import RECORDINGS, table
from benchmarks.rssi import baselines
from noctule.calibration.rssi.fit import bare_anchors, fit_site
from noctule.edge.config import Settings
from noctule.edge.pipeline import Pipeline
from noctule.edge.predictions import to_json
from noctule.edge.rssi.settings import RssiSettings
from noctule.edge.rssi.tracker import RssiTracker
from noctule.edge.sim.rssi import Hall

SEEDS = range(100, 104)
LAYOUTS, RUNS = range(100, 170), range(3)
# Seconds on a course, caution, a shadow's seconds, and the deviation of the tag's power in dB.
GRID = list(itertools.product((8, 15, 30), (0.6, 1.2, 2.4), (1, 2, 4), (0.5, 1, 2)))


def report():
    return "\n\n".join(["# RSSI tracking", _walks(), _searches(), _paper(), _load()])


def _noctule(site, run, seeds=SEEDS, **changes):
    settings = replace(site.settings, **changes)
    return np.vstack([real.play(RssiTracker(settings, radio_map=site.map, seed=seed), run) for seed in seeds])


def _varied(site, run, course_s, caution, shadow_s, power_db, seeds=(0,)):
    misses = []
    for seed in seeds:
        tracker = RssiTracker(replace(site.settings, tag_power_sigma_db=power_db), radio_map=site.map, seed=seed)
        field = tracker.site.field
        field.course_s, field.caution, field.shadow_s = course_s, caution, shadow_s
        misses.append(real.play(tracker, run))
    return np.vstack(misses)


def _left_out(method, runs, grid, final=None):
    """Each run's result under the grid's best setting for the other runs."""
    totals = np.array([[_errors(method(run, *setting)).sum() for run in runs] for setting in grid])
    choices = (totals.sum(axis=1, keepdims=True) - totals).argmin(axis=0)
    return [(final or method)(run, *grid[choice]) for run, choice in zip(runs, choices, strict=True)]


def _errors(result):
    return result if result.ndim == 1 else result[:, 0]


def _row(name, results):
    pooled = np.concatenate(results)
    covered = f"{pooled[:, 1].mean():.0%}" if pooled.ndim == 2 else ""
    return [name, *(f"{_errors(each).mean():.2f}" for each in results), f"**{_errors(pooled).mean():.2f}**", covered]


def _specialise(folder):
    tables, site = RECORDINGS / "rssi/ble-tetam/tables", folder / "site.toml"
    training = ["--from=conv-bilstm", "--set=epochs=6", "--set=decay_epochs=2", "--format=onnx", f"--config={site}"]
    for arguments in (
        ["calibrate", "rssi", tables / "survey.csv", "--anchors", tables / "anchors.csv", "--out", site],
        ["train", "conv-bilstm", *training, "--out", folder / "run", "--export", folder / "bundle"],
    ):
        subprocess.run([Path(sys.executable).with_name("noctule"), *arguments], check=True, capture_output=True)
    return folder / "bundle"


def _compare(survey, anchors, named_runs, special=None):
    site, runs = fit_site(survey, anchors), list(named_runs.values())
    network = partial(_noctule, site, seeds=(0,), method="conv-bilstm")
    bare = RssiSettings(anchors=bare_anchors(anchors))
    results = {"Noctule, defaults": [_noctule(site, run) for run in runs]}
    if special:
        final = partial(_varied, site, seeds=SEEDS)
        results["Noctule, four settings left out"] = _left_out(partial(_varied, site), runs, GRID, final)
        results["Conv-BiLSTM + EKF, trained for the site"] = [network(run, model=special) for run in runs]
    results |= {
        "Conv-BiLSTM + EKF, shipped": [network(run) for run in runs],
        "Noctule, anchor positions only": [real.play(RssiTracker(bare), run) for run in runs],
        "Plain particle filter, tuned": _left_out(partial(baselines.particles, site), runs, baselines.PARTICLE_GRID),
        "Plain EKF, tuned": _left_out(partial(baselines.ekf, site), runs, baselines.EKF_GRID),
    }
    names = [name.replace("_", " ") for name in named_runs]
    return table(["Mean error, m", *names, "All", "In the 95% region"], itertools.starmap(_row, results.items()))


def _walks():
    with tempfile.TemporaryDirectory() as folder:
        ble = _compare(*real.ble_site(RECORDINGS), real.ble_walks(RECORDINGS), _specialise(Path(folder)))
    return f"""## Real walks

A BLE beacon and 12 receivers in a room of 21 x 18 m (Daniş, Naskali, Cemgil and Ersoy, 2022), calibrated from a static
survey of 81 points alone. Every method is causal, does not know the start, and is scored each second from the first.
Target: 1.20 m, with 90 to 98% in the region.

{ble}

The defaults' row is the mean of {len(SEEDS)} seeds. **It is not a held-out figure**: the filter's form and constants
were chosen with these six walks, the robot's runs and simulated halls all in view. In the next row, the time on a
course, the caution, the shadows' memory and the spread of tag power are chosen for each walk on the other five,
from {len(GRID)} combinations; the form stays. The baselines are tuned in that way too, and use Noctule's laws and map.

A robot among 4 Wi-Fi anchors in 2.3 x 1.8 m (Latif and Parasuraman, 2023), calibrated on the first run of each
experiment and scored on the second, with the same defaults. Target: 0.50 m.

{_compare(*real.robot_site(RECORDINGS), real.robot_runs(RECORDINGS, 2))}"""


def _searches():
    searches = [
        ("Drone at 40 m (SunLab, AERPAW); its authors' estimate is 37 m off", *real.drone_flight(RECORDINGS)),
        ("Walker and a LoRaWAN gateway (Oliveira et al.)", *real.lora_search(RECORDINGS)),
        *((f"Indoor robot, {name} (Parasuraman et al.)", *rest) for name, *rest in real.robot_searches(RECORDINGS)),
    ]
    rows = []
    for name, readings, beacon_m in searches:
        tracker = RssiTracker(RssiSettings())
        misses = real.search(tracker, readings, beacon_m)
        axes_m = np.sqrt(real.REGION_95 * np.linalg.eigvalsh(tracker.tracks(tracker.latest_s).covariances[0, :2, :2]))
        end = [f"{misses[-1, 0]:.1f}", f"{axes_m[1]:.1f} x {axes_m[0]:.1f}", "yes" if misses[-1, 1] else "no"]
        rows.append([name, len(readings), *end, f"{misses[:, 1].mean():.0%}"])
    header = [
        "Recording",
        "Readings",
        "Final error, m",
        "Half-axes of the 95% region, m",
        "Inside",
        "Inside, all along",
    ]
    return f"## Real searches\n\nOne moving receiver, a still transmitter, and no settings.\n\n{table(header, rows)}"


def _paper():
    methods = {
        "Noctule, particles": paper.noctule,
        "Conv-BiLSTM + EKF": partial(paper.noctule, method="conv-bilstm"),
        "EKF": paper.plain_ekf,
        "Particle filter": paper.plain_particles,
        "Trilateration": paper.trilateration,
        "Noctule, told nothing": partial(paper.noctule, knows_course=False),
    }
    rows = []
    for motion, prior, noise_db in itertools.product(paper.MOTIONS, paper.PRIORS, (0.5, 2, 4)):
        trials = [[paper.simulate(layout, run, motion, noise_db, prior) for run in RUNS] for layout in LAYOUTS]
        by_layout = np.array([paper.by_layout(method, trials) for method in (paper.bound, *methods.values())])
        bound_m, *found_m = np.median(by_layout, axis=1)
        cells = [f"{each:.2f} ({each / bound_m:.2f}x)" for each in found_m]
        own_ratio = np.median(by_layout[1] / by_layout[0])
        rows.append([motion, prior, noise_db, f"{bound_m:.2f}", cells[0], f"{own_ratio:.2f}x", *cells[1:]])
    first, *others = methods
    return f"""## The paper's scenes (simulated)

20 random anchors in 100 x 100 m with a range of 30 m and an exponent of 3; 50 steps of 0.1 s from (10, 10) m at (5, 5)
m/s, turning at 0.122 rad/s or gaining 0.5 m/s² on each axis. The figure is the true RMSE in metres over {len(RUNS)}
runs, as a median over {len(LAYOUTS)} layouts that were not used in development. The bound is the posterior Cramér-Rao
bound along the true path. A known start has deviations of 0.1 m and 0.1 m/s, an unknown one 10 m and 5 m/s.
All methods get that prior and the scene's motion model, as in the paper, except the last, which has the default motion
and no start. Target: 1.2x the bound; sampling moves a ratio by 0.1 or more.
The paper reports 0.21 m and 0.20 m, without its noise.

{table(["Scene", "Start", "Noise, dB", "Bound", first, "Its median ratio", *others], rows)}

In about two layouts of five, fewer than three anchors hear the start. The tag then has a mirror image, which the bound
ignores. At 0.5 dB that error dwarfs the rest, so the ratio of medians swings with the layouts drawn; the median of
each layout's own ratio is steadier."""


def _load():
    hall, seconds, rows = Hall(11), 10, []
    frames = [(t, reading) for t, reading, _ in hall.packets(seconds, tags=100, rate_hz=2.1)]
    for method in ("particles", "conv-bilstm"):
        pipeline = Pipeline(Settings(rssi=replace(hall.settings(), method=method)))
        pipeline.step(*frames[0])
        started_s = time.process_time()
        for prediction in pipeline.run(frames[1:]):
            to_json(prediction)
        spent_s = time.process_time() - started_s
        rows.append([method, f"{spent_s / seconds:.1%}", f"{spent_s / len(frames) * 1e6:.0f}"])
    return f"""## Load (simulated)

100 tags and 12 anchors, {len(frames) / seconds:.0f} packets a second, through the pipeline with forecasts and JSON.
Target: under 25% of a core.

{table(["Method", "Of one core", "µs a packet"], rows)}"""
