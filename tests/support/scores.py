"""Whether a 95% region holds the truth."""

import numpy as np

CHI_SQUARED_95 = {1: 3.841, 2: 5.991, 3: 7.815}  # by degrees of freedom


def is_inside(errors, covariances):
    """For errors (..., D) and their covariances (..., D, D)."""
    distances2 = (errors * np.linalg.solve(covariances, errors[..., None])[..., 0]).sum(axis=-1)
    return distances2 < CHI_SQUARED_95[errors.shape[-1]]
