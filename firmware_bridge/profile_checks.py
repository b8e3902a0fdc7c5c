"""Whether a radar profile will work, and suits its job, before it is sent."""

from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.radar_profile import HEADER_BYTES, RadarProfile

BITS_PER_BYTE = 10  # with the start and stop bits
POINT_BYTES = 20
LOW_POWER_POINT_BYTES = 10
FEW_POINTS = 30
WALKER_MPS = 1.4
COARSEST_DOPPLER_MPS = WALKER_MPS / 3  # any coarser, and a walker who crosses the beam looks like the walls


def check_profile(profile: RadarProfile, baud: int | None = None, own_speed_mps: float = 0.0) -> list[str]:
    """Refuses a profile that would halt the radar, and returns warnings about one that may disappoint."""
    warnings = []
    room = point_room(profile, baud)
    if profile.sends_points and room < FEW_POINTS:
        warnings.append(f"the UART has room for only {room} points a frame; with more, the radar stops or drops frames")
    if not profile.sends_points and not profile.low_power:
        warnings.append("guiMonitor turns the points off, so there will be nothing to track")
    if profile.velocity_resolution_mps > COARSEST_DOPPLER_MPS:
        warnings.append(
            f"Doppler bins are {profile.velocity_resolution_mps:.2f} m/s wide, so a slow walker looks still; "
            "use more loops in frameCfg, or a longer idle time"
        )
    if own_speed_mps > profile.max_speed_mps:
        warnings.append(
            f"Doppler wraps around at {profile.max_speed_mps:.1f} m/s, below the radar's own {own_speed_mps:g} m/s; "
            "use shorter chirps or fewer transmitters"
        )
    return warnings


def point_room(profile: RadarProfile, baud: int | None = None) -> int:
    """How many points fit into each frame period, beside the rest of the output."""
    baud = baud or profile.data_baud
    spare_bytes = []
    for chirps, extra_bytes in zip(profile.subframes, profile.extra_bytes, strict=True):
        needed, available = HEADER_BYTES + extra_bytes, int(baud / BITS_PER_BYTE * chirps.period_s)
        if needed > available:
            raise NoctuleError(
                f"the profile asks for {needed} bytes a frame, but {baud} baud carries {available} in "
                f"{chirps.period_s * 1e3:g} ms, and the radar would halt; turn the heat maps off in guiMonitor"
            )
        spare_bytes.append(available - needed)
    return min(spare_bytes) // (LOW_POWER_POINT_BYTES if profile.low_power else POINT_BYTES)
