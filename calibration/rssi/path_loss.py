"""Each anchor's law: a level that falls with the logarithm of distance."""

from typing import NamedTuple

import numpy as np

from noctule.calibration.robust import robust_sigma
from noctule.edge.rssi.site import EXPONENT
from noctule.firmware_bridge.frames import Floats

EXPONENT_SPREAD = 0.7  # among a site's anchors: what holds a law that few distances support
EXPONENT_RANGE = (0.3, 8.0)
HUBER = 1.5  # standard deviations, past which a spot's pull stops growing
ROUNDS = 8
LEAST_SIGMA_DB = 0.05


class Law(NamedTuple):
    power_dbm: float
    exponent: float
    sigma_db: float  # of the spots about it

    def dbm(self, loss_db: Floats) -> Floats:
        return self.power_dbm - self.exponent * loss_db


def loss_db(anchor_m: Floats, positions_m: Floats, near_m: float) -> Floats:
    """10 log10 of the distance, as the node works it out. An unknown height adds nothing."""
    offsets_m = np.nan_to_num(positions_m - anchor_m)
    loss: Floats = 5 * np.log10((offsets_m**2).sum(axis=-1) + near_m**2)
    return loss


def fit_law(loss: Floats, dbm: Floats, usual_exponent: float = EXPONENT) -> Law:
    """Huber's regression, by reweighting."""
    residuals = dbm + usual_exponent * loss
    residuals = residuals - np.median(residuals)
    for _ in range(ROUNDS):
        sigma_db = max(robust_sigma(residuals), LEAST_SIGMA_DB)
        weights = HUBER / np.maximum(np.abs(residuals) / sigma_db, HUBER)
        mean_loss, mean_dbm = weights @ loss / weights.sum(), weights @ dbm / weights.sum()
        levers, stiffness = weights * (loss - mean_loss), (sigma_db / EXPONENT_SPREAD) ** 2
        exponent = (stiffness * usual_exponent - levers @ dbm) / (stiffness + levers @ loss)
        exponent = min(max(exponent, EXPONENT_RANGE[0]), EXPONENT_RANGE[1])
        law = Law(float(mean_dbm + exponent * mean_loss), float(exponent), sigma_db)
        residuals = dbm - law.dbm(loss)
    return law
