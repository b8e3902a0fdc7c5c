"""CPU time beside other libraries, each in its fastest use that gives the right answer."""

import itertools
import math
import os
import subprocess
import sys
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
from filterpy.kalman import ExtendedKalmanFilter, IMMEstimator, KalmanFilter

from benchmarks import cubes, plots, ranging, tracking, tracking_peer
from benchmarks.harness import RECORDINGS, duration, judged, race, table
from benchmarks.pages import on_front
from noctule.edge.dsp.cubes import CubeProcessor, RangeDoppler
from noctule.edge.dsp.isvmd import isvmd
from noctule.edge.dsp.settings import CubeSettings
from noctule.edge.sim.beat import Reflector
from noctule.edge.tracking.filter import TargetFilter
from noctule.firmware_bridge.raw.capture import open_raw
from noctule.firmware_bridge.raw.dca1000 import decode_words
from noctule.firmware_bridge.settings import SensorSettings

SEED = 8101
SIGNALS = 50  # fast-vmdpy's iterations vary much with the signal
STEPS = 200
REAL_CUBE = RECORDINGS / "radar/ti-adc-openradar/doppler_example_1.npy"
REAL_CHIRP = CubeSettings(start_hz=77.4201e9, slope_hz_per_s=60e12, sample_rate_hz=2.5e6, chirp_s=92e-6, transmitters=2)


class Lap(NamedTuple):
    job: str
    peer: str
    theirs_s: float | None
    ours_s: float
    target: int | None  # times faster


def laps(peer, theirs, ours, count=1):
    """The quickest of the peer's calls, against each of ours: by job, a call and a target. A call does `count` jobs."""
    seconds = race(dict(enumerate(theirs)) | {job: call for job, (call, _) in ours.items()})
    theirs_s = min(seconds[index] for index in range(len(theirs)))
    return [Lap(job, peer, theirs_s / count, seconds[job] / count, target) for job, (_, target) in ours.items()]


def modes(samples, target, rng):
    signals = [ranging.three_tones(samples, rng) for _ in range(SIGNALS)]
    theirs = [lambda start=start: [ranging.peer_vmd(each, start) for each in signals] for start in ranging.VMD_STARTS]
    ours = {f"Three modes of {samples:,} samples": (lambda: [isvmd(each, ranging.RATE_HZ) for each in signals], target)}
    return laps("fast-vmdpy", theirs, ours, SIGNALS)


def radar(x):
    range_m = math.hypot(x[0], x[1])
    return np.array([range_m, math.atan2(x[0], x[1]), (x[0] * x[2] + x[1] * x[3]) / range_m])


def radar_jacobian(x):
    range_m = math.hypot(x[0], x[1])
    east, north = x[0] / range_m, x[1] / range_m
    sideways = (x[2] * north - x[3] * east) / range_m
    return np.array(
        [
            [east, north, 0, 0],
            [north / range_m, -east / range_m, 0, 0],
            [sideways * north, -sideways * east, east, north],
        ]
    )


def filterpy(target, samples, *functions):
    for sample in samples:
        target.predict()
        target.update(sample, *functions)


def ekf(rng):
    samples = rng.normal([100, 0.3, 0], [1, 0.01, 0.1], (STEPS, 3))
    peer = ExtendedKalmanFilter(4, 3)
    peer.x, peer.F, peer.R = np.array([30.0, 95, 0, 0]), np.eye(4) + np.eye(4, k=2), np.diag([1, 1e-4, 1e-2])

    def player(method):
        models, clock, rows = [{"kind": "cv", "velocity_walk_mps": 1}], itertools.count(), samples.tolist()
        step = getattr(TargetFilter(models=models, adapt=False, range_noise_m=1, azimuth_noise_rad=0.01), method)
        return lambda: [step(next(clock), range_m, azimuth, doppler) for range_m, azimuth, doppler in rows]

    ours = {"EKF step, `add_plot`": (player("add_plot"), 30), "EKF step, `update_plot`": (player("update_plot"), None)}
    return laps("FilterPy", [partial(filterpy, peer, samples, radar_jacobian, radar)], ours, STEPS)


def imm(rng):
    samples, members = rng.normal(size=(STEPS, 2)), [KalmanFilter(6, 2) for _ in range(3)]
    for member in members:
        member.F, member.H = np.eye(6) + np.eye(6, k=2), np.eye(2, 6)
    peer = IMMEstimator(members, np.ones(3) / 3, 0.85 * np.eye(3) + 0.05)
    models = [{"kind": kind, "velocity_walk_mps": 1} for kind in ("cv", "ca", "ct")]

    def player(method):
        clock, rows = itertools.count(), samples.tolist()
        step = getattr(TargetFilter(models=models, adapt=False, noise_m=1), method)
        return lambda: [step(next(clock), position) for position in rows]

    methods = {"add_position": 100, "update_position": None}
    ours = {f"IMM step, `{method}`": (player(method), target) for method, target in methods.items()}
    return laps("FilterPy", [partial(filterpy, peer, samples)], ours, STEPS)


