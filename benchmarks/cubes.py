"""Raw cubes to points, beside OpenRadar and mmwcore. mmwcore needs Python 3.12."""

import platform
from importlib import import_module

import numpy as np

from benchmarks.harness import RECORDINGS, duration, race, table
from noctule.edge.dsp.cubes import CubeProcessor, RangeDoppler
from noctule.edge.dsp.settings import CubeSettings
from noctule.edge.sim.beat import BeatRadar, Reflector
from noctule.firmware_bridge.frames import Sweep
from noctule.firmware_bridge.raw.capture import open_raw
from noctule.firmware_bridge.raw.cube import CubeFrame, Waveform
from noctule.firmware_bridge.raw.dca1000 import decode_words
from noctule.firmware_bridge.settings import SensorSettings

SEED = 8101
SHAPE = LOOPS, ANTENNAS, SAMPLES = 128, 4, 256
WAVEFORM = Waveform(Sweep(6.4e6, 32e12, 77e9), 50e-6, 50e-6)
RADAR = BeatRadar(WAVEFORM.sweep, SAMPLES, antennas=ANTENNAS, noise=100, leakage=300)
CELL_M, CELL_MPS = 0.117106, 0.301690
ANGLE_BINS = 64
MARGINS = np.arange(0.75, 2.6, 0.25)  # OpenRadar's CFAR threshold, in log2 amplitude for each antenna
SCENES = 30
ABSENT = "not installed"


def peer(name):
    try:
        return import_module(name)
    except ImportError:
        return None


def scene(rng, count):
    draws = rng.uniform((1, -15, -1, 10), (25, 15, 1, 60), (count, 4))
    return [Reflector(*draw) for draw in draws]


def words_of(cube):
    return np.hstack((cube.real.reshape(-1, 2), cube.imag.reshape(-1, 2))).round().astype("<i2").ravel()


def openradar_points(dsp, cube, margin):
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
    points = processor.step(CubeFrame(0, WAVEFORM, cube)).points
    ranges_m = np.linalg.norm(points[:, :3], axis=1)
    return np.stack((ranges_m, points[:, 0] / ranges_m, points[:, 3]), axis=1)


def score(find, scenes):
    """The share of targets found, false points a frame, and RMS errors of range, sine and speed."""
    errors, false_points = [], 0
    for targets, cube in scenes:
        found = find(cube)
        found = found[found[:, 0] > 0.5]
        gaps = found[:, None] - [(t.range_m, np.sin(t.azimuth_rad), t.speed_mps) for t in targets]
        near = (np.abs(gaps[..., 0]) < 1.5 * CELL_M) & (np.abs(gaps[..., 2]) < 1.5 * CELL_MPS)
        misses = np.where(near, np.abs(gaps[..., 0]), np.inf)
        errors += [gaps[column.argmin(), target] for target, column in enumerate(misses.T) if near[:, target].any()]
        false_points += int((~near.any(axis=1)).sum())
    share = len(errors) / sum(len(targets) for targets, _ in scenes)
    return share, false_points / len(scenes), *np.sqrt(np.mean(np.square(errors or [[np.nan] * 3]), axis=0))


def accuracy(dsp, rng):
    """The table, and OpenRadar's best threshold on these scenes."""
    scenes = [(each, RADAR.cube(each, WAVEFORM, LOOPS, rng).samples) for each in (scene(rng, 8) for _ in range(SCENES))]
    processor, margin = CubeProcessor(), None
    scores = {"Noctule": score(lambda cube: noctule_points(processor, cube), scenes)}
    if dsp:
        tried = {m: score(lambda cube, m=m: openradar_points(dsp, cube, m), scenes) for m in MARGINS}
        margin = min(tried, key=lambda m: 8 * (1 - tried[m][0]) + tried[m][1])
        scores["OpenRadar, best threshold"] = tried[margin]
    rows = [
        (name, f"{share:.1%}", f"{false:.2f}", f"{1e3 * range_m:.1f} mm", f"{sine:.3f}", f"{1e3 * speed:.0f} mm/s")
        for name, (share, false, range_m, sine, speed) in scores.items()
    ]
    return table(("", "Found", "False points a frame", "Range", "Sine of azimuth", "Speed"), rows), margin


def timing_row(what, target, name, theirs, ours):
    times = race({"ours": ours} | ({"theirs": theirs} if theirs else {}))
    if not theirs:
        return what, target, f"{name}: {ABSENT}", duration(times["ours"]), ""
    ratio = times["theirs"] / times["ours"]
    return what, target, f"{name}: {duration(times['theirs'])}", duration(times["ours"]), f"{ratio:.1f}x"


def range_doppler_row(words):
    maps, theirs = RangeDoppler(SHAPE, True), None
    if core := peer("mmwcore.core"):
        recipe = core.RangeDopplerPipeline(
            core.ADCDecodeSpec(core.ADCFrameSpec(*SHAPE)),
            core.RangeFFTSpec(window=core.FFTWindow.HANN),
            core.DopplerFFTSpec(window=core.FFTWindow.HANN),
        )
        transform = peer("mmwcore.dsp").range_doppler

        def theirs():
            transform(words, recipe)

    def ours():
        maps.transform(decode_words(words.data, SHAPE, ANTENNAS, "iq", 2))

    return timing_row("ADC words to range-Doppler", "2x", "mmwcore", theirs, ours)


def points_row(what, target, frame, dsp, margin):
    processor, wide = CubeProcessor(), frame.samples.astype(np.complex128)
    theirs = dsp and (lambda: openradar_points(dsp, wide, margin))
    return timing_row(what, target, "OpenRadar", theirs, lambda: processor.step(frame))


def report():
    rng, dsp = np.random.default_rng(SEED), peer("mmwave.dsp")
    accuracy_table, margin = accuracy(dsp, rng)
    plain = RADAR.cube(scene(rng, 8), WAVEFORM, LOOPS, rng)
    crowded = RADAR.cube([*scene(rng, 6), Reflector(9, 3, 0, 60), Reflector(9.13, 3, 0.5, 40)], WAVEFORM, LOOPS, rng)
    rows = [
        range_doppler_row(words_of(plain.samples)),
        points_row("Cube to points, 8 targets", "5x", plain, dsp, margin),
        points_row("The same, with two in one peak for ISVMD to part", "5x", crowded, dsp, margin),
    ]
    if (real := RECORDINGS / "radar/ti-adc-openradar/doppler_example_1.npy").exists():
        chirp = CubeSettings(
            start_hz=77.4201e9, slope_hz_per_s=60e12, sample_rate_hz=2.5e6, chirp_s=92e-6, transmitters=2
        )
        [(_, frame)] = open_raw(real, chirp, SensorSettings())
        rows.append(points_row("A real cube from OpenRadar's authors, 128 x 8 x 128", "", frame, dsp, margin))
    return f"""# Raw cubes

Cubes are simulated, 128 chirps x 4 antennas x 256 samples, unless a row says otherwise. Settings are the defaults.

## Speed

CPU time on one core, Python {platform.python_version()}, NumPy {np.__version__}. Both sides apply Hann tapers.

{table(("What", "Target", "Peer", "Noctule", "Ratio"), rows)}

## Accuracy

{SCENES} frames of 8 point targets, each 4 to 20 dB below the noise of a sample. Errors are RMS. OpenRadar reports
whole bins, and its threshold was chosen on these very frames; its points nearer than 0.5 m (leakage) are not counted.

{accuracy_table}
"""
