"""Beat signals to range, speed and azimuth."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from noctule.edge.dsp.antennas import AntennaArray
from noctule.edge.dsp.settings import RangingSettings
from noctule.edge.dsp.signals import LIGHT_MPS, Signal, as_signal, require_positive
from noctule.edge.dsp.tones import Tones, find_tones
from noctule.edge.measurements import Echoes
from noctule.edge.schema import convert
from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.frames import BeatFrame, Floats, Sweep

GAIN_DEVIATION_DB = 3.0  # of an echo's level between the two ramps, without noise
LEVEL_VARIANCE_DB2 = 37.7  # what noise adds to that in one ramp, times the SNR
COSINE_DEVIATION = 0.03  # likewise, of its direction
SPEED_DEVIATIONS = 3.0  # in `max_speed_mps`: slower pairings are preferred
PAIR_GATE = 12.0  # on the squared deviations in level, direction and speed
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
    cell_m = _cell_m(sample_rate_hz, abs(slope_hz_per_s), rows.shape[1])
    tones = _ramp_tones(rows, slope_hz_per_s < 0, chosen, chosen.false_alarm)
    ranges_m = chosen.true_range_m(tones.cells * cell_m)
    return ranges_m[tones.is_echo & chosen.covers(ranges_m)]


class Ranger:
    """Turns each beat frame into echoes. A triangular sweep gives speed, and several antennas give azimuth."""

    def __init__(self, settings: RangingSettings = _DEFAULTS) -> None:
        self._settings = settings
        self._arrays: dict[int, AntennaArray] = {}

    def step(self, frame: BeatFrame) -> Echoes:
        settings, sweep = self._settings, frame.sweep
        up = as_signal(frame.up, (2,))
        cell_m = _cell_m(sweep.sample_rate_hz, sweep.slope_hz_per_s, up.shape[1])
        if frame.down is None:
            tones = _ramp_tones(up, False, settings, settings.false_alarm)
            values, variances = self._measure(tones, cell_m, len(up))
            snrs, is_echo = tones.snrs, tones.is_echo
        else:
            down = as_signal(frame.down, (2,))
            if down.shape != up.shape:
                raise NoctuleError(f"the ramps differ in shape: {up.shape} and {down.shape}")
            values, variances, snrs, is_echo = self._measure_both(up, down, sweep, cell_m)
        values[:, 0] = settings.true_range_m(values[:, 0])
        variances[:, 0] /= settings.range_scale**2
        variances[:, 1] /= np.maximum(1 - values[:, 1] ** 2, MIN_BORESIGHT)
        values[:, 1] = np.arcsin(values[:, 1])
        kept = is_echo & settings.covers(values[:, 0])
        return Echoes(values[kept], variances[kept], 10 * np.log10(snrs[kept]))

    def _measure(self, tones: Tones, cell_m: float, antennas: int) -> tuple[Floats, Floats]:
        """One ramp's apparent ranges and x cosines, laid out as in `Echoes`."""
        values, variances = np.full((2, len(tones.cells), 3), np.nan)
        values[:, 0], variances[:, 0] = tones.cells * cell_m, tones.variances * cell_m**2
        if antennas > 1:
            if antennas not in self._arrays:
                self._arrays[antennas] = AntennaArray(self._settings, antennas)
            array = self._arrays[antennas]
            if array.measures[0]:
                values[:, 1] = array.directions(tones.amplitudes)[:, 0]
                variances[:, 1] = array.cosine_variance(tones.snrs)
        return values, variances

    def _measure_both(
        self, up: Signal, down: Signal, sweep: Sweep, cell_m: float
    ) -> tuple[Floats, Floats, Floats, NDArray[np.bool_]]:
        require_positive(sweep.start_hz, "start_hz")
        # Noise has to strike both ramps to make a target, so each may be read more keenly.
        false_alarm = math.sqrt(self._settings.false_alarm)
        rising = _ramp_tones(up, False, self._settings, false_alarm)
        falling = _ramp_tones(down, True, self._settings, false_alarm)
        ahead, ahead_variances = self._measure(rising, cell_m, len(up))
        behind, behind_variances = self._measure(falling, cell_m, len(up))
        # Doppler lengthens one ramp's apparent range and shortens the other's. The start frequency, in place of the
        # middle one, allows for the target's own travel between the ramps.
        mps_per_m = sweep.slope_hz_per_s / (2 * sweep.start_hz)
        speeds = (ahead[:, None, 0] - behind[:, 0]) * mps_per_m
        mismatch = (rising.levels_db[:, None] - falling.levels_db) ** 2 / (
            GAIN_DEVIATION_DB**2 + LEVEL_VARIANCE_DB2 * (1 / rising.snrs[:, None] + 1 / falling.snrs)
        )
        mismatch += np.fmax(
            (ahead[:, None, 1] - behind[:, 1]) ** 2
            / (COSINE_DEVIATION**2 + ahead_variances[:, None, 1] + behind_variances[:, 1]),
            0,
        )
        fractions = np.abs(speeds) / self._settings.max_speed_mps
        mismatch += (SPEED_DEVIATIONS * fractions) ** 2
        first, second = _pair(mismatch, (mismatch < PAIR_GATE) & (fractions <= 1))
        values = (ahead[first] + behind[second]) / 2
        variances = (ahead_variances[first] + behind_variances[second]) / 4
        values[:, 2], variances[:, 2] = speeds[first, second], 4 * mps_per_m**2 * variances[:, 0]
        # Doubtful tones take part in the pairing, or their clearer twins would pair with other targets.
        is_echo = rising.is_echo[first] & falling.is_echo[second]
        return values, variances, (rising.snrs[first] + falling.snrs[second]) / 2, is_echo


def _cell_m(sample_rate_hz: float, slope_hz_per_s: float, samples: int) -> float:
    require_positive(sample_rate_hz, "sample_rate_hz")
    require_positive(slope_hz_per_s, "the size of slope_hz_per_s")
    return LIGHT_MPS * sample_rate_hz / (2 * slope_hz_per_s * max(samples, 1))


def _ramp_tones(rows: Signal, falling: bool, settings: RangingSettings, false_alarm: float) -> Tones:
    if rows.dtype.kind == "c" and not rows.imag.any():
        rows = np.ascontiguousarray(rows.real)
    if not falling:
        return find_tones(rows, settings, false_alarm)
    # Played backwards, a falling ramp is a rising one, with the same phases across the antennas.
    return find_tones(np.ascontiguousarray(rows[:, ::-1]), settings, false_alarm)


def _pair(costs: Floats, allowed: NDArray[np.bool_]) -> tuple[list[int], list[int]]:
    pairs: dict[int, int] = {}
    rows, columns = np.nonzero(allowed)
    order = np.argsort(costs[rows, columns])
    for row, column in zip(rows[order].tolist(), columns[order].tolist(), strict=True):
        if row not in pairs and column not in pairs.values():
            pairs[row] = column
    return sorted(pairs), [pairs[row] for row in sorted(pairs)]
