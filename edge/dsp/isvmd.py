"""Improved sequential variational mode decomposition: a signal as a few narrow bands, whose number is found.

Modes are extracted one at a time from the tapered signal, whose clean peaks say where they are and when to stop.
They are then updated together on the untapered signal, so that they hold to its ends.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from noctule.edge.dsp._isvmd import find_centres, restore_modes, share_spectra
from noctule.edge.dsp.settings import IsvmdSettings
from noctule.edge.dsp.signals import MIN_SAMPLES, Signal, as_signal, hann, peak_scale, require_positive, spectrum
from noctule.edge.dsp.thresholds import median_to_mean, power_threshold
from noctule.edge.schema import convert
from noctule.firmware_bridge.frames import Floats

PAPER_ALPHA = 2000.0
WIDTH_LIMITS_BINS = (3.0, 12.0)  # an automatic α keeps a mode's half-width between these
_DEFAULTS = IsvmdSettings()


@dataclass(frozen=True, slots=True)
class Decomposition:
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
    if rows.size < MIN_SAMPLES or (rows[0, 0] == rows[0, -1] and (rows == rows[0, 0]).all()):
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


def _decompose(rows: Signal, scale: Floats, settings: IsvmdSettings, always_trend: bool) -> tuple[Signal, Floats]:
    samples = rows.shape[1]
    narrowest, widest = (alpha_for_width(width, samples) for width in WIDTH_LIMITS_BINS)
    alpha = settings.alpha or min(max(PAPER_ALPHA, widest), narrowest)
    # A straight line has no bandwidth to speak of, but its ends would spread over the whole spectrum.
    to_line, line_shapes, line_peaks = _line_fit(samples)
    rows = rows / scale
    weights = rows @ to_line
    lines = weights @ line_shapes
    rows -= lines

    magnitudes = np.abs(spectrum(rows * hann(samples)))
    trends = np.full(len(rows), np.inf) if always_trend else np.abs(weights) @ line_peaks
    threshold = noise_threshold(magnitudes.shape[1], settings.false_alarm)
    centres = find_centres(
        magnitudes, trends, samples, alpha, settings.beta, threshold, settings.tolerance, settings.max_modes
    )

    if rows.dtype.kind == "c":
        modes = np.fft.ifft(share_spectra(spectrum(rows), centres, samples, alpha, settings.beta)).view(np.float64)
    else:
        mirrored = spectrum(np.concatenate((rows, rows[:, ::-1]), axis=1))
        modes = np.fft.irfft(share_spectra(mirrored, centres, 2 * samples, alpha, settings.beta))
    return restore_modes(modes, lines.view(np.float64), centres, scale, alpha).view(rows.dtype), centres


@lru_cache(maxsize=8)
def _line_fit(samples: int) -> tuple[Floats, Floats, Floats]:
    """Offset and slope by tapered least squares: the projection, their shapes, and their heights in a spectrum."""
    shapes = np.stack((np.ones(samples), np.linspace(-1, 1, samples)))
    tapered = shapes * hann(samples)
    return tapered.T / (tapered * shapes).sum(axis=1), shapes, np.abs(np.fft.rfft(tapered)).max(axis=1)
