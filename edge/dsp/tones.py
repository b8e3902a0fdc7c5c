"""Finds the echoes' tones in one ramp of a beat signal.

Bursts are blanked, ISVMD separates the leakage and the echoes, and their frequencies are then refined together.
Echoes too close for a mode of their own show in what that fit leaves, and join it. Where pure tones cannot explain
the signal (dense clutter, an uneven sweep), the modes themselves are the answer.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from noctule.edge.dsp._isvmd import find_centres
from noctule.edge.dsp._noise import find_bursts, noise_floor, total_power
from noctule.edge.dsp._tones import ToneFit
from noctule.edge.dsp.isvmd import alpha_for_width, noise_threshold
from noctule.edge.dsp.settings import IsvmdSettings, RangingSettings
from noctule.edge.dsp.signals import Signal, hann, peak_scale, spectrum
from noctule.edge.dsp.thresholds import median_to_mean, power_threshold
from noctule.firmware_bridge.frames import Floats

MIN_SAMPLES = 16
MODE_WIDTH_CELLS = 1.5
MAX_MODES = 32
MAX_ROUNDS = 5
# A tone joins the fit on weaker evidence than it takes to report it: a missing one biases its neighbours.
NEAR_PROBABILITY = 2e-3  # for a noise cell beside another tone
FAR_PROBABILITY = 0.02  # for a whole ramp
OFF_GRID_LOOKS = 3  # a peak that may lie between cells has this many more chances to be noise
ROUGH = 5.0  # the fit has failed where it leaves this many times the white noise's power
STALLED = 0.5  # and is given up once a round leaves more than this share of what the round before did
MODE_VARIANCE = 0.4  # of a mode's centre in cells squared, times its SNR
SMEAR_CELLS = 0.1  # the deviation of a mode's centre, however strong it is
PROMINENCE = 3.0  # an echo's amplitude over the lowest point between it and the leakage
IMAGE_REJECTION = 2.0  # an echo's amplitude over that at its negative frequency
FAR_IMAGE_REJECTION = 10.0  # the same for a lesser echo beyond half the sample rate, where images and spurs fall
MIRROR_SNR = 4.0  # up to this, what lies at the negative frequency is noise
HANN_POWER = 3 / 8
SIDEBAND = 0.4  # of an echo's amplitude, one cell away: what an uneven sweep or gain spreads around it
USABLE_SPAN = 0.9  # of the complex sample rate; beyond, a radar's IF filter cuts off

_ISVMD = IsvmdSettings()
_ALWAYS_TREND = np.full(1, np.inf)


@dataclass(slots=True)
class Tones:
    """Frequencies are in cells: cycles over the whole ramp."""

    cells: Floats  # (K,), from 0 to half the number of samples, or for a complex signal to all of them
    variances: Floats  # (K,)
    levels_db: Floats  # (K,) of the amplitude in the signal's own unit, summed over antennas
    snrs: Floats  # (K,) power over noise after integration, at one antenna
    amplitudes: NDArray[np.complex128]  # (K, antennas); only the ratios within a row have a meaning
    margins: Floats  # (K,) SNR over the detection threshold; 0 for leakage, images and sidebands


def find_tones(rows: Signal, settings: RangingSettings, false_alarm: float) -> Tones:
    """The tones in `rows` (antennas, samples), strongest first. Noise has `false_alarm` odds of a margin over 1."""
    antennas, samples = rows.shape
    scale = peak_scale(rows.reshape(1, -1))[0, 0]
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
    fit.seed(modes.cells[np.argsort(-modes.magnitude[modes.bins])])
    noise = _complete(fit, antennas, samples, len(modes.magnitude), settings.max_tones)
    if fit.kept < samples:
        modes = _Modes(fit.bridged)

    is_rough = len(modes.cells) and (fit.count == settings.max_tones or _is_rough(noise))
    figures, amplitudes = modes.replace_rough(fit, noise) if is_rough else fit.tones(noise)
    order = np.argsort(-figures[2])[: np.count_nonzero(figures[2])]
    cells, variances, powers, snrs = figures[:, order]
    bins = len(modes.magnitude)
    margins = snrs / _threshold(false_alarm / (OFF_GRID_LOOKS * bins), antennas, bins)
    margins *= _are_echoes(cells, powers, modes.magnitude, noise, samples, settings)
    return Tones(cells, variances, 10 * np.log10(powers) + 20 * np.log10(scale), snrs, amplitudes[order], margins)


class _Modes:
    """ISVMD's modes of a ramp, without the one at 0 Hz that takes the leakage."""

    def __init__(self, rows: Signal) -> None:
        samples = rows.shape[1]
        self._spectra = spectrum(rows * hann(samples))
        self.magnitude = np.sqrt(total_power(self._spectra, 1.0))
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
        gaps = np.abs(figures[0, :, None] - self.cells)
        rough = (noise[2 * self.bins] > ROUGH * noise.min()) | (gaps > MODE_WIDTH_CELLS).all(axis=0)
        fitted = ~rough[gaps.argmin(axis=1)]
        cells, bins = self.cells[rough], self.bins[rough]
        offsets = (cells + 0.5) % 1 - 0.5
        # The Hann taper's response between bins, and its gain of 1/2.
        powers = (self.magnitude[bins] * (1 - offsets**2) / np.sinc(offsets) * 2 / samples) ** 2
        # The taper spares modes the sidelobes of what the fit left, so they are judged against tapered noise.
        periodogram = total_power(spectrum(fit.residual * hann(samples), 2 * samples), (2 / samples) ** 2)
        snrs = powers / noise_floor(periodogram, median_to_mean(antennas) / fit.noise_left)[2 * bins]
        if len(self.magnitude) < samples:
            powers *= 4  # half of a real tone's amplitude lies at its negative frequency
        variances = MODE_VARIANCE / (snrs * antennas) + SMEAR_CELLS**2
        return (
            np.concatenate((figures[:, fitted], (cells, variances, powers, snrs)), axis=1),
            np.concatenate((amplitudes[fitted], self._spectra.T[bins])),
        )


