"""Whether a radar profile will work, and suits its job, before it is sent."""

from typing import NamedTuple

from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.radar_profile import HEADER_BYTES, Demo, RadarProfile

BITS_PER_BYTE = 10  # with the start and stop bits
POINT_FRAMING_BYTES = 48  # the points' own headers, and padding
FEW_POINTS = 30
WALKER_MPS = 1.4
COARSEST_DOPPLER_MPS = WALKER_MPS / 3  # any coarser, and a walker who crosses the beam looks like the walls
OVERRUN = (
    "TI's demo halts when a frame has more points than it has time to send. Reset the board; if it recurs, "
    "lengthen the period in frameCfg or turn on peak grouping in cfarCfg"
)


class Costs(NamedTuple):
    """What a demo spends on a frame after its chirps."""

    point_bytes: int
    bits_per_byte: float  # with the pauses between bytes
    frame_s: float = 0.0
    cell_s: float = 0.0  # for each range bin, Doppler bin and antenna
    point_s: float = 0.0
    sends_during_chirps: bool = False


# The slowest times that real radars report in their statistics, rounded up. No xWRL6844 or AWR2944 is among them.
COSTS: dict[Demo, Costs] = {
    "dsp": Costs(20, 10.4, cell_s=0.14e-6, point_s=25e-6),
    "accelerator": Costs(20, 10.4, cell_s=0.05e-6, point_s=130e-6),
    "xwrl6432": Costs(10, 11, frame_s=0.025, point_s=200e-6),
    "xwrl6844": Costs(20, 11, cell_s=0.05e-6, point_s=130e-6),
    "awr2944": Costs(20, 10.4, sends_during_chirps=True),
}


def check_profile(profile: RadarProfile, baud: int | None = None, own_speed_mps: float = 0.0) -> list[str]:
    """Refuses a profile that would halt the radar, and returns warnings about one that may disappoint."""
    warnings = list(profile.notes)
    if profile.not_understood:
        unused = "range and speed" if profile.period_known else "range, speed and frame rate"
        return [f"this kind of profile is not understood, as {profile.not_understood}; its {unused} are not used"]
    room = point_room(profile, baud)
    if profile.sends_points and room is not None and room < FEW_POINTS:
        warnings.append(
            f"a frame has time for only {room} points; with more, the radar halts or drops frames. "
            "Lengthen the period in frameCfg"
        )
    if not profile.sends_points and not profile.one_port:
        warnings.append("guiMonitor turns the points off, so there will be nothing to track")
    if profile.sends_points and not profile.measures_doppler:
        warnings.append("every point's Doppler will be 0, which loses tracks; set argument 4 of sigProcChainCfg to 2")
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


def point_room(profile: RadarProfile, baud: int | None = None) -> int | None:
    """How many points can be found and sent between a frame's chirps and the next one's. None for other firmware."""
    costs, baud = COSTS.get(profile.demo), baud or profile.data_baud
    if costs is None or profile.not_understood:
        return None
    byte_s, rooms = costs.bits_per_byte / baud, []
    for chirps, extra_bytes in zip(profile.subframes, profile.extra_bytes, strict=True):
        chirps_s = chirps.loops * chirps.loop_s
        if chirps_s > chirps.period_s:
            raise NoctuleError(
                f"the chirps take {chirps_s * 1e3:.3g} ms, but a frame lasts {chirps.period_s * 1e3:g} ms; "
                "lengthen the period in frameCfg"
            )
        free_s = chirps.period_s - (0 if costs.sends_during_chirps else chirps_s)
        # Only what is sure to halt the radar is refused. The low-power demos may just drop frames.
        limit_s = chirps.period_s if profile.low_power else free_s
        needed, available = HEADER_BYTES + extra_bytes, int(baud / BITS_PER_BYTE * limit_s)
        if needed > available:
            raise NoctuleError(
                f"the profile asks for {needed} bytes a frame, but {baud} baud carries {available} in the "
                f"{limit_s * 1e3:.3g} ms that are free, and the radar would halt; turn the heat maps off in guiMonitor"
            )
        processing_s = costs.frame_s + costs.cell_s * chirps.range_bins * chirps.doppler_bins * chirps.antennas
        spare_s = free_s - processing_s - (needed + POINT_FRAMING_BYTES) * byte_s
        rooms.append(int(spare_s / (costs.point_s + costs.point_bytes * byte_s)))
    return max(0, min(rooms))
