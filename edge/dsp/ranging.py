"""Beat signals to range, speed and azimuth."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from noctule.edge.core.schema import convert
from noctule.edge.dsp.antennas import AntennaArray
from noctule.edge.dsp.settings import RangingSettings
from noctule.edge.dsp.signals import MIN_SAMPLES, Signal, as_signal, range_cell_m, require_positive
from noctule.edge.dsp.tones import Tones, find_tones
from noctule.edge.measurements import Echoes
from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.frames import BeatFrame, Floats, Sweep

GAIN_DEVIATION_DB = 3.0  # of an echo's level between the two ramps, without noise
LEVEL_VARIANCE_DB2 = 37.7  # what noise adds to that in one ramp, times the SNR
COSINE_DEVIATION = 0.03  # likewise, of its direction
SPEED_DEVIATIONS = 3.0  # in `max_speed_mps`: slower pairings are preferred
PAIR_GATE = 12.0  # on the squared deviations in level, direction and speed
FAINTEST_MARGIN = 0.4  # of the detection threshold, for the weaker tone of a pair
MIN_BORESIGHT = 0.01  # squared cosine; keeps the azimuth's variance finite at ±90°
_DEFAULTS = RangingSettings()


def beat_ranges(
    signal: ArrayLike, sample_rate_hz: float, slope_hz_per_s: float, min_range_m: float = 0.0, **settings: Any
) -> Floats:
    """The ranges in metres of the targets in one ramp, strongest first.

    `signal` is real or complex, with a row for each antenna if there are several. A falling ramp has a negative
    slope. `settings` are those of `RangingSettings`.
    """
    chosen = (
        convert({"min_range_m": min_range_m, **settings}, RangingSettings) if min_range_m or settings else _DEFAULTS
    )
    rows = np.atleast_2d(as_signal(signal, (1, 2)))
    if rows.shape[1] == 1:  # a column can only be one antenna's samples
        rows = rows.reshape(1, -1)
    elif rows.shape[1] < MIN_SAMPLES <= len(rows):
        raise NoctuleError(f"a signal needs a row for each antenna, and this has the shape {rows.shape}; transpose it")
    cell_m = range_cell_m(sample_rate_hz, abs(slope_hz_per_s), rows.shape[1])
    tones = _ramp_tones(rows, slope_hz_per_s < 0, chosen, chosen.false_alarm)
    ranges_m = chosen.true_range_m(tones.cells * cell_m)
    return ranges_m[(tones.margins > 1) & chosen.covers(ranges_m)]


class _Readings(NamedTuple):
    values: Floats  # as in `Echoes`, but uncalibrated, and with the azimuth's sine
    variances: Floats
    levels_db: Floats
    snrs: Floats
    amplitudes: NDArray[np.complex128]
    margins: Floats


class Ranger:
    """Turns each beat frame into echoes. A triangular sweep gives speed, and several antennas give azimuth."""

    def __init__(self, settings: RangingSettings = _DEFAULTS) -> None:
        self._settings = settings
        self._arrays: dict[int, AntennaArray] = {}

    def step(self, frame: BeatFrame) -> Echoes:
        return self.measure(frame)[0]

    def measure(self, frame: BeatFrame) -> tuple[Echoes, NDArray[np.complex128]]:
        """The echoes, and the amplitude of each at each antenna in the rising ramp."""
        settings, sweep = self._settings, frame.sweep
        up = as_signal(frame.up, (2,))
        cell_m = range_cell_m(sweep.sample_rate_hz, sweep.slope_hz_per_s, up.shape[1])
        array = self.array(frame)
        if frame.down is None:
            found = self._read_ramp(up, False, array, cell_m, settings.false_alarm)
        else:
            down = as_signal(frame.down, (2,))
            if down.shape != up.shape:
                raise NoctuleError(f"the ramps differ in shape: {up.shape} and {down.shape}")
            # Noise has to cross the threshold in both ramps to make a target, so each may have a lower threshold.
            false_alarm = math.sqrt(settings.false_alarm)
            rising = self._read_ramp(up, False, array, cell_m, false_alarm)
            falling = self._read_ramp(down, True, array, cell_m, false_alarm)
            found = _join(rising, falling, sweep, settings.max_speed_mps)
        values, variances = found.values, found.variances
        values[:, 0] = settings.true_range_m(values[:, 0])
        variances[:, 0] /= settings.range_scale**2
        variances[:, 1] /= np.maximum(1 - values[:, 1] ** 2, MIN_BORESIGHT)
        values[:, 1] = np.arcsin(values[:, 1])
        kept = (found.margins > 1) & settings.covers(values[:, 0])
        return Echoes(values[kept], variances[kept], 10 * np.log10(found.snrs[kept])), found.amplitudes[kept]

    def array(self, frame: BeatFrame) -> AntennaArray | None:
        """None where the frame's antennas can give no direction."""
        antennas = len(frame.up)
        if antennas < 2 or not (frame.in_a_row or self._settings.antennas):
            return None
        if antennas not in self._arrays:
            self._arrays[antennas] = AntennaArray(self._settings, antennas)
        return self._arrays[antennas]

    def _read_ramp(
        self, rows: Signal, falling: bool, array: AntennaArray | None, cell_m: float, false_alarm: float
    ) -> _Readings:
        tones = _ramp_tones(rows, falling, self._settings, false_alarm)
        values, variances = np.full((2, len(tones.cells), 3), np.nan)
        values[:, 0], variances[:, 0] = tones.cells * cell_m, tones.variances * cell_m**2
        if array and array.measures[0]:
            values[:, 1], variances[:, 1] = array.directions(tones.amplitudes)[:, 0], array.cosine_variance(tones.snrs)
        return _Readings(values, variances, tones.levels_db, tones.snrs, tones.amplitudes, tones.margins)


