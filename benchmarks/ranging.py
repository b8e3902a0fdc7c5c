"""ISVMD and ranging, beside fast-vmdpy, the finely sampled FFT peak and the Cramér-Rao bound."""

import json
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.io import loadmat
from support.fixes import rms

from benchmarks import plots
from benchmarks.harness import RECORDINGS, duration, judged, race, table
from benchmarks.pages import on_front
from noctule.edge.dsp.isvmd import isvmd, isvmd_batch
from noctule.edge.dsp.ranging import Ranger, beat_ranges
from noctule.edge.dsp.settings import IsvmdSettings
from noctule.edge.dsp.signals import range_cell_m
from noctule.edge.scoring import CHI_SQUARED_95
from noctule.edge.sim.beat import BeatRadar, Reflector
from noctule.firmware_bridge.frames import BeatFrame, Sweep
from noctule.firmware_bridge.radar_profile import LIGHT_MPS

SEED = 7301
TRIALS = 2000
PEER_TRIALS = 200
PLOT_TRIALS, PLOT_SNRS_DB = 400, range(-10, 31, 4)
VMD_STARTS = {0: "at 0", 1: "evenly spread"}
TARGET_RIGHT = 0.95
TONES_HZ, RATE_HZ, TOLERANCE_HZ = np.array([50.0, 100.0, 150.0]), 1000.0, 2.0
SWEEP = Sweep(6.4e6, 32e12, 77e9)
M_PER_HZ = LIGHT_MPS / (2 * SWEEP.slope_hz_per_s)
PAPER = BeatRadar(SWEEP, 256, noise=10**-0.5)
URAD = Sweep(200e3, 240e9, 24.005e9)
FFT_PADDING = 32
NEAREST_M, FARTHEST_M = 0.7, 15  # the baselines look only here, and so are spared the leakage
PAPER_MM, TARGET_MM = "3 to 30", 1.1
ECHOES, BURST, LEAKAGE = {"echoes": 3}, {"interference": 20}, {"leakage": 31.6, "leakage_range_m": 0.15}
# With the target, as a share of the FFT's error.
HARD_SCENES = {
    "Three echoes 0.12 to 1.5 m behind it, at 0.1 to 0.5 of it": (ECHOES, 0.5),
    "Another radar's chirp, 26 dB stronger, over 24 samples": (BURST, 0.1),
    "Leakage at 0.15 m, 30 dB stronger": (LEAKAGE, None),
    "All of these at once": (ECHOES | BURST | LEAKAGE, None),
}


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


def decomposition_row(samples, rng):
    signals = [three_tones(samples, rng) for _ in range(TRIALS)]
    theirs = [share_right(partial(peer_vmd, start=start), signals[:PEER_TRIALS]) for start in VMD_STARTS]
    ours = share_right(lambda signal: isvmd(signal, RATE_HZ).frequencies_hz, signals)
    return samples, *(f"{share:.1%}" for share in (*theirs, ours)), judged(f"{TARGET_RIGHT:.0%}", ours >= TARGET_RIGHT)


def bound_mm(radar):
    """Cramér-Rao, for one tone of unit amplitude."""
    radians_a_sample = np.sqrt(6 * radar.noise**2 / (radar.samples * (radar.samples**2 - 1)))
    return 1e3 * radians_a_sample / (2 * np.pi) * SWEEP.sample_rate_hz * M_PER_HZ


def fft_peaks_m(signal):
    """With a plain and a Hann taper, each through a parabola."""
    step_m = range_cell_m(SWEEP.sample_rate_hz, SWEEP.slope_hz_per_s, len(signal) * FFT_PADDING)
    first, last = int(NEAREST_M / step_m), int(FARTHEST_M / step_m)
    spectra = np.abs(np.fft.fft([signal, signal * np.hanning(len(signal))], len(signal) * FFT_PADDING))
    peaks = first + spectra[:, first:last].argmax(axis=1)
    before, top, after = (spectra[[0, 1], peaks + offset] for offset in (-1, 0, 1))
    return (peaks + np.clip((after - before) / (2 * (2 * top - before - after)), -1, 1)) * step_m


