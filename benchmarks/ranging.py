"""ISVMD and ranging, beside fast-vmdpy, the finely sampled FFT peak and the Cramér-Rao bound."""

import json
from dataclasses import replace

import numpy as np
from scipy.io import loadmat

from benchmarks.harness import RECORDINGS, duration, race, table
from noctule.edge.dsp.isvmd import isvmd, isvmd_batch
from noctule.edge.dsp.ranging import Ranger, beat_ranges
from noctule.edge.dsp.settings import IsvmdSettings
from noctule.edge.dsp.signals import range_cell_m
from noctule.edge.sim.beat import BeatRadar, Reflector
from noctule.firmware_bridge.frames import BeatFrame, Sweep
from noctule.firmware_bridge.radar_profile import LIGHT_MPS

SEED = 7301
TRIALS = 2000
PEER_TRIALS = 200
TIMED_TRIALS = 50  # the peer's iterations vary much with the signal
TONES_HZ, RATE_HZ, TOLERANCE_HZ = np.array([50.0, 100.0, 150.0]), 1000.0, 2.0
SWEEP = Sweep(6.4e6, 32e12, 77e9)
PAPER = BeatRadar(SWEEP, 256, noise=10**-0.5)
URAD = Sweep(200e3, 240e9, 24.005e9)
FFT_PADDING = 128
SCENES = (
    ("One target", "1.1 mm", PAPER),
    ("Three echoes 0.12 to 1.5 m behind it, at 0.1 to 0.5 of it", "0.5 of the FFT's", replace(PAPER, echoes=3)),
    ("Another radar's chirp, 26 dB stronger, over 24 samples", "0.1 of the FFT's", replace(PAPER, interference=20)),
    ("Leakage at 0.15 m, 30 dB stronger", "", replace(PAPER, leakage=31.6, leakage_range_m=0.15)),
    ("All of these at once", "", replace(PAPER, echoes=3, interference=20, leakage=31.6, leakage_range_m=0.15)),
)


def three_tones(samples, rng):
    phases = TONES_HZ[:, None] * np.arange(samples) / RATE_HZ + rng.random((3, 1))
    return np.cos(2 * np.pi * phases).sum(axis=0) + rng.normal(0, np.sqrt(0.15), samples)


def peer_vmd(signal, start):
    """Told that there are three modes (`start` is its `init`), with the paper's α and tolerance."""
    from fast_vmdpy import VMD

    return VMD(signal, 2000, 0, 3, 0, start, 1e-6, use_numba=True)[2][-1] * RATE_HZ


def share_right(decompose, signals):
    found = (np.sort(decompose(signal)) for signal in signals)
    return np.mean([len(each) == 3 and np.abs(each - TONES_HZ).max() < TOLERANCE_HZ for each in found])


def decomposition_rows(samples, target, rng):
    signals = [three_tones(samples, rng) for _ in range(TRIALS)]
    methods = {
        "fast-vmdpy, centres start evenly spread": lambda signal: peer_vmd(signal, 1),
        "fast-vmdpy, centres start at 0": lambda signal: peer_vmd(signal, 0),
        "ISVMD": lambda signal: isvmd(signal, RATE_HZ).frequencies_hz,
    }
    times = race({name: lambda call=call: [*map(call, signals[:TIMED_TRIALS])] for name, call in methods.items()})
    for name, call in methods.items():
        is_ours = name == "ISVMD"
        right = share_right(call, signals if is_ours else signals[:PEER_TRIALS])
        ratio = "" if is_ours else f"{times[name] / times['ISVMD']:.0f}x"
        yield samples, name, f"{right:.1%}", duration(times[name] / TIMED_TRIALS), ratio, f"95%, {target}x" * is_ours


def fft_peak_m(signal):
    """The better of a plain and a Hann taper is chosen later. Both look only beyond the leakage."""
    step_m = range_cell_m(SWEEP.sample_rate_hz, SWEEP.slope_hz_per_s, len(signal) * FFT_PADDING)
    first, last = int(0.7 / step_m), int(15 / step_m)
    spectra = np.abs(np.fft.fft([signal, signal * np.hanning(len(signal))], len(signal) * FFT_PADDING))
    return (first + spectra[:, first:last].argmax(axis=1)) * step_m


def accuracy_rows(name, target, radar, rng):
    truths, ranger = rng.uniform(1, 6, TRIALS), Ranger()
    frames = [radar.frame([Reflector(truth)], rng) for truth in truths]
    found = [ranger.step(frame) for frame in frames]
    ranges, variances = np.transpose([(e.values[0, 0], e.variances[0, 0]) if len(e.values) else (0, 1) for e in found])
    errors, fft_errors = ranges - truths, [fft_peak_m(frame.up[0]) for frame in frames] - truths[:, None]

    def row(label, kept):
        ours, fft = np.sqrt(np.mean(errors[kept] ** 2)), np.sqrt(np.mean(fft_errors[kept] ** 2, axis=0)).min()
        covered = np.mean(errors[kept] ** 2 < 1.96**2 * variances[kept])
        return label, target, f"{1e3 * fft:.2f} mm", f"{1e3 * ours:.2f} mm", f"{ours / fft:.2f}", f"{covered:.1%}"

    yield row(name, slice(None))
    if (outshone := errors > radar.echo_delays_m[0] / 2).any():
        yield row(f"The same, without the {outshone.sum()} of {TRIALS} trials where an echo came first", ~outshone)


