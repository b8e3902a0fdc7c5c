"""What every stage does with a sampled signal: checking, scaling and tapering it."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from noctule.edge.dsp._noise import finite_peaks
from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.frames import Floats
from noctule.firmware_bridge.radar_profile import LIGHT_MPS

MIN_SAMPLES = 8
MAX_SAMPLES = 1 << 22

Signal = NDArray[Any]  # float64 or complex128


def as_numbers(values: ArrayLike, name: str) -> NDArray[Any]:
    try:
        array = np.asarray(values)
    except ValueError:
        raise NoctuleError(f"{name} must have rows of one length") from None
    if array.dtype.kind not in "iufc":
        raise NoctuleError(f"{name} must hold numbers, not {array.dtype}")
    return array


def as_signal(values: ArrayLike, dimensions: tuple[int, ...]) -> Signal:
    """`values` as float64 or complex128, with time along the last axis."""
    signal = as_numbers(values, "a signal")
    if signal.ndim not in dimensions:
        raise NoctuleError(f"expected a {' or '.join(f'{n}-D' for n in dimensions)} signal, not shape {signal.shape}")
    if signal.shape[-1] > MAX_SAMPLES:
        raise NoctuleError(f"a signal may hold at most {MAX_SAMPLES} samples, not {signal.shape[-1]}")
    signal = np.ascontiguousarray(signal, np.complex128 if signal.dtype.kind == "c" else np.float64)
    return signal if signal.flags.aligned else signal.copy()


def require_positive(value: float, name: str) -> None:
    if not 0 < value < math.inf:
        raise NoctuleError(f"{name} must be positive and finite, not {value}")


def range_cell_m(sample_rate_hz: float, slope_hz_per_s: float, samples: int) -> float:
    """The range of one FFT bin, which is the range resolution."""
    require_positive(sample_rate_hz, "sample_rate_hz")
    require_positive(slope_hz_per_s, "the size of slope_hz_per_s")
    return LIGHT_MPS * sample_rate_hz / (2 * slope_hz_per_s * max(samples, 1))


def peak_scale(rows: Signal) -> Floats:
    """Each row's largest magnitude, never 0. Dividing by it keeps powers from overflowing."""
    if (peaks := finite_peaks(rows.view(np.float64))) is None:
        raise NoctuleError("the signal holds NaN or infinite samples")
    return peaks


@lru_cache(maxsize=8)
def hann(samples: int) -> Floats:
    """The taper, symmetric about the record's middle and without zero ends."""
    taper: Floats = np.sin(np.pi * (np.arange(samples) + 0.5) / samples) ** 2
    return taper


def spectrum(rows: Signal, length: int | None = None) -> NDArray[np.complex128]:
    """The FFT of each row; one-sided for real rows."""
    return np.fft.fft(rows, length) if rows.dtype.kind == "c" else np.fft.rfft(rows, length)
