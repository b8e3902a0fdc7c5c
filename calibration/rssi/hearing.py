"""What one anchor heard in a survey."""

from dataclasses import dataclass

import numpy as np

from noctule.calibration.robust import robust_sigma
from noctule.calibration.rssi.path_loss import Law, fit_law, loss_db
from noctule.calibration.rssi.survey import Indices, group_means, group_quantiles
from noctule.firmware_bridge.frames import Floats

STRONG_OUTLIER, WEAK_OUTLIER = 4.5, 7.0  # in standard deviations: fades are deep, peaks are not
ROUNDING_DB = 1.0
LOUD_SHARE = 0.05  # of the packets, at the strongest spots: the rest may lie on the noise floor, and hardly vary
CONFIRMING_PACKETS = 3  # a spot with so many vouches for those near its median
LEVEL_ORDER = 2  # of the mean of powers that gives a spot's level
LEANING_PACKETS = (10, 30)  # a spot with fewer takes its plain mean, and one with more leans fully


@dataclass(frozen=True, slots=True)
class Hearing:
    name: str
    position_m: Floats  # the anchor's
    places_m: Floats  # (N, 3), a row a packet
    dbm: Floats
    t: Floats  # NaN if unknown
    spot: Indices  # numbered without gaps

    @property
    def spots_m(self) -> Floats:
        return np.column_stack([group_means(self.spot, axis) for axis in self.places_m.T])

    def rough_law(self, near_m: float) -> tuple[Law, float]:
        """A law through the spots' medians, and the sum of their distances from it."""
        loss, medians = loss_db(self.position_m, self.spots_m, near_m), group_quantiles(self.spot, self.dbm, 0.5)
        law = fit_law(loss, medians)
        return law, float(np.abs(medians - law.dbm(loss)).sum())

    def residuals(self, law: Law, near_m: float) -> Floats:
        return self.dbm - law.dbm(loss_db(self.position_m, self.places_m, near_m))

    def without_outliers(self, near_m: float) -> "Hearing":
        residuals = self.residuals(self.rough_law(near_m)[0], near_m)
        residuals -= np.median(residuals)
        local = group_quantiles(self.spot, residuals, 0.5) * (np.bincount(self.spot) >= CONFIRMING_PACKETS)
        spots_dbm = group_quantiles(self.spot, self.dbm, 0.5)[self.spot]
        loud = spots_dbm >= np.quantile(spots_dbm, 1 - LOUD_SHARE)
        sigma_db = max(robust_sigma(residuals), robust_sigma(residuals[loud] - np.median(residuals[loud])), ROUNDING_DB)
        scaled = np.array([residuals, residuals - local[self.spot]]) / sigma_db
        kept = ((scaled < STRONG_OUTLIER) & (scaled > -WEAK_OUTLIER)).any(axis=0)
        spot = np.unique(self.spot[kept], return_inverse=True)[1]
        return Hearing(self.name, self.position_m, self.places_m[kept], self.dbm[kept], self.t[kept], spot)

    def levels(self, law: Law, near_m: float) -> Floats:
        """Each spot's level above the law, by a mean that leans to its strong packets if it has many.

        A fade on one channel belongs to the very point, whereas the strong packets tell of its surroundings.
        """
        residuals = self.residuals(law, near_m)
        means = group_means(self.spot, residuals)
        powers = 10 ** (LEVEL_ORDER * (residuals - means[self.spot]) / 10)
        leans = 10 / LEVEL_ORDER * np.log10(group_means(self.spot, powers))
        trust = np.interp(np.bincount(self.spot), LEANING_PACKETS, (0, 1))
        levels: Floats = means + trust * (leans - trust @ leans / (trust.sum() or 1))
        return levels
