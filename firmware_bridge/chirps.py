"""The chirps that a TI radar's profile asks for, and the resolution and limits that follow from them."""

from dataclasses import dataclass
from functools import reduce
from math import nan
from operator import or_

from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.frames import Sweep
from noctule.firmware_bridge.profile_commands import Commands, Line

LIGHT_MPS = 299_792_458.0
MAX_CHIRPS = 512
MAX_SUBFRAMES = 4
AWR2944_FRAME_ARGUMENTS = 8  # the sample count comes before the period
LOW_POWER_FRAME_ARGUMENTS = 6
UNKNOWN_MODULATIONS = ("ddmPhaseShiftAntOrder", "bpmCfgAdvanced", "advChirpCfg", "contModeCfg")


@dataclass(frozen=True, slots=True)
class Chirps:
    """The chirps of one frame, or of one subframe."""

    sweep: Sweep
    samples: int
    real: bool  # only half of the spectrum is range
    antennas: int  # a loop's chirps times the receivers
    loops: int  # Doppler samples
    loop_s: float
    period_s: float
    transmitter_mask: int = 0
    phase_coded: bool = False  # transmitters fire together, and are told apart by their signs
    extended_speed: bool = False  # the firmware unwraps Doppler once, from the angles
    not_understood: str = ""  # why the figures here may be wrong

    @property
    def bandwidth_hz(self) -> float:
        return abs(self.sweep.slope_hz_per_s) * self.samples / self.sweep.sample_rate_hz

    @property
    def range_resolution_m(self) -> float:
        return LIGHT_MPS / (2 * self.bandwidth_hz)

    @property
    def max_range_m(self) -> float:
        """The span of the range bins. The radar's IF filter weakens the last fifth or so."""
        return self.range_resolution_m * self.samples / (2 if self.real else 1)

    @property
    def range_bins(self) -> int:
        return _fft_size(self.samples) // (2 if self.real else 1)

    @property
    def doppler_bins(self) -> int:
        return _fft_size(self.loops)

    @property
    def max_speed_mps(self) -> float:
        return self._doppler_span_mps / (1 if self.extended_speed else 2)

    @property
    def velocity_resolution_mps(self) -> float:
        return self._doppler_span_mps / self.loops

    @property
    def doppler_step_mps(self) -> float:
        return nan if self.not_understood else self._doppler_span_mps / self.doppler_bins

    @property
    def _doppler_span_mps(self) -> float:
        return LIGHT_MPS / (2 * (self.sweep.start_hz + self.bandwidth_hz / 2) * self.loop_s)


def classic_subframes(commands: Commands) -> list[Chirps]:
    """Of the firmware that takes profileCfg: SDK 1 to 3, and that of the AWR2944."""
    if not commands.all("advFrameCfg") or commands.numbers("dfeDataOutputMode") == [1]:
        frame = commands.last("frameCfg")
        period_ms = frame.positive(6 if frame.arguments == AWR2944_FRAME_ARGUMENTS else 5)
        indices = range(frame.whole(1), frame.whole(2) + 1)
        return [_chirps(commands, 0, indices, frame.count(3), period_ms, frame.surplus(AWR2944_FRAME_ARGUMENTS))]
    frame, subframes = commands.last("advFrameCfg"), []
    if frame.count(1) > MAX_SUBFRAMES:
        raise NoctuleError(f"'{frame.text}': a frame has at most {MAX_SUBFRAMES} subframes")
    for index in range(frame.count(1)):
        line = commands.last("subFrameCfg", index)
        indices, period_ms = range(line.whole(3), line.whole(3) + line.count(4)), line.positive(10)
        plain = line.whole(8) == line.whole(9) == 1 and not frame.flag(2)
        unknown = line.surplus(10) if plain else "a subframe has several bursts, or a forced profile"
        subframes.append(_chirps(commands, index, indices, line.count(5), period_ms, unknown))
    return subframes


