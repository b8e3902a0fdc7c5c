"""The search for a beacon: real searches, how honest each report is, and what following the advice gains."""

import time

import numpy as np
from support import rssi_recordings as real
from support import searches

from benchmarks.harness import RECORDINGS, duration, table
from noctule.edge.rssi.search import Search
from noctule.edge.rssi.settings import RssiSettings
from noctule.edge.rssi.tracker import RssiTracker
from noctule.edge.scoring import CHI_SQUARED_95, is_inside

SEEDS = 100
SCORED = (1, 10, 30, 60, searches.READINGS)  # after so many readings


def real_rows():
    for name, readings, beacon_m in (
        ("Drone at 40 m (SunLab, AERPAW); its authors' estimate is 37 m off", *real.drone_flight(RECORDINGS)),
        ("Walker and a LoRaWAN gateway (Oliveira et al.)", *real.lora_search(RECORDINGS)),
        *((f"Indoor robot, {name} (Parasuraman et al.)", *rest) for name, *rest in real.robot_searches(RECORDINGS)),
    ):
        tracker, started_s = RssiTracker(RssiSettings()), time.process_time()
        errors_m, inside = real.search(tracker, readings, beacon_m).T
        each = duration((time.process_time() - started_s) / len(readings))
        covariance = tracker.tracks(tracker.latest_s).covariances[0, :2, :2]
        minor_m, major_m = np.sqrt(CHI_SQUARED_95[2] * np.linalg.eigvalsh(covariance))
        errors = f"{errors_m.mean():.1f}", f"{errors_m[-1]:.1f}"
        yield name, len(readings), *errors, f"{major_m:.0f} x {minor_m:.0f}", f"{inside.mean():.0%}", each


def fly(pattern, seed):
    """Whether each scored report's region holds the beacon, the final error, and the search and radio at the end."""
    flight, search, inside = searches.flight(pattern, seed), Search(None), []
    for count, (_, place_m, dbm) in enumerate(flight.readings(), 1):
        search.add(place_m, dbm)
        if count in SCORED:
            position_m, covariance = searches.state(search)
            error_m = position_m - flight.radio.beacon_m[:2]
            inside.append(is_inside(error_m, covariance))
    return inside, np.hypot(*error_m), search, flight.radio


def advice_row(flights):
    outcomes = []
    for _, before_m, search, radio in flights:
        if search.ambiguity:
            places, beacon_m = search.ambiguity.places, radio.beacon_m[:2]
            misses_m = np.array([np.hypot(*(place.position_m[:2] - beacon_m)) for place in places])
            searches.follow_advice(search, radio)
            after_m = np.hypot(*(searches.state(search)[0] - beacon_m))
            held = (misses_m < [place.radius_m for place in places]).any()
            outcomes.append((misses_m.min(), before_m, after_m, held, search.ambiguity is None))
    errors_m, shares = np.median(outcomes, axis=0)[:3], np.mean(outcomes, axis=0)[3:]
    return len(outcomes), *(f"{each:.0f}" for each in errors_m), *(f"{each:.0%}" for each in shares)


def report():
    patterns, advice = [], []
    for pattern in searches.PATTERNS:
        flights = [fly(pattern, seed) for seed in range(SEEDS)]
        inside, errors_m, ends, _ = zip(*flights, strict=True)
        two = np.mean([search.ambiguity is not None for search in ends])
        shares = (f"{share:.0%}" for share in np.mean(inside, axis=0))
        patterns.append((pattern, *shares, f"{np.median(errors_m):.0f}", f"{two:.0%}"))
        if pattern in ("line", "circle", "three laps"):
            advice.append((pattern, *advice_row(flights)))
    real_header = ["Recording", "Readings", "Mean error, m", "Final error, m", "Final 95% half-axes, m", "Inside"]
    advice_header = ["Pattern", "Flights", "The nearer place's error, m", "The track's, m", "After the leg, m"]
    return f"""# Searching for a beacon

One moving receiver, a still transmitter, and no settings. See [the manual](../search.md).

## Real searches

A report follows each reading, and each is scored. "Inside" is the share whose 95% region holds the transmitter.
The search's constants were chosen with these recordings in view, so they are no independent test.

{table([*real_header, "CPU time a reading"], real_rows())}

## Patterns

Simulated: {SEEDS} flights of each, 80 to 800 m wide and 10 to 60 m up, the beacon up to 0.8 widths from the middle.
Exponents are 2 to 3.2, noise is 2 to 6 dB, and shadows are up to 6 dB and persist for 10 to 100 m.
The numbered columns give the share of 95% regions that hold the beacon after so many readings.

{table(["Pattern", *map(str, SCORED), "Median final error, m", "Ends with two places"], patterns)}

## Following the advice

The flights that ended with two places go on for one leg: to the advised place, and half as far again.
Errors are medians.

{table([*advice_header, "In either place's circle", "One place is left"], advice)}"""