def tracks(name, target):
    moments = list(itertools.islice(tracking_peer.SCENES[name][0](None, tracking.SEEDS[0]), STEPS))
    ours = {f"{name}, `Tracker.{each}`": (partial(tracking.run, moments, each), target) for each in ("update", "step")}
    return laps("Stone Soup", [partial(tracking_peer.track, moments, tracking_peer.TUNED[name])], ours, STEPS)


def range_doppler(cube):
    words = np.hstack((cube.real.reshape(-1, 2), cube.imag.reshape(-1, 2))).round().astype("<i2").ravel()
    maps, theirs_s = RangeDoppler(cubes.SHAPE, True), None
    [ours_s] = race(
        {"": lambda: maps.transform(decode_words(words.data, cubes.SHAPE, cubes.ANTENNAS, "iq", 2))}
    ).values()
    if python := sys.executable if find_spec("mmwcore") else os.environ.get("NOCTULE_MMWCORE_PYTHON"):
        command = [python, "-m", "benchmarks.mmwcore_peer", *map(str, cubes.SHAPE)]
        theirs_s = float(subprocess.check_output(command, input=words.tobytes(), cwd=Path(__file__).parents[1]))
    return [Lap("ADC words to range-Doppler", "mmwcore", theirs_s, ours_s, 2)]


def points(job, frame, margin, target):
    theirs = [partial(cubes.openradar_points, frame.samples.astype(kind), margin) for kind in ("c8", "c16")]
    return laps("OpenRadar", theirs, {job: (partial(CubeProcessor().step, frame), target)})


def all_laps():
    rng = np.random.default_rng(SEED)
    close_pair = [Reflector(9, 3, 0, 60), Reflector(9.13, 3, 0.5, 40)]
    plain, crowded = cubes.frame(cubes.scene(rng, 8), rng), cubes.frame(cubes.scene(rng, 6) + close_pair, rng)
    [(_, real)] = open_raw(REAL_CUBE, REAL_CHIRP, SensorSettings())
    margin = cubes.best_margin(cubes.draw_scenes())
    return [
        *range_doppler(plain.samples),
        *points("Cube to points, 8 targets", plain, margin, 5),
        *points("Cube to points, two in one peak", crowded, margin, 5),
        *points("Real cube to points", real, margin, None),
        *modes(256, 5, rng),
        *modes(1000, 25, rng),
        *ekf(rng),
        *imm(rng),
        *tracks("Walkers", 100),
        *tracks("Cars from a drone", 100),
    ]


def row(job, peer, theirs_s, ours_s, target):
    if theirs_s is None:
        return job, peer, "not measured", duration(ours_s), "", f"{target}x"
    factor = theirs_s / ours_s
    met = judged(f"{target}x", factor >= target) if target else ""
    return job, peer, duration(theirs_s), duration(ours_s), f"{factor:.3g}x", met


def plot(measured):
    axes, names = plots.panels(height_in=4.6), [f"{lap.job.replace('`', '')} ({lap.peer})" for lap in measured]
    axes.barh(names, [lap.theirs_s / lap.ours_s - 1 for lap in measured], 0.6, 1, label="Noctule", **plots.NOCTULE)
    targets = [lap.target or np.nan for lap in measured]
    axes.plot(targets, names, "|", markersize=15, markeredgewidth=2.5, label="Target", zorder=4, **plots.LEARNED)
    plots.logarithmic(axes.xaxis, unit="x")
    axes.set(xlabel="Times faster than the peer")
    axes.grid(False, axis="y")
    axes.invert_yaxis()
    return plots.image(axes, "peers", "How many times faster Noctule is than each peer")


def report():
    found = all_laps()
    section = f"""
CPU time for a call from Python on one core, the best of interleaved rounds. Inputs are simulated, but for one cube of
128 x 8 x 128 from OpenRadar's authors; the other cubes are {" x ".join(map(str, cubes.SHAPE))}.

{plot([lap for lap in found if lap.theirs_s])}

{table(["Job", "Peer", "Its time", "Noctule", "Faster by", "Target"], itertools.starmap(row, found))}

- **mmwcore** needs Python 3.12, so it is timed apart, in a process of its own. Both sides apply Hann tapers.
- **OpenRadar** runs its demo's steps with the loops vectorised, in the quicker of single and double precision.
  Noctule also refines each point [between the bins](cubes.md).
- **fast-vmdpy** uses Numba and the quicker of its two starts, and is told the number of modes.
- **FilterPy**'s matrices are built once, outside the timing; ours are built in each step. The EKF takes range, bearing
  and Doppler, and the IMM has three models. `add_*` changes the filter, and `update_*` also returns five new arrays.
- **Stone Soup** is [the tuned tracker](tracking.md), with Noctule's clustering. `update` returns arrays, `step` a list.

[Decoding](decoding.md) has its own peers."""
    return on_front("peers", section)