def _chirps(commands: Commands, subframe: int, indices: range, loops: int, period_ms: float, unknown: str) -> Chirps:
    defined: dict[int, Line] = {}
    for line in commands.all("chirpCfg") if len(indices) <= MAX_CHIRPS else ():
        defined |= dict.fromkeys(range(max(line.whole(1), indices.start), min(line.whole(2) + 1, indices.stop)), line)
    if not defined:
        span = f"{indices.start} to {indices.stop - 1}"
        raise NoctuleError(f"the frame uses chirps {span}, which no chirpCfg line defines")
    used = [defined[index] for index in sorted(defined)]
    ramp = commands.last("profileCfg", used[0].whole(3))
    coded, _, inverted_chirp = commands.for_subframe("bpmCfg", subframe, 3) or (0, 0, 0)
    firings = [(defined[index].whole(8), bool(coded) and index == inverted_chirp) for index in sorted(defined)]
    turns = next(n for n in range(1, len(firings) + 1) if firings == firings[:n] * (len(firings) // n))
    transmitter_mask = reduce(or_, (mask for mask, _ in firings))
    awr2944 = any(line.arguments == AWR2944_FRAME_ARGUMENTS for line in commands.all("frameCfg"))
    reasons = (
        unknown,
        ramp.surplus(14) or used[0].surplus(8),
        *(f"it uses {name}" for name in UNKNOWN_MODULATIONS if commands.all(name)),
        awr2944 and turns < transmitter_mask.bit_count() and "its transmitters are told apart by Doppler",
        len(defined) < len(indices) and "some of its chirps are not defined",
        any(line.numbers()[2:7] != [ramp.number(1), 0, 0, 0, 0] for line in used) and "its chirps differ in shape",
        turns != len(set(firings)) and "its transmitters take uneven turns",
    )
    slope_hz_per_s = ramp.positive(8) * 1e12
    start_hz = ramp.positive(2) * 1e9 + slope_hz_per_s * ramp.positive(4, least=0) * 1e-6
    return Chirps(
        Sweep(ramp.positive(11) * 1e3, slope_hz_per_s, start_hz),
        samples=ramp.count(10),
        real=any(line.whole(2) != 1 for line in commands.all("adcCfg")[-1:]),
        antennas=turns * commands.last("channelCfg").count(1).bit_count(),
        loops=len(indices) * loops // turns,
        loop_s=turns * (ramp.positive(3, least=0) + ramp.positive(5)) * 1e-6,
        period_s=period_ms / 1e3,
        transmitter_mask=transmitter_mask,
        phase_coded=bool(coded),
        extended_speed=turns > 1 and any(commands.for_subframe("extendedMaxVelocity", subframe, 1)),
        not_understood=next((reason for reason in reasons if reason), ""),
    )


def low_power_chirps(commands: Commands, *, xwrl6844: bool) -> Chirps:
    common, timing, frame, channels = map(commands.last, ("chirpComnCfg", "chirpTimingCfg", "frameCfg", "channelCfg"))
    rate_hz, slope_hz_per_s = (200e6 if xwrl6844 else 100e6) / common.count(1), timing.positive(4) * 1e12
    # The xWRL6844 has two bits for each channel.
    masks = [channels.count(position) for position in (1, 2)]
    receivers, transmitters = (max(1, ((m | m >> 1) & 0x55 if xwrl6844 else m).bit_count()) for m in masks)
    bursts, chirp_s = frame.count(4), (timing.positive(1, least=0) + common.positive(6)) * 1e-6
    reasons = (
        frame.surplus(LOW_POWER_FRAME_ARGUMENTS) or common.surplus(7) or timing.surplus(5),
        bursts > 1 and frame.count(1) > transmitters and "each of its bursts has several loops",
    )
    return Chirps(
        Sweep(rate_hz, slope_hz_per_s, timing.positive(5) * 1e9 + slope_hz_per_s * timing.positive(2, 0) / rate_hz),
        samples=common.count(4),
        real=True,
        antennas=transmitters * receivers,
        loops=bursts if bursts > 1 else max(1, frame.count(1) // transmitters),
        loop_s=frame.positive(3) * 1e-6 if bursts > 1 else transmitters * chirp_s * max(1, frame.whole(2)),
        period_s=frame.positive(5) / 1e3,
        transmitter_mask=masks[1],
        phase_coded=common.whole(5) == 4,
        not_understood=next((reason for reason in reasons if reason), ""),
    )


def _fft_size(length: int) -> int:
    return 1 << (length - 1).bit_length()
