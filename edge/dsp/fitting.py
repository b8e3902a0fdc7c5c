"""Model order selection for a ramp: echoes too close for a mode of their own show in the fit's residual."""

import numpy as np
from numpy.typing import NDArray

from noctule.edge.dsp._noise import find_bursts, noise_floor, total_power
from noctule.edge.dsp._tones import ToneFit
from noctule.edge.dsp.signals import spectrum
from noctule.edge.dsp.thresholds import median_to_mean, power_threshold
from noctule.firmware_bridge.frames import Floats

MAX_ROUNDS = 5  # more would start to stack tones that cancel each other
# A tone joins the fit on weaker evidence than it takes to report it: a missing one biases its neighbours.
NEAR_PROBABILITY = 2e-3  # for a noise cell beside another tone
FAR_PROBABILITY = 0.02  # for a whole ramp
ROUGH = 5.0  # the fit has failed where it leaves this many times the white noise's power
STALLED = 0.5  # a large one is given up once a round leaves more than this share of what the round before did
CROWDED_CELLS = 1.0  # tones this close may be cancelling each other
MAX_TRIALS = 6


def complete(fit: ToneFit) -> Floats:
    """Refines the fit and adds what it missed, until it leaves only noise. Returns that noise, two bins a cell."""
    antennas, samples = fit.residual.shape
    cells = samples if fit.residual.dtype.kind == "c" else samples // 2 + 1
    near, far = (tone_threshold(each, antennas, cells) for each in (NEAR_PROBABILITY, FAR_PROBABILITY / cells))
    before = np.inf
    for rounds_left in reversed(range(MAX_ROUNDS)):
        fit.refine()
        periodogram = total_power(spectrum(fit.residual, 2 * samples), 1 / fit.kept)
        noise = noise_floor(periodogram, median_to_mean(antennas) / fit.noise_left)
        if fit.count == fit.limit or (fit.is_large and fit.unexplained > STALLED * before and rough_bins(noise).any()):
            return noise
        before = fit.unexplained
        if not rounds_left or not (
            fit.revise(periodogram, noise, near, far) | fit.blank(find_bursts(fit.residual.view(np.float64), samples))
        ):
            break
    if fit.count > 1 and not fit.is_large:
        _thin_out(fit, far * noise.min())
    return noise


def rough_bins(noise: Floats) -> NDArray[np.bool_]:
    is_rough: NDArray[np.bool_] = noise > ROUGH * noise.min()
    return is_rough


def tone_threshold(probability: float, antennas: int, cells: int) -> float:
    return power_threshold(probability, antennas, antennas * cells / 2)  # a median is worth a mean over half as many


def _thin_out(fit: ToneFit, allowance: float) -> None:
    """Drops crowded tones that the others can do without once they are free to move. That undoes a wrong start."""
    best, unexplained, crowded = fit.frequencies(), fit.unexplained, fit.crowded(CROWDED_CELLS)
    is_worse = False
    for _ in range(MAX_TRIALS):
        if not crowded:
            break
        fit.restart(np.delete(best, crowded.pop()))
        is_worse = fit.unexplained > unexplained + allowance
        if not is_worse:
            best, unexplained, crowded = fit.frequencies(), fit.unexplained, fit.crowded(CROWDED_CELLS)
    if is_worse:
        fit.restart(best)
