"""Two places that both fit a beacon's levels, and the flight that tells them apart."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from noctule.firmware_bridge.frames import Floats

if TYPE_CHECKING:
    from noctule.edge.core.geodesy import WorldFrame


class Candidate(msgspec.Struct, eq=False, gc=False):
    position_m: Floats  # (3,)
    weight: float  # the probability that the beacon is here, and not at the other place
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

    @property
    def points_m(self) -> Floats:
        """(3, 3): both places, then the receiver."""
        return np.array([*(place.position_m for place in self.places), self.receiver_m])

    def nearer(self, position_m: Floats) -> Candidate:
        return min(self.places, key=lambda place: math.dist(place.position_m, position_m))

    def moved(self, to_frame: Callable[[Floats], Floats]) -> "Ambiguity":
        """In another frame. The function takes and gives (N, 3) positions."""
        *places_m, receiver_m = to_frame(self.points_m)
        first, second = (
            Candidate(position_m, place.weight, place.radius_m)
            for position_m, place in zip(places_m, self.places, strict=True)
        )
        return Ambiguity((first, second), receiver_m)

    def as_text(self, world: "WorldFrame | None") -> str:
        if world:
            spelt = [f"{lat:.6f}, {lon:.6f}" for lat, lon, _ in world.to_geodetic(self.points_m[:2])]
        else:
            spelt = [f"{east:.0f} m east, {north:.0f} m north" for east, north, _ in self.points_m[:2]]
        first, second = (f"{text} ({place.weight:.0%})" for text, place in zip(spelt, self.places, strict=True))
        leg = f"{self.distance_m:.0f} m on bearing {round(self.bearing_deg) % 360:03}°"
        return f"two places fit: {first} or {second}; to tell them apart, fly {leg}, to the first"