def mode_centre_m(signal):
    """The paper's estimate, from the strongest mode."""
    found = isvmd(signal, SWEEP.sample_rate_hz)
    ranges_m, powers = found.frequencies_hz * M_PER_HZ, np.sum(np.abs(found.modes) ** 2, axis=1)
    return max(zip(powers * (ranges_m > NEAREST_M), ranges_m, strict=True), default=(0, 0))[1]


def trials(radar, count, rng):
    """A row each: the errors in m of the two FFT peaks, the mode's centre and Noctule, then Noctule's variance."""
    ranger, rows = Ranger(), []
    for truth_m in rng.uniform(1, 6, count):
        frame = radar.frame([Reflector(truth_m)], rng)
        found = ranger.step(frame)
        range_m, variance = (found.values[0, 0], found.variances[0, 0]) if len(found.values) else (0, 0)
        rows.append([*(np.array([*fft_peaks_m(frame.up[0]), mode_centre_m(frame.up[0]), range_m]) - truth_m), variance])
    return np.array(rows)


def rmse_mm(rows):
    """Of the better FFT, the mode's centre and Noctule."""
    plain, hann, centre, ours = (1e3 * rms(column) for column in rows.T[:4])
    return min(plain, hann), centre, ours


def cells(rows):
    covered = np.mean(rows[:, 3] ** 2 < CHI_SQUARED_95[1] * rows[:, 4])
    fft, centre, ours = (f"{each:.{2 * (each < 10)}f}" for each in rmse_mm(rows))
    return fft, centre, f"**{ours}**", f"{covered:.0%}"


def accuracy_rows(rng):
    rows = trials(PAPER, TRIALS, rng)
    yield (
        "One target",
        PAPER_MM,
        f"{bound_mm(PAPER):.2f}",
        *cells(rows),
        judged(TARGET_MM, rmse_mm(rows)[2] <= TARGET_MM),
    )
    for name, (impairments, share) in HARD_SCENES.items():
        rows = trials(replace(PAPER, **impairments), TRIALS, rng)
        fft, _, ours = rmse_mm(rows)
        yield name, "", "", *cells(rows), judged(f"{share} of the FFT's", ours <= share * fft) if share else ""
        if (outshone := rows[:, 3] > PAPER.echo_delays_m[0] / 2).any():
            yield (
                f"The same, less trials where Noctule took an echo ({outshone.sum()})",
                "",
                "",
                *cells(rows[~outshone]),
                "",
            )


def plot(rng):
    both = plots.panels(2, sharey=True)
    for axes, (title, impairments) in zip(
        both, {"One target": {}, "With another radar's chirp": BURST}.items(), strict=True
    ):
        radars = [replace(PAPER, noise=10 ** (-snr_db / 20), **impairments) for snr_db in PLOT_SNRS_DB]
        fft, centre, ours = np.transpose([rmse_mm(trials(radar, PLOT_TRIALS, rng)) for radar in radars])
        axes.plot(PLOT_SNRS_DB, [*map(bound_mm, radars)], label="Bound for one target", **plots.BOUND)
        axes.plot(PLOT_SNRS_DB, fft, label="FFT peak", marker="o", **plots.CLASSICAL)
        axes.plot(PLOT_SNRS_DB, centre, label="Mode centre", **plots.LEARNED)
        axes.plot(PLOT_SNRS_DB, ours, label="Noctule", **plots.NOCTULE)
        axes.set(title=title, xlabel="SNR of a sample, dB")
    plots.logarithmic(both[0].yaxis)
    both[0].set(ylabel="Range RMSE, mm")
    return plots.image(both[0], "ranging", "Range error against SNR, for each method and the bound")


