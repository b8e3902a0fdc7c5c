"""The tracker's settings that follow from a TI radar's chirp profile."""

import math

import msgspec

from noctule.edge.tracking.settings import TrackerSettings
from noctule.firmware_bridge.radar_profile import RadarProfile

NOISE_PER_RESOLUTION = 0.5
ONE_ANTENNA_NOISE_RAD = math.radians(16)
MIN_AZIMUTH_NOISE_RAD = math.radians(2)  # arrays with more antennas spend them on elevation


def settings_for_profile(settings: TrackerSettings, profile: RadarProfile) -> TrackerSettings:
    """Fills in what is unset with what the profile implies."""
    antennas = min(chirps.antennas for chirps in profile.subframes)
    speeds_mps = {chirps.max_speed_mps for chirps in profile.subframes}
    wraps = len(speeds_mps) == 1 and not _firmware_unwraps(profile)
    implied = {
        "range_noise_m": NOISE_PER_RESOLUTION * profile.range_resolution_m,
        "azimuth_noise_rad": max(ONE_ANTENNA_NOISE_RAD / antennas, MIN_AZIMUTH_NOISE_RAD),
        "doppler_noise_mps": NOISE_PER_RESOLUTION * profile.velocity_resolution_mps,
        "max_doppler_mps": profile.max_speed_mps if wraps else None,
        "doppler_step_mps": min(chirps.doppler_step_mps for chirps in profile.subframes),
        "max_range_m": profile.max_range_m,
    }
    unset = {name: value for name, value in implied.items() if getattr(settings, name) is None}
    return msgspec.structs.replace(settings, **unset)


def _firmware_unwraps(profile: RadarProfile) -> bool:
    return any(words[0] == "extendedMaxVelocity" and words[-1] == "1" for words in map(str.split, profile.commands))
