"""The default settings on real receivers' logs."""

import numpy as np
from support.fixes import rms

from benchmarks.harness import RECORDINGS, table
from noctule.calibration.noise import fit_noise
from noctule.edge.config import load_settings
from noctule.edge.gnss.source import GnssSource
from noctule.edge.pipeline import Pipeline
from noctule.edge.pose.extrinsics import Extrinsics
from noctule.edge.readers.inputs import read_inputs
from noctule.edge.scoring import CHI_SQUARED_95
from noctule.edge.tracking.filter import TargetFilter

FOLDER = RECORDINGS / "gnss"
OUTAGE_S = 5.0
MOVING_MPS = 1.0
CAR = "car-10hz-rtk/GPSRaw.dat"
F9K, SPAN = "google-mtv/MTV.Local1.ublox-F9K.20200206-181434.nmea", "google-mtv/MTV.Local1.SPAN.20200206-181434.gga"
STATIC = {
    "u-blox, differential": "rtklib-static/ubx_20080526.ubx",
    "RTK under an obstructed sky": "rtk-static/occludedRTK.txt",
    "SIM33, which freezes its output": "sim33-static/GPS-20170525T163439.txt",
    "Poor sky, from a table": "static-poor-sky/east_gnss.csv",
}


def read(name):
    """The fixes, one for each time."""
    return list({round(t, 3): fix for t, fix in read_inputs(FOLDER / name, load_settings())}.items())


def make_source(**gnss):
    settings = load_settings(flags={"gnss": gnss})
    return GnssSource(settings, Extrinsics(settings.pose, settings.mount))


class Run:
    """A log through the source: its estimate at each fix, and at the end of an outage begun there."""

    def __init__(self, fixes, **gnss):
        source = make_source(**gnss)
        pairs = [(source.step(t, fix), source.coast(t + OUTAGE_S)) for t, fix in fixes]
        self.times_s = np.array([t for t, _ in fixes])
        self.states, self.coasted = (
            np.array([each.states[0] for each in tables]) for tables in zip(*pairs, strict=True)
        )
        self.variances, self.coasted_variances = np.array(
            [[each.covariances[0, 0, 0] for each in pair] for pair in pairs]
        ).T
        self.place = lambda fix: source.extrinsics.to_local(fix.lat, fix.lon, fix.alt)[:2]
        self.raw_m = np.array([self.place(fix) for _, fix in fixes])

    def radius_m(self, start=0):
        """The median, of the 95% region."""
        return np.median(np.sqrt(CHI_SQUARED_95[2] * self.variances[start:]))

    def later(self, truth_m):
        """The truth at the end of each outage, NaN where there is none."""
        rows = np.searchsorted(self.times_s, self.times_s + OUTAGE_S - 1e-3).clip(max=len(truth_m) - 1)
        return np.where(np.abs(self.times_s[rows] - self.times_s - OUTAGE_S)[:, None] < 1e-2, truth_m[rows], np.nan)


def mean_error(positions_m, truth_m):
    return float(np.nanmean(np.linalg.norm(positions_m[:, :2] - truth_m, axis=1)))


def covered(positions_m, variances, truth_m):
    ratios = np.sum((positions_m[:, :2] - truth_m) ** 2, axis=1) / variances
    return f"{np.mean(ratios[np.isfinite(ratios)] < CHI_SQUARED_95[2]):.1%}"


def classical_outage(run, later_m, models):
    """The best of the models, chosen on this very log."""

    def error_m(model):
        target = TargetFilter(models=[model], adapt=False, noise_m=0.05, coast_s=1e4)
        ends_m = []
        for t, fix_m in zip(run.times_s, run.raw_m, strict=True):
            target.add_position(t, fix_m)
            ends_m.append(target.coast(t + OUTAGE_S).states[0])
        return mean_error(np.array(ends_m), later_m)

    return min(map(error_m, models))


def forecast_ends(fixes):
    pipeline = Pipeline(load_settings(flags={"forecast": {"steps": 5, "step_s": OUTAGE_S / 5}}))
    return np.array([prediction.forecasts.positions[0, -1] for prediction in pipeline.run(fixes)])


