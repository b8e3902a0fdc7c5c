"""Tracks with truth, cut into the windows that a filter model takes, and the paper's metrics on them."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from noctule.edge.inference._window import describe_windows
from noctule.edge.inference.model import Model
from noctule.edge.inference.settings import FilterProperties
from noctule.firmware_bridge.frames import Floats

# A track is an array with a row for each measurement. Each slice is east and north.
TIME, MEASURED, SENSOR, FILTERED, VELOCITY, TRUTH = 0, *(slice(start, start + 2) for start in range(1, 11, 2))
COLUMNS = TRUTH.stop


@dataclass(frozen=True)
class Windows:
    rows: Floats  # (N, L, COLUMNS)
    features: NDArray[np.float32]  # (N, L, 16)
    axes: Floats  # (N, L, 2, 2): from a correction to metres

    def for_training(self) -> list[NDArray[np.float32]]:
        """The features, the true corrections, and each axis's share of its measurement's variance."""
        variances = np.square(self.axes).sum(axis=-1)
        needed_m = self.rows[..., TRUTH] - self.rows[..., MEASURED]
        corrections = np.einsum("nlij,nlj->nli", self.axes, needed_m) / variances
        shares = variances / variances.sum(axis=-1, keepdims=True)
        return [self.features, corrections.astype(np.float32), shares.astype(np.float32)]

    def errors_m(self, model: Model) -> Floats:
        """Estimate minus truth, (N, L, 2). Only the last of each window is causal."""
        moved_m = np.einsum("nli,nlij->nlj", model(window=self.features)["correction"], self.axes)
        return np.asarray(self.rows[..., MEASURED] + moved_m - self.rows[..., TRUTH])


def cut(tracks: Iterable[Floats], length: int, properties: FilterProperties, stride: int = 1) -> Windows:
    """Every `stride`th window. Each track starts at another offset, so that all ages are covered."""
    pieces = [
        sliding_window_view(track, length, axis=0)[index % stride :: stride].transpose(0, 2, 1)
        for index, track in enumerate(tracks)
        if len(track) >= length
    ]
    rows = np.concatenate(pieces)
    return Windows(rows, *describe_windows(np.ascontiguousarray(rows[..., : TRUTH.start]), properties))


def paper_metrics(errors_m: Floats) -> dict[str, float]:
    """Equations 62 to 65, the first with its missing root. All but the distance are for one axis."""
    mse_m2 = float(np.square(errors_m).mean())
    return {
        "distance_m": float(np.linalg.norm(errors_m, axis=-1).mean()),
        "mse_m2": mse_m2,
        "mae_m": float(np.abs(errors_m).mean()),
        "rmse_m": mse_m2**0.5,
    }
