"""The default settings on simulated motion and noise of many kinds."""

import math

import numpy as np
from support.fixes import rms

from benchmarks.harness import table
from noctule.edge.gnss.settings import GnssSettings
from noctule.edge.gnss.tracker import FixTracker
from noctule.edge.scoring import CHI_SQUARED_95
from noctule.edge.sim.gnss import coloured_noise, track_of

KINDS = ("still", "walker", "car", "piloted drone", "roaming drone", "banking drone", "legs")
NOISES = {"white": 0, "1/f": 1, "random walk": 2}
TRACKS, FIXES, SEED = 20, 300, 2027


def follow(times_s, fixes_m, **settings):
    """The horizontal positions and their variances, after each fix."""
    tracker, estimates = FixTracker(GnssSettings(**settings)), []
    for t, fix_m in zip(times_s.tolist(), fixes_m.tolist(), strict=True):
        tracker.add(t, (*fix_m, math.nan))
        estimates.append(tracker.horizontal_at(t))
    positions_m = np.array([(each.position.real, each.position.imag) for each in estimates])
    return positions_m, np.array([each.position_variance for each in estimates])


def trial(kind, exponent, rate_hz, **settings):
    """For each track, the error as a share of the raw fixes', and the coverage of the 95% region."""
    rng, times_s, results = np.random.default_rng(SEED), np.arange(FIXES) / rate_hz, []
    for _ in range(TRACKS):
        truth_m = track_of(kind, rng, FIXES, 1 / rate_hz)
        noise_m = rng.uniform(1, 2.5) * coloured_noise(rng, FIXES, 2, exponent)
        positions_m, variances = follow(times_s, truth_m + noise_m, **settings)
        inside = np.sum((positions_m - truth_m) ** 2, axis=1) < CHI_SQUARED_95[2] * variances
        results.append((rms(positions_m - truth_m) / rms(noise_m), inside.mean()))
    return np.array(results).T


def report():
    rows = []
    for kind in KINDS:
        for noise, exponent in NOISES.items():
            plain, default, fast = (
                trial(kind, exponent, 1, network=False),
                trial(kind, exponent, 1),
                trial(kind, exponent, 10),
            )
            shares = [f"{ratios.mean():.2f} ({ratios.max():.2f})" for ratios, _ in (plain, default, fast)]
            rows.append((kind, noise, *shares, f"{default[1].mean():.0%}, {fast[1].mean():.0%}"))
    header = ["Motion", "Noise", "1 Hz, filter", "1 Hz, with the LSTM", "10 Hz, filter", "95% region covers (1, 10 Hz)"]
    return f"""## Other motion and noise (simulated)

RMSE as a share of the raw fixes': the mean of {TRACKS} tracks of {FIXES} fixes, and in brackets the worst track.
The noise is 1 to 2.5 m, and nothing tells the filter its size or colour. The network serves 1 Hz only.

{table(header, rows)}"""