def moving_column(fixes, run, truth_m):
    later_m, sizes = run.later(truth_m), (0.1, 0.3, 1, 3)
    straight = [{"kind": "cv", "velocity_walk_mps": size} for size in sizes]
    singer = [{"kind": "singer", "acceleration_mps2": size, "memory_s": s} for size in sizes for s in (1, 2, 4, 8)]
    has_truth = truth_m is not run.raw_m
    return [
        f"{mean_error(run.raw_m, truth_m):.3f}" if has_truth else "",
        f"{mean_error(run.states, truth_m):.3f}" if has_truth else "",
        covered(run.states, run.variances, truth_m) if has_truth else "",
        f"{run.radius_m():.2f}",
        f"{classical_outage(run, later_m, straight):.2f}",
        f"{classical_outage(run, later_m, singer):.2f}",
        f"{mean_error(run.coasted, later_m):.2f}",
        covered(run.coasted, run.coasted_variances, later_m),
        f"{mean_error(forecast_ends(fixes), later_m):.2f}",
    ]


def trailing_m(run, truth_m):
    """How far the fixes lie behind the truth, along the path, while it moves."""
    velocities_mps = run.states[:, 3:5]
    speeds_mps = np.linalg.norm(velocities_mps, axis=1)
    moves = speeds_mps > MOVING_MPS
    return np.nanmedian(np.sum((truth_m - run.raw_m) * velocities_mps, axis=1)[moves] / speeds_mps[moves])


def moving():
    car, f9k, walk = read(CAR), read(F9K), read("walk/20221027-Crosscall-nmea.txt")
    rows = np.loadtxt(FOLDER / "car-10hz-rtk/Data.txt", skiprows=1)
    car_run, f9k_run, walk_run = Run(car), Run(f9k), Run(walk)
    span = {fix.utc_s: f9k_run.place(fix) for _, fix in read(SPAN)}
    span_m = np.array([span.get(fix.utc_s, (np.nan, np.nan)) for _, fix in f9k])
    columns = [
        moving_column(car, car_run, car_run.raw_m + rows[:, 3:5] - rows[:, 1:3]),
        moving_column(f9k, f9k_run, span_m),
        moving_column(walk, walk_run, walk_run.raw_m),
    ]
    names = [
        ("Raw fixes", ""),
        ("**Noctule**", "no worse"),
        ("Its 95% region covers", "90%"),
        ("Its median radius", ""),
        ("Outage: constant velocity, tuned on the log", ""),
        ("Outage: Singer, tuned on the log", ""),
        ("**Outage: Noctule**", "4.65"),
        ("Its 95% region covers", ""),
        ("Forecast of `noctule track`, 5 s ahead", "4.65"),
    ]
    header = [
        "Mean horizontal error, m",
        "Target (car)",
        "Car, 10 Hz, against RTK",
        "Car, 1 Hz, RTK, against SPAN",
        "Walk, 1 Hz, against later fixes",
    ]
    body = table(header, [(*name, *cells) for name, *cells in zip(names, *columns, strict=True)])
    return body, rms(car_run.states[:, 3:5] - rows[:, 5:7]), trailing_m(f9k_run, span_m)


def standing():
    rows = []
    for name, path in STATIC.items():
        fixes = read(path)
        half = len(fixes) // 2
        run, calibrated = Run(fixes), Run(fixes, noise=fit_noise(fixes[:half]).noise)
        centre_m = run.raw_m.mean(0)
        errors = [f"{mean_error(each, centre_m):.2f}" for each in (run.raw_m, run.states)]
        regions = [covered(each.states[half:], each.variances[half:], centre_m) for each in (run, calibrated)]
        radii = [f"{each.radius_m(half):.1f}" for each in (run, calibrated)]
        rows.append((name, *errors, regions[0], radii[0], regions[1], radii[1]))
    radius = "Its median radius, m"
    return table(
        ["Receiver", "Raw, m", "Noctule, m", "95% region covers", radius, "After `calibrate noise`", radius], rows
    )


def report():
    body, velocity_mps, behind_m = moving()
    return f"""## Real receivers

The cars are from Shixiong Wang (UniStrong) and Google, and the walk from the digilego project.
Default settings. An outage of 5 s is begun at every fix, and the error is that at its end.

{body}

On the 10 Hz car, Noctule's velocity is {velocity_mps:.3f} m/s from the RTK receiver's (RMS of an axis).
The filter's constants come from simulation, but that car's outage figure was in view while the models of dead reckoning
were chosen. The 1 Hz car's fixes trail the reference by a median of {behind_m:.2f} m along the road. An antenna's
offset would do that, and a region of RTK size does not allow for one.

Standing receivers (from RTKLIB, ECE-RSN, jiandeng and rwiren), against the mean of the log, which hides any bias.
Coverage is over the log's second half, and the calibration is from its first. These logs and the walk were in view
when the rules that widen the region of a poor receiver were written.

{standing()}"""
