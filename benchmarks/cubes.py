"""Raw cubes to points, beside OpenRadar."""

from functools import partial

import numpy as np
from mmwave import dsp

from benchmarks.harness import table
from noctule.edge.dsp.cubes import CubeProcessor
from noctule.edge.sim.beat import BeatRadar, Reflector
from noctule.firmware_bridge.frames import Sweep
from noctule.firmware_bridge.radar_profile import LIGHT_MPS
from noctule.firmware_bridge.raw.cube import Waveform

SEED = 8101
SHAPE = LOOPS, ANTENNAS, SAMPLES = 128, 4, 256
WAVEFORM = Waveform(Sweep(6.4e6, 32e12, 77e9), 50e-6, 50e-6)
RADAR = BeatRadar(WAVEFORM.sweep, SAMPLES, antennas=ANTENNAS, noise=100, leakage=300)
CELL_M = LIGHT_MPS * WAVEFORM.sweep.sample_rate_hz / (2 * WAVEFORM.sweep.slope_hz_per_s * SAMPLES)
MIDDLE_HZ = WAVEFORM.sweep.start_hz + LIGHT_MPS / (4 * CELL_M)
CELL_MPS = LIGHT_MPS / (2 * MIDDLE_HZ * LOOPS * WAVEFORM.loop_s)
ANGLE_BINS = 64
MARGINS = np.arange(1.5, 4.1, 0.125)  # OpenRadar's CFAR threshold, in log2 amplitude for each antenna
LEAKAGE_M = 0.5
SCENES, TARGETS = 30, 8


def scene(rng, count):
    draws = rng.uniform((1, -15, -1, 10), (25, 15, 1, 60), (count, 4))
    return [Reflector(*draw) for draw in draws]


def frame(targets, rng):
    return RADAR.cube(targets, WAVEFORM, LOOPS, rng)


def openradar_points(cube, margin):
    """The steps of OpenRadar's visualiser demo, with a plain FFT for the azimuth. Rows of range, sine and speed."""
    ranged = dsp.range_processing(cube, window_type_1d=dsp.Window.HANNING)
    levels, spectra = dsp.doppler_processing(ranged, 1, interleaved=False, window_type_2d=dsp.Window.HANNING)
    bound = margin * cube.shape[1]
    # Its demo loops over the lines; its convolution takes them all at once, which is faster.
    along_doppler, _ = dsp.ca_(levels, guard_len=4, noise_len=16, l_bound=bound)
    along_range, _ = dsp.ca_(levels.T, guard_len=4, noise_len=16, l_bound=bound)
    hits = np.argwhere((levels > along_doppler) & (levels > along_range.T))
    raw = np.zeros(len(hits), [("rangeIdx", "<i4"), ("dopplerIdx", "<i4"), ("peakVal", "<f8")])
    raw["rangeIdx"], raw["dopplerIdx"], raw["peakVal"] = *hits.T, levels[tuple(hits.T)]
    raw = dsp.prune_to_peaks(raw, levels, len(cube), reserve_neighbor=False)
    beams = np.abs(np.fft.fft(spectra[raw["rangeIdx"], :, raw["dopplerIdx"]], ANGLE_BINS)).argmax(axis=1)
    sines, speeds = 2 * np.fft.fftfreq(ANGLE_BINS)[beams], np.fft.fftfreq(len(cube), 1 / len(cube))[raw["dopplerIdx"]]
    return np.stack((raw["rangeIdx"] * CELL_M, sines, speeds * CELL_MPS), axis=1)


def noctule_points(processor, cube):
    points = processor.step(cube).points
    ranges_m = np.linalg.norm(points[:, :3], axis=1)
    return np.stack((ranges_m, points[:, 0] / ranges_m, points[:, 3]), axis=1)


def score(find, scenes):
    """The share of targets found, false points a frame, and RMS errors of range, sine and speed."""
    errors, false_points = [], 0
    for targets, cube in scenes:
        found = find(cube)
        found = found[found[:, 0] > LEAKAGE_M]
        gaps = found[:, None] - [(t.range_m, np.sin(t.azimuth_rad), t.speed_mps) for t in targets]
        near = (np.abs(gaps[..., 0]) < 1.5 * CELL_M) & (np.abs(gaps[..., 2]) < 1.5 * CELL_MPS)
        misses = np.where(near, np.abs(gaps[..., 0]), np.inf)
        errors += [gaps[column.argmin(), target] for target, column in enumerate(misses.T) if near[:, target].any()]
        false_points += int((~near.any(axis=1)).sum())
    share = len(errors) / sum(len(targets) for targets, _ in scenes)
    return share, false_points / len(scenes), *np.sqrt(np.mean(np.square(errors or [[np.nan] * 3]), axis=0))


def draw_scenes():
    rng = np.random.default_rng(SEED)
    return [(targets, frame(targets, rng)) for targets in (scene(rng, TARGETS) for _ in range(SCENES))]


def openradar_score(margin, scenes):
    return score(lambda cube: openradar_points(cube.samples, margin), scenes)


def best_margin(scenes):
    """OpenRadar's threshold with the fewest missed and false points."""
    scores = {margin: openradar_score(margin, scenes) for margin in MARGINS}
    return min(scores, key=lambda margin: TARGETS * (1 - scores[margin][0]) + scores[margin][1])


def report():
    scenes = draw_scenes()
    scores = {
        "OpenRadar": openradar_score(best_margin(scenes), scenes),
        "Noctule": score(partial(noctule_points, CubeProcessor()), scenes),
    }
    rows = [
        (name, f"{share:.1%}", f"{false:.2f}", f"{1e3 * range_m:.1f} mm", f"{sine:.3f}", f"{1e3 * speed:.0f} mm/s")
        for name, (share, false, range_m, sine, speed) in scores.items()
    ]
    return f"""# Raw cubes

Simulated: {SCENES} cubes of {LOOPS} chirps x {ANTENNAS} antennas x {SAMPLES} samples, with {TARGETS} point targets,
each 4 to 20 dB below the noise of a sample. Errors are RMS. OpenRadar reports whole bins. Its threshold is the one with
the fewest missed and false points on these very frames, and points nearer than {LEAKAGE_M} m (leakage) are not counted.
Noctule has its default settings. [Times](README.md#speed-against-peers) are on the front page.

{table(("", "Found", "False points a frame", "Range", "Sine of azimuth", "Speed"), rows)}
"""