def known_range_rows(folder):
    for name, facts in json.loads((folder / "expected.json").read_text())["captures"].items():
        slope = (facts["f_stop_hz"] - facts["f_start_hz"]) / facts["ramp_s"]
        found = beat_ranges(loadmat(folder / name)["data_read"].ravel(), facts["sample_rate_hz"], slope)
        distances = found[0] * facts["range_to_stated_distance_factor"], facts["hann_fft_peak_distance_m"]
        yield name, f"{facts['stated_distance_m']} m", f"{distances[1]:.2f} m", f"{distances[0]:.2f} m"


def timing_rows(rng):
    ranger, calls = Ranger(), {}
    for name, radar in (
        ("one target, 256 samples", PAPER),
        ("one target, 2,560 samples", replace(PAPER, samples=2560)),
        ("three echoes, leakage and a burst", SCENES[-1][2]),
        ("a triangular sweep with four antennas", replace(PAPER, triangular=True, antennas=4)),
    ):
        calls[f"`Ranger.step`, {name}"] = [radar.frame([Reflector(3)], rng) for _ in range(20)]
    if (path := RECORDINGS / "radar/urad-24ghz-triangular/IQ_0_1024_sweeps.txt").exists():
        rows = np.loadtxt(path)[::52]
        sweeps = (rows[:, :400] + 1j * rows[:, 400:800]).reshape(-1, 2, 1, 200)
        calls["`Ranger.step`, a real uRAD sweep of a street"] = [BeatFrame(0, URAD, *each) for each in sweeps]
    times = race({name: lambda frames=frames: [*map(ranger.step, frames)] for name, frames in calls.items()})
    series, settings = rng.normal(size=(15, 32)).cumsum(axis=1), IsvmdSettings(max_modes=3)
    [batch_s] = race({"batch": lambda: isvmd_batch(series, 1.0, settings)}).values()
    rows = [(name, duration(seconds / len(calls[name]))) for name, seconds in times.items()]
    return [*rows, ("`isvmd_batch`, 15 series of 32 samples", duration(batch_s))]


def report():
    rng = np.random.default_rng(SEED)
    modes = table(
        ("Samples", "Method", "Right", "Time", "ISVMD is faster by", "Target"),
        [*decomposition_rows(256, 5, rng), *decomposition_rows(1000, 25, rng)],
    )
    accuracy = table(
        ("Scene", "Target", "FFT peak", "Noctule", "Ratio", "Within its own 95% interval"),
        [row for scene in SCENES for row in accuracy_rows(*scene, rng)],
    )
    samples, ranger = PAPER.samples, Ranger()
    bound_m = np.sqrt(6 * PAPER.noise**2 / (samples * (samples**2 - 1))) / (2 * np.pi)
    bound_m *= SWEEP.sample_rate_hz * LIGHT_MPS / (2 * SWEEP.slope_hz_per_s)
    alarms = sum(len(ranger.step(PAPER.frame([], rng)).values) > 0 for _ in range(10 * TRIALS))
    folder = RECORDINGS / "radar/sband-fmcw-known-range"
    header = "File", "Stated", "Hann FFT peak beyond 8 m", "First of `beat_ranges`"
    real = table(header, known_range_rows(folder)) if folder.exists() else "The recordings were not at hand."
    return f"""# ISVMD and ranging

Settings are the defaults. Times are CPU time on one core, called from Python.

## Three tones

Simulated: 50, 100 and 150 Hz at 1 kHz and 10 dB, with random phases. A trial is right if it gives exactly three modes,
each within {TOLERANCE_HZ:g} Hz. ISVMD ({TRIALS} trials) finds the number of modes; fast-vmdpy with Numba
({PEER_TRIALS} trials) is told it. Both times include building the modes.

{modes}

## Range error

Simulated: the paper's chirp (32 MHz/µs, 40 µs), 256 complex samples, 10 dB, 1 to 6 m, {TRIALS} trials, RMSE of the
strongest range. The Cramér-Rao bound for one target is {1e3 * bound_m:.2f} mm; the paper reports 3 to 30 mm.
The FFT is padded {FFT_PADDING} times, looks only beyond 0.7 m, and gets the better of a plain and a Hann taper.

{accuracy}

Echoes that happen to coincide can add up to more than the target. They are then the strongest range, for both methods.
Noise alone gave a target in {alarms} of {10 * TRIALS} sweeps.

## Real sweeps

An S-band radar built at UPM (Daniel Montesano, Grupo de Microondas y Radar), with leakage up to 28 dB above the
target. Each file is given whole, flyback included, with no minimum range. Cables carry the authors' factor of 1.42.
These files were in view while the method was developed.

{real}

## Time

{table(("Call", "Time"), timing_rows(rng))}
"""
