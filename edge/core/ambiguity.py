"""Two places that both fit a beacon's levels, and the flight that tells them apart."""

import math

import msgspec
import numpy as np

from noctule.firmware_bridge.frames import Floats


class Candidate(msgspec.Struct, eq=False, gc=False):
    position_m: Floats  # (3,)
    weight: float  # the probability that the beacon is this place, and not the other
    radius_m: float  # of the circle that then holds it with a probability of 95%


class Ambiguity(msgspec.Struct, eq=False, gc=False):
    """The advice is to fly from the receiver to the first place: the level rises if the beacon is there."""

    places: tuple[Candidate, Candidate]
    receiver_m: Floats  # (3,), at the latest reading

    @property
    def bearing_deg(self) -> float:
        """Clockwise from north."""
        return math.degrees(math.atan2(*(self.places[0].position_m - self.receiver_m)[:2])) % 360

    @property
    def distance_m(self) -> float:
        return float(np.hypot(*(self.places[0].position_m - self.receiver_m)[:2]))
