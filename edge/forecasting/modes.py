"""ISVMD as a causal stage: each sample is decomposed together with earlier ones only."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from noctule.edge.core.schema import convert
from noctule.edge.dsp.isvmd import isvmd_batch
from noctule.edge.dsp.settings import IsvmdSettings
from noctule.edge.dsp.signals import MIN_SAMPLES, as_signal
from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.frames import Floats

DEFAULT_MODES = 3
LONGEST_WINDOW = 4096
SAMPLES_PER_BATCH = 1 << 18


def causal_isvmd(series: ArrayLike, window: int = 32, **settings: Any) -> Floats:
    """Modes (max_modes, N) of a real series, the trend first. Column n rests on the `window` samples up to n.

    Their sum is the series without its noise. `settings` are those of `IsvmdSettings`.
    """
    chosen = convert({"max_modes": DEFAULT_MODES, **settings}, IsvmdSettings)
    values = as_signal(series, (1,))
    if values.dtype.kind == "c":
        raise NoctuleError("the series must be real")
    if not MIN_SAMPLES <= window <= LONGEST_WINDOW:
        raise NoctuleError(f"the window must be {MIN_SAMPLES} to {LONGEST_WINDOW} samples long, not {window}")
    modes = np.empty((chosen.max_modes, len(values)))
    if len(values):
        windows = np.lib.stride_tricks.sliding_window_view(np.pad(values, (window - 1, 0), "edge"), window)
        batch = SAMPLES_PER_BATCH // window
        for start in range(0, len(values), batch):
            found = isvmd_batch(windows[start : start + batch], settings=chosen)
            modes[:, start : start + batch] = found.modes[..., -1].real.T
    return modes


def mode_features(windows: Floats, settings: IsvmdSettings) -> Floats:
    """The ELM's extra inputs (N, 4 * max_modes), from tracks' histories (N, 2, samples): values and slopes."""
    modes = isvmd_batch(windows.reshape(-1, windows.shape[-1]), settings=settings).modes.real
    ends = np.concatenate((modes[..., -1], 4 * (modes[..., -1] - modes[..., -2])), axis=1)
    features: Floats = np.tanh(4 * ends).reshape(len(windows), -1)
    return features
