"""What a TI radar's .cfg file says about its raw samples."""

import contextlib
import math
from typing import Any

from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.radar_profile import RadarProfile
from noctule.firmware_bridge.raw import boards


def describe_profile(profile: RadarProfile, board: str | None = None) -> dict[str, Any]:
    """Values for a `Description`. `board` overrides what the profile shows of its board."""
    if len(profile.subframes) > 1:
        raise NoctuleError("raw captures with subframes are not supported")
    if profile.not_understood:
        raise NoctuleError(
            f"this kind of profile is not understood, as {profile.not_understood}; "
            "leave it out, and describe the capture in the settings' [cube]"
        )
    chirps = profile.subframes[0]
    receiver_mask = int(_last(profile, "channelCfg")[0])
    receivers = [index for index in range(receiver_mask.bit_length()) if receiver_mask >> index & 1]
    transmitters = chirps.antennas // len(receivers)
    # adcbufCfg ends with: samples swapped, receivers apart, chirp threshold. Without it, the demos' values hold.
    swapped, apart = [1, 1, 1, *_last(profile, "adcbufCfg")][-3:-1]
    values = {
        "start_hz": chirps.sweep.start_hz,
        "slope_hz_per_s": chirps.sweep.slope_hz_per_s,
        "sample_rate_hz": chirps.sweep.sample_rate_hz,
        "chirp_s": chirps.loop_s / transmitters,
        "samples": chirps.samples,
        "loops": chirps.loops,
        "transmitters": transmitters,
        "receivers": len(receivers),
        "sample_order": "real" if chirps.real else "qi" if swapped else "iq",
        "lanes": 2 if apart else 4,
    }
    if not profile.low_power:
        return values | _antennas(profile, board, receivers)
    # The transmitters take their turns within a burst, however far apart the bursts are.
    chirp_s = (_last(profile, "chirpTimingCfg")[0] + _last(profile, "chirpComnCfg")[5]) * 1e-6
    return values | {"chirp_s": chirp_s, "loop_s": chirps.loop_s, "antennas": None}


def _antennas(profile: RadarProfile, board: str | None, receivers: list[int]) -> dict[str, Any]:
    if profile.subframes[0].phase_coded:  # its chirps are sums and differences of antennas
        return {"antennas": None}
    across, up = _last(profile, "antGeometry0"), _last(profile, "antGeometry1")
    if across and len(across) == len(up):
        inverted = tuple(index for index, sign in enumerate(_last(profile, "antPhaseRot")[: len(up)]) if sign < 0)
        return {"antennas": tuple(zip(across, up, strict=True)), "inverted": inverted}
    frame = _last(profile, "frameCfg")
    turns = [
        line for line in sorted(_all(profile, "chirpCfg")) if frame and frame[0] <= line[1] and line[0] <= frame[1]
    ]
    masks = list(dict.fromkeys(int(line[7]) for line in turns if len(line) > 7))
    signs = _last(profile, "compRangeBiasAndRxChanPhase")[1::2]
    names = {board} if board else boards.names_in(profile.remarks, signs)
    return boards.describe(names, profile.sweep.start_hz, masks, receivers)


def _all(profile: RadarProfile, name: str) -> list[list[float]]:
    lines = [words for words in map(str.split, profile.commands) if words[0] == name]
    with contextlib.suppress(ValueError):
        arguments = [[float(word) for word in words[1:]] for words in lines]
        if math.isfinite(sum(map(sum, arguments))):
            return arguments
    raise NoctuleError(f"the arguments of the profile's {name} line must be numbers")


def _last(profile: RadarProfile, name: str) -> list[float]:
    return (_all(profile, name) or [[]])[-1]
