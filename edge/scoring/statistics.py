"""Errors summed up in fixed memory."""

import numpy as np
from numpy.typing import NDArray

from noctule.edge.scoring.results import Errors
from noctule.firmware_bridge.frames import Floats

CHI_SQUARED_95 = {1: 3.841, 2: 5.991, 3: 7.815}  # by degrees of freedom
_EDGES_M = np.geomspace(1e-6, 1e8, 6500)  # half a percent apart


def is_inside(errors: Floats, covariances: Floats) -> NDArray[np.bool_]:
    """Whether the 95% regions of covariances (..., D, D) hold errors (..., D)."""
    try:
        weighted = np.linalg.solve(covariances, errors[..., None])
    except np.linalg.LinAlgError:
        weighted = np.linalg.solve(covariances + 1e-12 * np.eye(errors.shape[-1]), errors[..., None])
    return np.asarray((errors * weighted[..., 0]).sum(axis=-1) < CHI_SQUARED_95[errors.shape[-1]])


class ErrorHistogram:
    """The mean, RMS and maximum are exact, and the percentiles good to half a percent."""

    def __init__(self) -> None:
        self._counts = np.zeros(len(_EDGES_M) + 1, np.int64)
        self._sum_m = self._squares_m2 = self._largest_m = 0.0
        self._with_region = self._inside = 0

    def add(self, errors_m: Floats, covariances: Floats) -> None:
        """(N, 2), and (N, 2, 2) with NaN for none."""
        lengths_m = np.hypot(*errors_m.T)
        self._counts += np.bincount(_EDGES_M.searchsorted(lengths_m), minlength=len(self._counts))
        self._sum_m += float(lengths_m.sum())
        self._squares_m2 += float(lengths_m @ lengths_m)
        self._largest_m = float(lengths_m.max(initial=self._largest_m))
        stated = ~np.isnan(covariances[:, 0, 0])
        self._with_region += int(stated.sum())
        self._inside += int(is_inside(errors_m[stated], covariances[stated]).sum())

    def summary(self) -> Errors:
        if not (count := int(self._counts.sum())):
            return Errors()
        bins = self._counts.cumsum().searchsorted([0.5 * count, 0.95 * count])
        median_m, p95_m = np.append(_EDGES_M, np.inf)[bins].clip(max=self._largest_m).tolist()
        inside = self._inside / self._with_region if self._with_region else np.nan
        rms_m = (self._squares_m2 / count) ** 0.5
        return Errors(count, self._sum_m / count, rms_m, median_m, p95_m, self._largest_m, inside)
