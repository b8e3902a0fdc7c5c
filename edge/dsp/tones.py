"""Finds the echoes' tones in one ramp of a beat signal.

Bursts are blanked, ISVMD separates the leakage and the echoes, and their frequencies are then refined together.
Where pure tones cannot explain the signal (dense clutter, an uneven sweep), the modes themselves are the answer.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from noctule.edge.dsp._echoes import drop_images, drop_leakage, drop_sidebands
from noctule.edge.dsp._isvmd import find_centres
from noctule.edge.dsp._noise import find_bursts, noise_floor, total_power
from noctule.edge.dsp._tones import ToneFit
from noctule.edge.dsp.fitting import FAR_PROBABILITY, complete, rough_bins, tone_threshold
from noctule.edge.dsp.isvmd import alpha_for_width, noise_threshold
from noctule.edge.dsp.settings import IsvmdSettings, RangingSettings
from noctule.edge.dsp.signals import Signal, hann, peak_scale, spectrum
from noctule.edge.dsp.thresholds import median_to_mean
from noctule.firmware_bridge.frames import Floats

MIN_SAMPLES = 16
MODE_WIDTH_CELLS = 1.5
MAX_MODES = 32
OFF_GRID_LOOKS = 3  # a peak that may lie between cells has this many more chances to be noise
WELL_FITTED_SNR = 1e5  # a mode this far above what the fit leaves is explained, however rough that is
NOISE_SHARE = 0.5  # this share of the spectrum's local level is taken for noise, even if the fit took it for tones
MODE_VARIANCE = 0.4  # of a mode's centre in cells squared, times its SNR
SMEAR_CELLS = 0.1  # the deviation of a mode's centre, however strong it is

_ISVMD = IsvmdSettings()
_ALWAYS_TREND = np.full(1, np.inf)


@dataclass(slots=True)
class Tones:
    """Strongest first. Frequencies are in cells: cycles over the whole ramp."""

    cells: Floats  # (K,), from 0 to half the number of samples, or for a complex signal to all of them
    variances: Floats  # (K,)
    levels_db: Floats  # (K,) of the amplitude in the signal's own unit, summed over antennas
    snrs: Floats  # (K,) power over noise after integration, at one antenna
    amplitudes: NDArray[np.complex128]  # (K, antennas); only the ratios within a row have a meaning
    margins: Floats  # (K,) SNR over the detection threshold; 0 for leakage, images and sidebands


def find_tones(rows: Signal, settings: RangingSettings, false_alarm: float) -> Tones:
    """The tones in `rows` (antennas, samples). `false_alarm` is the chance that noise gives a margin over 1."""
    antennas, samples = rows.shape
    scale = peak_scale(rows.reshape(1, -1))[0]
    if samples < MIN_SAMPLES or not antennas:
        none = np.empty(0)
        return Tones(none, none, none, none, np.empty((0, antennas), np.complex128), none)
    rows = rows / scale
    rows -= rows.sum(axis=1, keepdims=True) / samples
    fit = ToneFit(rows, settings.max_tones)
    if fit.blank(find_bursts(rows.view(np.float64), samples)):
        fit.refine()
        rows = fit.bridged
    modes = _Modes(rows)
    fit.seed(modes.cells[(-modes.magnitude[modes.bins]).argsort()])
    noise = complete(fit)
    if fit.kept < samples:
        modes = _Modes(fit.bridged)

    is_clean = fit.count < fit.limit and not rough_bins(noise).any()
    figures, amplitudes = fit.tones(noise) if is_clean else modes.replace_rough(fit, noise)
    order = (-figures[2]).argsort()[: np.count_nonzero(figures[2])]
    cells, variances, powers, snrs = figures.take(order, axis=1)
    bins = len(modes.magnitude)
    margins = snrs / tone_threshold(false_alarm / (OFF_GRID_LOOKS * bins), antennas, bins)
    drop_leakage(margins, cells, modes.magnitude, settings.leakage_cells, is_clean)
    drop_sidebands(margins, cells, powers)
    if bins == samples:
        drop_images(margins, cells, powers, samples)
    return Tones(cells, variances, 10 * np.log10(powers) + 20 * math.log10(scale), snrs, amplitudes[order], margins)


class _Modes:
    """ISVMD's modes of a ramp, without the one at 0 Hz that takes the leakage."""

    def __init__(self, rows: Signal) -> None:
        samples = rows.shape[1]
        self._spectra = spectrum(rows * hann(samples))
        self.magnitude = np.sqrt(total_power(self._spectra, (2 / samples) ** 2))  # the taper halves a tone
        alpha = alpha_for_width(MODE_WIDTH_CELLS, samples)
        threshold = noise_threshold(len(self.magnitude), FAR_PROBABILITY)
        centres = find_centres(
            self.magnitude[None], _ALWAYS_TREND, samples, alpha, _ISVMD.beta, threshold, _ISVMD.tolerance, MAX_MODES
        )
        self.cells = centres[np.abs(centres) > 0] % 1 * samples
        self.bins = _nearest_bins(self.cells, self.magnitude)

    def replace_rough(self, fit: ToneFit, noise: Floats) -> tuple[Floats, NDArray[np.complex128]]:
        """The fit's tones (as from `ToneFit.tones`), with modes in their place wherever the fit fell short."""
        figures, amplitudes = fit.tones(noise)
        antennas, samples = fit.residual.shape
        offsets = (self.cells + 0.5) % 1 - 0.5
        powers = (self.magnitude[self.bins] * (1 - offsets**2) / np.sinc(offsets)) ** 2  # undoes the scalloping
        is_rough = rough_bins(noise)
        gaps = np.abs(figures[0, :, None] - self.cells) < MODE_WIDTH_CELLS
        explained = gaps & (~is_rough[2 * self.bins] | (powers * samples > WELL_FITTED_SNR * noise[2 * self.bins]))
        chosen = ~explained.any(axis=0)
        is_fitted = ~is_rough[_nearest_bins(2 * figures[0], noise)] & ~gaps[:, chosen].any(axis=1)
        is_fitted |= explained.any(axis=1)

        # The taper spares modes the sidelobes of what the fit left, so they are judged against tapered noise.
        bins, to_mean = self.bins[chosen], median_to_mean(antennas)
        left = total_power(spectrum(fit.residual * hann(samples), 2 * samples), (2 / samples) ** 2)
        levels = np.maximum(
            noise_floor(left, to_mean / fit.noise_left)[2 * bins],
            noise_floor(np.repeat(self.magnitude**2, 2), to_mean * NOISE_SHARE)[2 * bins],
        )
        snrs = powers[chosen] / levels
        variances = MODE_VARIANCE / (snrs * antennas) + SMEAR_CELLS**2
        if len(self.magnitude) < samples:
            powers *= 4  # half of a real tone's amplitude lies at its negative frequency
        return (
            np.concatenate((figures[:, is_fitted], (self.cells[chosen], variances, powers[chosen], snrs)), axis=1),
            np.concatenate((amplitudes[is_fitted], self._spectra.T[bins])),
        )


def _nearest_bins(cells: Floats, magnitude: Floats) -> NDArray[np.intp]:
    return (cells + 0.5).astype(np.intp) % len(magnitude)
