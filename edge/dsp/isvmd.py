"""Improved sequential variational mode decomposition: a signal as a few narrow bands, whose number is found.

Modes are extracted one at a time from the tapered signal, whose clean peaks say where they are and when to stop.
They are then updated together on the untapered signal, so that they hold to its ends.
"""

import math
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from noctule.edge.core.schema import convert
from noctule.edge.dsp._isvmd import find_centres
from noctule.edge.dsp._modes import Splitter
from noctule.edge.dsp.settings import IsvmdSettings
from noctule.edge.dsp.signals import MIN_SAMPLES, Signal, as_signal, hann, peak_scale, require_positive
from noctule.edge.dsp.thresholds import median_to_mean, power_threshold
from noctule.firmware_bridge.frames import Floats

PAPER_ALPHA = 2000.0
WIDTH_LIMITS_BINS = (3.0, 12.0)  # an automatic α keeps a mode's half-width between these
_DEFAULTS = IsvmdSettings()


class Decomposition(msgspec.Struct, frozen=True, gc=False):
    """Modes in order of frequency. What they leave of the signal is noise."""

    modes: Signal  # (K, N), or (series, K, N) from `isvmd_batch`; complex if the signal is
    frequencies_hz: Floats  # (K,), or (series, K)


def isvmd(signal: ArrayLike, sample_rate_hz: float, **settings: Any) -> Decomposition:
    """Decomposes one real or complex signal. An offset or a trend becomes a mode at 0 Hz.

    Noise alone, a constant, or fewer than 8 samples give no modes. `settings` are those of `IsvmdSettings`.
    """
    chosen = convert(settings, IsvmdSettings) if settings else _DEFAULTS
    require_positive(sample_rate_hz, "sample_rate_hz")
    rows = as_signal(signal, (1,))[None]
    scale = peak_scale(rows)
    if rows.size < MIN_SAMPLES or (rows.item(0) == rows.item(-1) and (rows == rows[0, 0]).all()):
        return Decomposition(np.empty((0, rows.size), rows.dtype), np.empty(0))
    modes, centres = _decompose(rows, scale, chosen, always_trend=False)
    return Decomposition(modes[0], centres[0] * sample_rate_hz)


def isvmd_batch(series: ArrayLike, sample_rate_hz: float = 1.0, settings: IsvmdSettings = _DEFAULTS) -> Decomposition:
    """Decomposes each row of `series` by itself, into exactly `settings.max_modes` slots.

    Every row has a mode at 0 Hz with its trend; for real rows that is slot 0. Unused slots hold zeros, at 0 Hz.
    """
    require_positive(sample_rate_hz, "sample_rate_hz")
    rows = as_signal(series, (2,))
    scale = peak_scale(rows)
    modes = np.zeros((len(rows), settings.max_modes, rows.shape[1]), rows.dtype)
    frequencies_hz = np.zeros(modes.shape[:2])
    if rows.shape[1] < MIN_SAMPLES:
        modes[:, 0] = rows
    elif len(rows):
        found, centres = _decompose(rows, scale, settings, always_trend=True)
        modes[:, : found.shape[1]] = found
        np.multiply(centres, sample_rate_hz, out=frequencies_hz[:, : found.shape[1]], where=centres == centres)
    return Decomposition(modes, frequencies_hz)


def alpha_for_width(width_bins: float, samples: int) -> float:
    """The α at which a mode passes half of what lies `width_bins` from its centre."""
    return (samples / (2 * width_bins)) ** 2


def noise_threshold(bins: int, false_alarm: float) -> float:
    """The multiple of the median magnitude that the largest of `bins` noise bins exceeds with that probability."""
    # The median is itself noisy. Under a Hann taper it is worth a mean over about a third of the bins.
    return math.sqrt(power_threshold(false_alarm / bins, 1, bins / 3) * median_to_mean(1))


def _decompose(rows: Signal, scales: Floats, settings: IsvmdSettings, always_trend: bool) -> tuple[Signal, Floats]:
    samples, is_complex = rows.shape[1], rows.dtype.kind == "c"
    splitter, usual_alpha, threshold = _plan(samples, is_complex, settings.false_alarm)
    alpha, beta = settings.alpha or usual_alpha, settings.beta
    # Each stage's array replaces the last: a long signal's time would otherwise go to fetching fresh memory.
    work: Signal
    work, lines, trends = splitter.prepare(rows.view(np.float64), scales)
    work = np.fft.fft(work.view(np.complex128)) if is_complex else np.fft.rfft(work)
    if always_trend:
        trends.fill(np.inf)
    centres = find_centres(
        np.abs(work[0]), trends, samples, alpha, beta, threshold, settings.tolerance, settings.max_modes
    )
    work = splitter.share(work[1].view(np.float64), centres, alpha, beta).view(np.complex128)
    work = (np.fft.ifft if is_complex else np.fft.irfft)(work, samples, norm="forward").view(np.float64)
    return splitter.restore(work, lines, centres, scales, alpha).view(rows.dtype), centres


@lru_cache(maxsize=8)
def _plan(samples: int, is_complex: bool, false_alarm: float) -> tuple[Splitter, float, float]:
    """What depends only on a signal's length and kind, with the usual α and the noise's threshold."""
    narrowest, widest = (alpha_for_width(width, samples) for width in WIDTH_LIMITS_BINS)
    threshold = noise_threshold(samples if is_complex else samples // 2 + 1, false_alarm)
    return Splitter(hann(samples), is_complex), min(max(PAPER_ALPHA, widest), narrowest), threshold
