"""Tracking from a moving vehicle, correcting its pose, and mount calibration."""

import numpy as np
from scipy.spatial.transform import Rotation
from support.flights import ground_frames, real_flight, simulated_flight, still_target_errors

from benchmarks import compass, following
from benchmarks.harness import RECORDINGS, judged, table
from noctule.calibration.mount import fit_mount
from noctule.edge.config import Settings
from noctule.edge.scoring import CHI_SQUARED_95

SEED = 6200
FLIGHTS = 20


def still_target(name, flight):
    rows, frames = still_target_errors(flight, 60, np.random.default_rng(SEED))
    error_m, distance, speed_mps, speed_distance, ids = rows.T
    shares = (len(rows) / frames, np.mean(distance < CHI_SQUARED_95[3]), np.mean(speed_distance < CHI_SQUARED_95[3]))
    return [
        name,
        f"{np.median(error_m):.2f}",
        f"{np.median(speed_mps):.2f}",
        *(f"{s:.0%}" for s in shares),
        len(set(ids)),
    ]


def mount_error(seed):
    random = np.random.default_rng(seed)
    mount_deg, delay_s = random.uniform([-180, -90, -10], [180, -15, 10]), random.uniform(0, 0.2)
    flight = simulated_flight(random, 60)
    found = fit_mount(flight.inputs(ground_frames(flight, random, 60, mount_deg, delay_s)), Settings()).mount
    true, fitted = Rotation.from_euler(
        "ZYX", [mount_deg, (found.yaw_deg, found.pitch_deg, found.roll_deg)], degrees=True
    )
    return np.degrees((true.inv() * fitted).magnitude()), 1e3 * abs(found.delay_s - delay_s)


def report():
    flights = {
        "Real quadcopter log, 2.7 Hz attitude": real_flight(RECORDINGS / "mavlink/dronekit-copter/flight.tlog", 60),
        "Real aeroplane log, 7.9 Hz attitude": real_flight(RECORDINGS / "mavlink/arduleader-plane/test.tlog", 60),
        "Simulated, at the rates a node asks for": simulated_flight(np.random.default_rng(SEED), 60),
    }
    header = [
        "Flight",
        "Median error, m",
        "Median speed, m/s",
        "Reports a frame",
        "In 95% region",
        "Zero speed in it",
        "Ids",
    ]
    errors = np.array([mount_error(SEED + index) for index in range(FLIGHTS)])
    mount = [
        [name, f"{np.median(column):.2f}", f"{column.max():.2f}", judged(target, column.max() <= target)]
        for name, target, column in zip(("Angle, degrees", "Delay, ms"), (1, 10), errors.T, strict=True)
    ]
    return f"""
# From a moving vehicle

A simulated radar watches a simulated still reflector at 10 Hz for a minute, without a limit on its range or field of
view. The real flights are the fastest unbroken minutes of two ArduPilot telemetry logs (by the DroneKit and arduleader
contributors), replayed with their own arrival times; the truth is a spline through each log. It shares the log's GPS
and compass bias, which the stated uncertainty allows for, so expect lower coverage in the air.

{table(header, [still_target(*each) for each in flights.items()])}

{compass.section(flights)}

## Mount calibration

{FLIGHTS} simulated flights of a minute, with random mountings and delays, 1.5° of noise in the radar's angles,
and a tenth of the points moving.

{table(["Error", "Median", "Worst", "Target"], mount)}

{following.section()}
"""