def _complete(fit: ToneFit, antennas: int, samples: int, cells: int, max_tones: int) -> Floats:
    """Refines the fit and adds what it missed, until it leaves only noise. Returns that noise's spectrum."""
    near, far = _threshold(NEAR_PROBABILITY, antennas, cells), _threshold(FAR_PROBABILITY / cells, antennas, cells)
    unexplained = np.inf
    for rounds_left in reversed(range(MAX_ROUNDS)):
        fit.refine()
        periodogram = total_power(spectrum(fit.residual, 2 * samples), 1 / fit.kept)
        noise = noise_floor(periodogram, median_to_mean(antennas) / fit.noise_left)
        before, unexplained = unexplained, periodogram.sum()
        if fit.count == max_tones or not rounds_left or (unexplained > STALLED * before and _is_rough(noise)):
            break
        revised = fit.revise(periodogram, noise, near, far)
        if not fit.blank(find_bursts(fit.residual.view(np.float64), samples)) and not revised:
            break
    return noise


def _is_rough(noise: Floats) -> bool:
    return bool(noise.max() > ROUGH * noise.min())


def _threshold(probability: float, antennas: int, cells: int) -> float:
    return power_threshold(probability, antennas, antennas * cells / 2)  # a median is worth a mean over half as many


def _nearest_bins(cells: Floats, magnitude: Floats) -> NDArray[np.intp]:
    return (cells + 0.5).astype(np.intp) % len(magnitude)


def _are_echoes(
    cells: Floats, powers: Floats, magnitude: Floats, noise: Floats, samples: int, settings: RangingSettings
) -> NDArray[np.bool_]:
    """Tells echoes from leakage, from the sidebands of stronger tones, and from I/Q images and spurs."""
    bins = _nearest_bins(cells, magnitude)
    heights = magnitude[bins]
    valleys = np.minimum.accumulate(np.maximum(magnitude[:-1], magnitude[1:]))  # a single null is no valley
    echoes = (cells >= settings.leakage_cells) & (heights > PROMINENCE * valleys[bins - 1])
    gaps = (cells - cells[:, None]) ** 2
    echoes &= ((powers[:, None] * gaps**2 >= SIDEBAND**2 * powers) | (powers[:, None] >= powers)).all(axis=1)
    if len(magnitude) == samples:
        mirrors = np.sqrt(np.maximum(magnitude[-bins] ** 2 - MIRROR_SNR * HANN_POWER * samples * noise[-2 * bins], 0))
        mirrors[np.abs(cells - samples / 2) < MODE_WIDTH_CELLS] = 0
        echoes &= (cells < USABLE_SPAN * samples) & (heights > IMAGE_REJECTION * mirrors)
        strongest = powers == powers.max(where=echoes, initial=0)
        echoes &= (cells <= samples / 2) | strongest | (heights > FAR_IMAGE_REJECTION * mirrors)
    return echoes