def section(rng):
    header = ["RMSE, mm", "Paper", "Bound", "FFT peak", "Mode centre", "Noctule", "In its 95% interval", "Target"]
    return f"""
### Range

**Simulated:** the paper's chirp (32 MHz/µs, 40 µs), {PAPER.samples} complex samples at 10 dB, and a target at 1 to 6 m;
{TRIALS:,} trials a row. The paper takes the centre of an ISVMD mode. Noctule removes bursts, lets ISVMD find the
components, and refines them together. The bound is Cramér-Rao's. The FFT is padded {FFT_PADDING} times and
interpolated, with the better of a plain and a Hann taper. It and the mode centre are told to look only beyond
{NEAREST_M} m.

{table(header, accuracy_rows(rng))}

{plot(rng)}

Each method gives its strongest range. Only the FFT assumes that there is a target: where the others find none, as at
a low SNR, their range counts as 0 m. Echoes that coincide can outweigh the target."""


def known_range_rows():
    folder = RECORDINGS / "radar/sband-fmcw-known-range"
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
        ("three echoes, leakage and a burst", replace(PAPER, **ECHOES, **BURST, **LEAKAGE)),
        ("a triangular sweep with four antennas", replace(PAPER, triangular=True, antennas=4)),
    ):
        calls[f"`Ranger.step`, {name}"] = [radar.frame([Reflector(3)], rng) for _ in range(20)]
    rows = np.loadtxt(RECORDINGS / "radar/urad-24ghz-triangular/IQ_0_1024_sweeps.txt")[::52]
    sweeps = (rows[:, :400] + 1j * rows[:, 400:800]).reshape(-1, 2, 1, 200)
    calls["`Ranger.step`, a real uRAD sweep of a street"] = [BeatFrame(0, URAD, *each) for each in sweeps]
    times = race({name: lambda frames=frames: [*map(ranger.step, frames)] for name, frames in calls.items()})
    series, settings = rng.normal(size=(15, 32)).cumsum(axis=1), IsvmdSettings(max_modes=3)
    [batch_s] = race({"batch": lambda: isvmd_batch(series, 1.0, settings)}).values()
    rows = [(name, duration(seconds / len(calls[name]))) for name, seconds in times.items()]
    return [*rows, ("`isvmd_batch`, 15 series of 32 samples", duration(batch_s))]


def report():
    rng, ranger = np.random.default_rng(SEED), Ranger()
    modes = [decomposition_row(samples, rng) for samples in (256, 1000)]
    peers = [f"fast-vmdpy, centres start {where}" for where in VMD_STARTS.values()]
    front = on_front("ranging", section(rng))
    alarms = sum(len(ranger.step(PAPER.frame([], rng)).values) > 0 for _ in range(10 * TRIALS))
    return f"""{front}
# ISVMD and ranging

Settings are the defaults. The front page has [the range error](README.md#range). In that simulation, noise alone gave
a target in {alarms} of {10 * TRIALS:,} sweeps.

## Three tones

Simulated: 50, 100 and 150 Hz at 1 kHz and 10 dB, with random phases. The share of trials with exactly three modes,
each within {TOLERANCE_HZ:g} Hz. ISVMD ({TRIALS:,} trials) finds the number of modes; fast-vmdpy ({PEER_TRIALS} trials)
is told it.

{table(["Samples", *peers, "ISVMD", "Target"], modes)}

## Real sweeps

An S-band radar built at UPM (Daniel Montesano, Grupo de Microondas y Radar), with leakage up to 28 dB above the
target. Each file is given whole, flyback included, with no minimum range. Cables carry the authors' factor of 1.42.
These files were in view while the method was developed.

{table(("File", "Stated", "Hann FFT peak beyond 8 m", "First of `beat_ranges`"), known_range_rows())}

## Time

{table(("Call from Python", "CPU time"), timing_rows(rng))}
"""
