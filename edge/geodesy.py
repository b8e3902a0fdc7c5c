"""The world frame: east, north and up in metres from an origin on the WGS84 ellipsoid.

Altitudes are above mean sea level, as receivers and autopilots give them: over a site the geoid is level.
The tests hold this to pymap3d, whose inverse takes 65 µs a call and whose import would slow the node's start.
"""

import math
from functools import lru_cache

import numpy as np

from noctule.firmware_bridge.frames import Floats

_MAJOR_M = 6378137.0
_MINOR_M = _MAJOR_M * (1 - 1 / 298.257223563)
_FOCAL_M2 = _MAJOR_M**2 - _MINOR_M**2


class WorldFrame:
    """Converts through Earth-centred coordinates, with the origin's share of the work done once."""

    def __init__(self, origin: tuple[float, float, float]) -> None:
        self.origin = origin  # latitude, longitude, altitude
        self._centre_m = np.array(_earth_centred(*origin))
        self._axes = _local_axes(*origin[:2])

    def to_local(self, lat: float, lon: float, alt: float) -> Floats:
        """An unknown (NaN) altitude is taken as the origin's."""
        earth_m = _earth_centred(lat, lon, self.origin[2] if math.isnan(alt) else alt)
        local_m: Floats = (earth_m - self._centre_m).dot(self._axes)
        return local_m

    def to_geodetic(self, positions_m: Floats) -> Floats:
        """(N, 3) positions to (N, 3) latitude, longitude and altitude."""
        earth_m = positions_m @ self._axes.T + self._centre_m
        return np.array([_geodetic(*each) for each in earth_m.tolist()]).reshape(-1, 3)

    def axes_at(self, lat: float, lon: float) -> Floats:
        """East, north and up at that place, as columns in this frame. `vector @ axes` is a vector's local form."""
        return self._axes.T @ _local_axes(lat, lon)

    def placing_of(self, other: "WorldFrame") -> tuple[Floats, Floats]:
        """The rotation and offset that carry the other frame's positions into this one."""
        return self._axes.T @ other._axes, (other._centre_m - self._centre_m) @ self._axes


def _local_axes(lat: float, lon: float) -> Floats:
    lat, lon = math.radians(lat), math.radians(lon)
    sin_lat, cos_lat, sin_lon, cos_lon = math.sin(lat), math.cos(lat), math.sin(lon), math.cos(lon)
    return np.array(
        [
            [-sin_lon, -sin_lat * cos_lon, cos_lat * cos_lon],
            [cos_lon, -sin_lat * sin_lon, cos_lat * sin_lon],
            [0.0, cos_lat, sin_lat],
        ]
    )


def _earth_centred(lat: float, lon: float, alt: float) -> tuple[float, float, float]:
    cosine, sine = math.cos(math.radians(lat)), math.sin(math.radians(lat))
    radius_m = math.hypot(_MAJOR_M * cosine, _MINOR_M * sine)
    level_m, z = (_MAJOR_M**2 / radius_m + alt) * cosine, (_MINOR_M**2 / radius_m + alt) * sine
    return level_m * math.cos(math.radians(lon)), level_m * math.sin(math.radians(lon)), z


def _geodetic(x: float, y: float, z: float) -> tuple[float, float, float]:
    """Bowring's formula."""
    level_m = math.hypot(x, y)
    reduced = math.atan2(z * _MAJOR_M, level_m * _MINOR_M)
    lat = math.atan2(
        z + _FOCAL_M2 / _MINOR_M * math.sin(reduced) ** 3, level_m - _FOCAL_M2 / _MAJOR_M * math.cos(reduced) ** 3
    )
    cosine, sine = math.cos(lat), math.sin(lat)
    alt = level_m * cosine + z * sine - math.hypot(_MAJOR_M * cosine, _MINOR_M * sine)
    return math.degrees(lat), math.degrees(math.atan2(y, x)), alt


@lru_cache(maxsize=1024)
def world_at(origin: tuple[float, float, float]) -> WorldFrame:
    return WorldFrame(origin)
