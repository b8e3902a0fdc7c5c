"""How often a tag is heard, and what is known of a rare one between its transmissions."""

from dataclasses import dataclass

import numpy as np

from noctule.firmware_bridge.frames import Floats

ONE_TRANSMISSION_S = 2.0  # different anchors' packets within this are taken for one transmission
KEPT_GAPS = 8  # a rare tag may send so many retries in a row
RARE_GAP_S = 30.0
MISSED_GAPS = 3  # of its longest recent gap: the silence after which a tag is taken to have gone
STRAIGHT_S = 60.0  # how long a silent tag is taken to keep one course


class Cadence:
    """The latest gaps between a tag's transmissions."""

    __slots__ = ("_first_anchor", "_sent_s", "gaps_s", "heard_s", "lone", "often", "patience_s", "rare")

    def __init__(self, t: float, anchor: str | None) -> None:
        self.heard_s = self._sent_s = t
        self._first_anchor = anchor  # to hear the latest transmission
        self.gaps_s: tuple[float, ...] = ()
        self.patience_s = 0.0  # the silence that those gaps excuse
        self.rare = self.often = False  # neither, until the gaps show which
        self.lone = True  # until two anchors hear one transmission

    def hear(self, t: float, anchor: str | None) -> None:
        if self.lone and anchor != self._first_anchor and t - self._sent_s <= ONE_TRANSMISSION_S:
            self.lone = False
        if t <= self.heard_s:
            return
        if anchor == self._first_anchor or t - self._sent_s > ONE_TRANSMISSION_S:
            self.gaps_s = (t - self._sent_s, *self.gaps_s[: KEPT_GAPS - 1])
            self._sent_s, self._first_anchor, longest_s = t, anchor, max(self.gaps_s)
            self.patience_s, self.rare = MISSED_GAPS * longest_s, longest_s > RARE_GAP_S
            self.often = not self.rare and len(self.gaps_s) == KEPT_GAPS
        self.heard_s = t

    def only_before(self, t: float) -> bool:
        """Whether there has been one transmission, and that before `t`."""
        return not self.gaps_s and self.heard_s < t


@dataclass(frozen=True, slots=True)
class LastPlace:
    """A place that stays, in a region that grows as a random walk's does until it takes in the whole site."""

    t: float
    position_m: Floats
    covariance: Floats
    speed_mps: float  # a typical tag's
    diagonal_m: float  # of the site

    def report(self, t: float, states: Floats, covariances: Floats, row: int) -> None:
        walked_m2 = min(self.speed_mps**2 * STRAIGHT_S * max(t - self.t, 0.0), (self.diagonal_m / 2) ** 2)
        states[row, :2] = self.position_m
        covariances[row, :2, :2] = self.covariance + walked_m2 * np.eye(2)
        covariances[row, 3, 3] = covariances[row, 4, 4] = self.speed_mps**2
