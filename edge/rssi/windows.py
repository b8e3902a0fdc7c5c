"""A tag's latest packets as the Conv-BiLSTM sees them, on the node and in training.

Each packet carries its anchor's position and law, and all lengths are relative to a first guess and to the ranges
around it. So one network serves any layout at any scale.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from noctule.firmware_bridge.frames import Floats

WINDOW = 48  # packets, oldest first; those that are not there yet have an exponent of 0
COLUMNS = ("t", "x", "y", "rise2", "excess_db", "exponent", "variance", "correction_db")  # excess is over power_dbm
FEATURES = 15
GUESS_STEPS = 3
DAMPING = 4.0  # of a step of the first guess, against a packet's weight of 1 / sigma²
LIMIT = 4.0  # of every feature
WILD = 2.0  # standard deviations, past which a packet loses weight in the first guess


class Windows(NamedTuple):
    features: NDArray[np.float32]  # (N, WINDOW, FEATURES)
    guess_m: Floats  # (N, 2)
    scale_m: Floats  # (N, 1)

    def fixes(self, answers: NDArray[np.float32]) -> Floats:
        """(N, 5): x, y and the xx, xy, yy of their covariance, from the network's offset and Cholesky factor."""
        log_east, log_north, shear = np.clip(answers[:, 2:].T, -2 * LIMIT, 2 * LIMIT)
        east, north = np.exp(log_east), np.exp(log_north)
        covariances = np.column_stack([east**2, shear * east**2, north**2 + (shear * east) ** 2])
        return np.hstack([self.guess_m + self.scale_m * answers[:, :2], self.scale_m**2 * covariances])


def describe(packets: Floats, area_m: Floats, speed_mps: Floats | float) -> Windows:
    """`packets` is (N, WINDOW, COLUMNS). The area (west, south, east, north) and speed are for all, or a row each."""
    t, x, y, rise2, excess_db, exponent, variance = np.moveaxis(packets, 2, 0)[:7]
    heard = exponent > 0
    per_db = math.log(10) / 10 / np.where(heard, exponent, 1.0)
    log_range = np.clip(-excess_db * per_db, -20, 20)
    travel_m = np.where(heard, t[:, -1:] - t, 0.0) * speed_mps
    sigma2 = variance * per_db**2 + (travel_m * np.exp(-log_range)) ** 2 + 1e-6
    anchors = x + 1j * y
    pulls = heard * np.exp(-2 * log_range) / sigma2
    pulls /= pulls.sum(axis=1, keepdims=True)
    guess = (pulls * anchors).sum(axis=1, keepdims=True)
    scale_m = np.exp((heard * log_range).sum(axis=1, keepdims=True) / heard.sum(axis=1, keepdims=True))
    for step in range(GUESS_STEPS + 1):
        offsets = guess - anchors
        distance2 = offsets.real**2 + offsets.imag**2 + rise2 + ~heard
        misfit, slopes = log_range - 0.5 * np.log(distance2), offsets * (scale_m / distance2)
        if step < GUESS_STEPS:
            guess = guess + scale_m * _step(slopes, misfit, heard / (sigma2 + (misfit / WILD) ** 2))
    west, south, east, north = np.reshape(area_m, (-1, 4)).T[:, :, None]
    bearings = offsets / np.sqrt(distance2)
    columns = (
        1.0,
        bearings.real,
        bearings.imag,
        log_range - np.log(scale_m),
        2 * misfit,
        misfit * bearings.real / np.sqrt(sigma2),
        misfit * bearings.imag / np.sqrt(sigma2),
        0.5 * np.log(sigma2) + 1,
        np.sqrt(np.maximum(travel_m, 0) / scale_m),
        (2 * x - west - east) / (east - west),  # says which anchor this is, to a network that knows the site
        (2 * y - south - north) / (north - south),
        *(
            np.tanh(room / scale_m)
            for room in (guess.real - west, guess.imag - south, east - guess.real, north - guess.imag)
        ),
    )
    features = np.empty((FEATURES, *heard.shape), np.float32)
    for layer, column in zip(features, columns, strict=True):
        np.multiply(column, heard, out=layer)
    features = np.ascontiguousarray(np.moveaxis(np.clip(features, -LIMIT, LIMIT), 0, 2))
    return Windows(features, np.hstack([guess.real, guess.imag]), scale_m)


def _step(slopes: NDArray[np.complex128], misfit: Floats, weights: Floats) -> NDArray[np.complex128]:
    """Levenberg's step, with the plane's vectors as complex numbers: it solves a s + b conj(s) = pull."""
    weighted = weights * slopes
    a = (weighted * slopes.conj()).real.sum(axis=1, keepdims=True) / 2 + DAMPING
    b = (weighted * slopes).sum(axis=1, keepdims=True) / 2
    pull = (weighted * misfit).sum(axis=1, keepdims=True)
    step = (a * pull - b * pull.conj()) / (a**2 - np.abs(b) ** 2)
    limited: NDArray[np.complex128] = step / np.maximum(np.abs(step), 1.0)
    return limited
