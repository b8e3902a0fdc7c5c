"""Raw cubes to points: range-Doppler map, CFAR, range refinement by ISVMD, and direction."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import msgspec
import numpy as np
import scipy.fft
from numpy.typing import NDArray

from noctule.edge.dsp import _cfar
from noctule.edge.dsp._echoes import USABLE_SPAN
from noctule.edge.dsp.antennas import AntennaArray
from noctule.edge.dsp.settings import CubeSettings, RangingSettings
from noctule.edge.dsp.signals import as_numbers, as_signal, hann, range_cell_m
from noctule.edge.dsp.thresholds import median_to_mean, power_threshold
from noctule.edge.dsp.tones import MIN_SAMPLES, MODE_WIDTH_CELLS, find_tones
from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.frames import Floats, PointFrame
from noctule.firmware_bridge.radar_profile import LIGHT_MPS
from noctule.firmware_bridge.raw.cube import Cube, CubeFrame, Waveform

CACHE_LINE_SAMPLES = 8
MIN_TAPERED_LOOPS = 4
SHAPE_DEVIATIONS = 5.0  # a peak whose shape is further than this from a lone tone's may hide a second target
SHAPE_TOLERANCE = 0.02
HIDDEN_TONES = 3  # sought in a row beyond its peaks
MAX_ROW_PEAKS = 6  # a row with more is clutter, which no fit of tones would sharpen
ROW, DOPPLER, CELL, POWER, NOISE = range(5)  # the rows of a table with a column for each peak
_CUBE, _RANGING = CubeSettings(), RangingSettings()


class RangeDoppler:
    """The tapered FFTs of cubes of one shape."""

    def __init__(self, shape: tuple[int, ...], is_complex: bool) -> None:
        loops, antennas, samples = shape
        self.doppler_taper = hann(loops) if loops >= MIN_TAPERED_LOOPS else np.ones(loops)
        taper = np.outer(self.doppler_taper / loops, hann(samples) / samples).astype(np.float32)
        self._taper = np.repeat(taper, 1 + is_complex, axis=1)[:, None]
        # Rows a power of two apart would all compete for the same cache lines in the Doppler FFT.
        padded = np.empty((loops, antennas * samples + CACHE_LINE_SAMPLES), np.complex64 if is_complex else np.float32)
        self._tapered = padded[:, :-CACHE_LINE_SAMPLES].reshape(shape)

    def transform(self, cube: Cube) -> NDArray[np.complex64]:
        """(Doppler, antennas, range), with zero speed in row 0. The next call overwrites it."""
        np.multiply(cube.view(np.float32), self._taper, out=self._tapered.view(np.float32))
        transform = scipy.fft.fftn if cube.dtype.kind == "c" else scipy.fft.rfftn
        spectra: NDArray[np.complex64] = transform(self._tapered, axes=(0, 2), overwrite_x=True)
        return spectra


@dataclass(slots=True)
class Detections:
    """Strongest first."""

    ranges_m: Floats  # as read, without the calibration
    speeds_mps: Floats
    snrs: Floats  # power over noise at one antenna, after both FFTs
    amplitudes: NDArray[np.complex128]  # (N, antennas), as if all transmitters had fired at once


class CubeProcessor:
    """Stands in for a radar's firmware. Like the firmware's, its points still need `correct_points`."""

    def __init__(self, settings: CubeSettings = _CUBE, ranging: RangingSettings = _RANGING) -> None:
        self._settings, self._ranging = settings, ranging
        self._prepared_for: object = None

    def run(self, frames: Iterable[tuple[float, CubeFrame]]) -> Iterator[tuple[float, PointFrame]]:
        return ((t, self.step(frame)) for t, frame in frames)

    def step(self, frame: CubeFrame) -> PointFrame:
        found = self.detect(frame)
        cosines = self.array.directions(found.amplitudes)
        points = np.empty((len(cosines), 5))
        points[:, 0:3:2] = cosines
        points[:, 1] = np.sqrt(np.maximum(1 - (cosines**2).sum(axis=1), 0))
        points[:, :3] *= found.ranges_m[:, None]
        points[:, 3], points[:, 4] = found.speeds_mps, 10 * np.log10(found.snrs)
        return PointFrame(frame.number, points)

    def detect(self, frame: CubeFrame) -> Detections:
        samples = as_numbers(frame.samples, "a cube")
        is_complex = samples.dtype.kind == "c"
        cube = np.ascontiguousarray(samples, np.complex64 if is_complex else np.float32)
        if self._prepared_for != (key := (cube.shape, is_complex, frame.waveform)):
            self._prepare(cube, frame.waveform)
            self._prepared_for = key
        if self._settings.remove_static:
            weights = self._maps.doppler_taper / self._maps.doppler_taper.sum()
            cube = cube - np.tensordot(weights.astype(cube.dtype), cube, 1)
        peaks, amplitudes, crowded_rows = self._find_peaks(self._maps.transform(cube))
        for row in crowded_rows[: self._settings.refined_rows]:
            peaks, amplitudes = self._refine(cube, row, peaks, amplitudes)
        order = np.argsort(-peaks[POWER])[: self._settings.max_points]
        return _measure(peaks[:, order], amplitudes[order], cube.shape, frame.waveform)

    def _prepare(self, cube: Cube, waveform: Waveform) -> None:
        if cube.ndim != 3 or not cube.size or cube.shape[2] < MIN_SAMPLES or cube.shape[1] % waveform.transmitters:
            raise NoctuleError(
                f"expected a cube of (loops, {waveform.transmitters} x receivers, at least {MIN_SAMPLES} samples), "
                f"not {cube.shape}"
            )
        loops, antennas, samples = cube.shape
        is_complex = cube.dtype.kind == "c"
        self.array = AntennaArray(self._ranging, antennas, waveform.antennas)
        self._maps = RangeDoppler(cube.shape, is_complex)
        self._power = np.empty((loops, samples if is_complex else samples // 2 + 1), np.float32)
        self._end_cell = math.ceil(USABLE_SPAN * samples)
        self._threshold = median_to_mean(antennas) * power_threshold(
            self._settings.false_alarm / self._power.size, antennas, antennas * _cfar.REFERENCE_CELLS
        )

    def _find_peaks(self, spectra: NDArray[np.complex64]) -> tuple[Floats, NDArray[np.complex128], list[float]]:
        """The peaks, their amplitudes, and the Doppler rows whose peaks may hide others, strongest first."""
        antennas = spectra.shape[1]
        _cfar.sum_power(spectra.view(np.float32), self._power)
        if not self._power[0].max() < math.inf:  # the FFTs spread any such sample everywhere
            raise NoctuleError("the cube holds NaN, infinite or huge samples")
        found = _cfar.find_peaks(self._power, math.ceil(self._ranging.leakage_cells), self._end_cell, self._threshold)
        found = found[np.argsort(-found[:, 2])[: self._settings.max_points]]
        located = _cfar.locate_peaks(self._power, found, self._threshold)
        is_target = np.isfinite(located[:, 0])
        (rows, bins, powers, medians), (dopplers, cells, widths) = found[is_target].T, located[is_target].T
        noises = medians * median_to_mean(antennas)
        is_crowded = np.abs(widths) > SHAPE_TOLERANCE + SHAPE_DEVIATIONS * np.sqrt(noises / (powers * antennas))
        return (
            np.array((rows, dopplers, cells, powers, noises)),
            spectra[rows.astype(np.intp), :, bins.astype(np.intp)].astype(np.complex128),
            [row for row in dict.fromkeys(rows[is_crowded].tolist()) if (rows == row).sum() <= MAX_ROW_PEAKS],
        )

    def _refine(
        self, cube: Cube, row: float, peaks: Floats, amplitudes: NDArray[np.complex128]
    ) -> tuple[Floats, NDArray[np.complex128]]:
        """Puts the tones of one Doppler row's beat signal in place of the peaks that they lie under."""
        loops, antennas, samples = cube.shape
        weights = self._maps.doppler_taper * np.exp(-2j * np.pi * row * np.arange(loops) / loops) / loops
        beat = (weights.astype(np.complex64) @ cube.reshape(loops, -1)).reshape(antennas, samples)
        if is_real := cube.dtype.kind != "c" and not row:
            beat = beat.real
        room = min(int((peaks[ROW] == row).sum()) + HIDDEN_TONES, self._ranging.max_tones)
        ranging = msgspec.structs.replace(self._ranging, max_tones=room)
        tones = find_tones(as_signal(beat, (2,)), ranging, ranging.false_alarm)
        gaps = np.where(peaks[ROW] == row, np.abs(tones.cells[:, None] - peaks[CELL]), np.inf)
        chosen = (tones.margins > 1) & (gaps.min(axis=1) < MODE_WIDTH_CELLS)
        replaced = gaps[chosen].argmin(axis=1)
        added, kept = peaks[:, replaced], np.bincount(replaced, minlength=len(amplitudes)) == 0
        # The map shows half of a tone's amplitude, through the taper; and half of that for a real one.
        added[CELL], added[POWER] = tones.cells[chosen], 10 ** (tones.levels_db[chosen] / 10) / (16 if is_real else 4)
        return np.hstack((peaks[:, kept], added)), np.vstack((amplitudes[kept], tones.amplitudes[chosen]))


def _measure(
    peaks: Floats, amplitudes: NDArray[np.complex128], shape: tuple[int, ...], waveform: Waveform
) -> Detections:
    (loops, antennas, samples), sweep = shape, waveform.sweep
    shifts_hz = ((peaks[DOPPLER] / loops + 0.5) % 1 - 0.5) / waveform.loop_s
    middle_hz = sweep.start_hz + sweep.slope_hz_per_s * samples / (2 * sweep.sample_rate_hz)
    # The Doppler shift adds to the beat frequency, and turns the phase between the transmitters' turns.
    cells = peaks[CELL] - shifts_hz * samples / sweep.sample_rate_hz
    delays_s = np.arange(antennas) // (antennas // waveform.transmitters) * waveform.chirp_s
    amplitudes *= np.exp(-2j * np.pi * shifts_hz[:, None] * delays_s)
    amplitudes[:, waveform.inverted] *= -1
    ranges_m = cells * range_cell_m(sweep.sample_rate_hz, sweep.slope_hz_per_s, samples)
    return Detections(ranges_m, shifts_hz * LIGHT_MPS / (2 * middle_hz), peaks[POWER] / peaks[NOISE], amplitudes)