def _join(up: _Readings, down: _Readings, sweep: Sweep, max_speed_mps: float) -> _Readings:
    """Pairs the ramps' tones. Weak ones take part, or their stronger partners would pair with other targets."""
    require_positive(sweep.start_hz, "start_hz")
    # Doppler lengthens one ramp's apparent range and shortens the other's. The start frequency, in place of the
    # middle one, allows for the target's own travel between the ramps.
    mps_per_m = sweep.slope_hz_per_s / (2 * sweep.start_hz)
    gaps = up.values[:, None] - down.values
    speeds_mps = gaps[..., 0] * mps_per_m
    level_variances = GAIN_DEVIATION_DB**2 + LEVEL_VARIANCE_DB2 * (1 / up.snrs[:, None] + 1 / down.snrs)
    cosine_variances = COSINE_DEVIATION**2 + up.variances[:, None, 1] + down.variances[:, 1]
    costs = (up.levels_db[:, None] - down.levels_db) ** 2 / level_variances
    costs += np.fmax(gaps[..., 1] ** 2 / cosine_variances, 0) + (SPEED_DEVIATIONS * speeds_mps / max_speed_mps) ** 2
    first, second = _pair(costs, (costs < PAIR_GATE) & (np.abs(speeds_mps) <= max_speed_mps))

    values = (up.values[first] + down.values[second]) / 2
    variances = (up.variances[first] + down.variances[second]) / 4
    values[:, 2], variances[:, 2] = speeds_mps[first, second], 4 * mps_per_m**2 * variances[:, 0]
    snrs = (up.snrs[first] + down.snrs[second]) / 2
    # A target fades differently in each ramp, so a clear tone may make up for a fainter one.
    both = np.array((up.margins[first], down.margins[second]))
    margins = both.sum(axis=0) / 2 * (both.min(axis=0) > FAINTEST_MARGIN)
    return _Readings(values, variances, up.levels_db[first], snrs, up.amplitudes[first], margins)


def _ramp_tones(rows: Signal, falling: bool, settings: RangingSettings, false_alarm: float) -> Tones:
    if rows.dtype.kind == "c" and not rows.imag.any():
        rows = np.ascontiguousarray(rows.real)
    if not falling:
        return find_tones(rows, settings, false_alarm)
    # Played backwards, a falling ramp is a rising one, with the same phases across the antennas.
    return find_tones(np.ascontiguousarray(rows[:, ::-1]), settings, false_alarm)


def _pair(costs: Floats, allowed: NDArray[np.bool_]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The cheapest pair first, then the cheapest of the rest; in the order of the rows."""
    pairs: dict[int, int] = {}
    rows, columns = np.nonzero(allowed)
    order = np.argsort(costs[rows, columns])
    for row, column in zip(rows[order].tolist(), columns[order].tolist(), strict=True):
        if row not in pairs and column not in pairs.values():
            pairs[row] = column
    first, second = np.array(sorted(pairs.items()), np.intp).reshape(-1, 2).T
    return first, second
