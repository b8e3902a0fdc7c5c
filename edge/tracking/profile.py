"""The tracker's settings that follow from a TI radar's chirp profile."""

import math

import msgspec

from noctule.edge.tracking.settings import TrackerSettings
from noctule.firmware_bridge.radar_profile import RadarProfile

NOISE_PER_RESOLUTION = 0.5
ONE_ANTENNA_NOISE_RAD = math.radians(16)
MIN_AZIMUTH_NOISE_RAD = math.radians(2)  # arrays with more antennas spend them on elevation


def settings_for_profile(settings: TrackerSettings, profile: RadarProfile) -> TrackerSettings:
    """Replaces the defaults with what the profile implies. Settings that differ from their defaults stay."""
    antennas = min(chirps.antennas for chirps in profile.subframes)
    speeds_mps = {chirps.max_speed_mps for chirps in profile.subframes}
    implied = {
        "range_noise_m": NOISE_PER_RESOLUTION * profile.range_resolution_m,
        "azimuth_noise_rad": max(ONE_ANTENNA_NOISE_RAD / antennas, MIN_AZIMUTH_NOISE_RAD),
        "doppler_noise_mps": NOISE_PER_RESOLUTION * profile.velocity_resolution_mps,
        "max_doppler_mps": profile.max_speed_mps if len(speeds_mps) == 1 else None,
        "max_range_m": profile.max_range_m,
    }
    defaults = TrackerSettings()
    unset = {name: value for name, value in implied.items() if getattr(settings, name) == getattr(defaults, name)}
    return msgspec.structs.replace(settings, **unset)
