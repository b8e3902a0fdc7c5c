"""A TI radar's .cfg file: the commands to send, and the resolution, limits and output that follow from them."""

import re
from dataclasses import dataclass, field, replace
from math import isfinite
from pathlib import Path

from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.frames import Sweep

SHIPPED_PROFILES = Path(__file__).with_name("profiles")
LIGHT_MPS = 299_792_458.0
MAX_PROFILE_BYTES = 1 << 18
MAX_COMMAND_LENGTH = 254
MAX_CHIRPS = 512
DATA_BAUD = 921600
CONSOLE_BAUD = 115200
LOW_POWER_ADC_HZ = 100e6
HEADER_BYTES = 40
TLV_HEADER_BYTES = 8
STATS_BYTES = 60  # timing and temperatures
_COMMENT = re.compile(r"(?:%|#|//).*")


@dataclass(frozen=True, slots=True)
class Chirps:
    """The chirps of one frame, or of one subframe."""

    sweep: Sweep
    samples: int
    real: bool  # only half of the spectrum is range
    antennas: int  # transmitters times receivers
    loops: int  # Doppler samples
    loop_s: float
    period_s: float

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
    def max_speed_mps(self) -> float:
        return LIGHT_MPS / (4 * (self.sweep.start_hz + self.bandwidth_hz / 2) * self.loop_s)

    @property
    def velocity_resolution_mps(self) -> float:
        return 2 * self.max_speed_mps / self.loops

    @property
    def doppler_step_mps(self) -> float:
        return 2 * self.max_speed_mps / _fft_size(self.loops)


@dataclass(frozen=True, slots=True)
class RadarProfile:
    """Resolutions are those of the best subframe, limits those of the one that reaches furthest."""

    commands: tuple[str, ...]
    subframes: tuple[Chirps, ...]
    low_power: bool  # the xWRL SDK, with one port for commands and frames
    data_baud: int
    sends_points: bool
    extra_bytes: tuple[int, ...]  # of each subframe's profiles, heat maps and statistics
    remarks: str = field(default="", compare=False)  # the file's name and comments, which may name the board

    @property
    def frame_period_s(self) -> float:
        """The mean time between frames on the wire, where each subframe is one."""
        return sum(chirps.period_s for chirps in self.subframes) / len(self.subframes)

    @property
    def sweep(self) -> Sweep:
        return self.subframes[0].sweep

    @property
    def range_resolution_m(self) -> float:
        return min(chirps.range_resolution_m for chirps in self.subframes)

    @property
    def max_range_m(self) -> float:
        return max(chirps.max_range_m for chirps in self.subframes)

    @property
    def velocity_resolution_mps(self) -> float:
        return min(chirps.velocity_resolution_mps for chirps in self.subframes)

    @property
    def max_speed_mps(self) -> float:
        return max(chirps.max_speed_mps for chirps in self.subframes)


def profile_file(path: Path) -> Path:
    """The file itself or, where there is none, the shipped profile of that name."""
    shipped = SHIPPED_PROFILES / f"{path.name}.cfg"
    return shipped if not path.exists() and shipped.is_file() else path


def read_profile(path: Path | str) -> RadarProfile:
    found = profile_file(Path(path))
    if not found.exists():
        shipped = ", ".join(sorted(each.stem for each in SHIPPED_PROFILES.glob("*.cfg")))
        raise NoctuleError(f"{path}: no such file, nor one of the shipped profiles: {shipped}")
    with found.open("rb") as file:
        content = file.read(MAX_PROFILE_BYTES + 1)
    try:
        if len(content) > MAX_PROFILE_BYTES:
            raise NoctuleError(f"a radar profile may hold at most {MAX_PROFILE_BYTES >> 10} KiB")
        if b"\0" in content:
            raise NoctuleError("not UTF-8 text; a radar profile is a .cfg file of commands, saved as UTF-8")
        text = content.decode("utf-8-sig", "replace")
        return replace(parse_profile(text), remarks="\n".join((Path(path).name, *_COMMENT.findall(text))))
    except NoctuleError as error:
        raise NoctuleError(f"{path}: {error}") from None


def parse_profile(text: str) -> RadarProfile:
    lines = (_COMMENT.sub("", line).split() for line in text.splitlines())
    commands = _Commands([words for words in lines if words])
    if commands.all("chirpComnCfg"):
        return _low_power_profile(commands)
    if commands.all("profileCfg"):
        return _classic_profile(commands)
    raise NoctuleError("not a TI radar profile: it has neither a profileCfg nor a chirpComnCfg line")


class _Line:
    """One command. Its arguments count from 1, as in TI's guides."""

    def __init__(self, words: list[str]) -> None:
        self.words = words
        self.text = " ".join(words)
        if len(self.text) > MAX_COMMAND_LENGTH or not self.text.isascii():
            raise NoctuleError(f"'{self.text[:40]}': a command is at most {MAX_COMMAND_LENGTH} ASCII characters")

    def number(self, position: int) -> float:
        try:
            value = float(self.words[position])
        except (IndexError, ValueError):
            raise NoctuleError(f"'{self.text}': argument {position} must be a number") from None
        if not isfinite(value) or abs(value) >= 2**32:
            raise NoctuleError(f"'{self.text}': argument {position} is too large")
        return value

    def whole(self, position: int) -> int:
        return int(self.number(position))

    def positive(self, position: int, least: float = 1e-3) -> float:
        if self.number(position) < least:
            raise NoctuleError(f"'{self.text}': argument {position} must be at least {least:g}")
        return self.number(position)

    def count(self, position: int) -> int:
        return int(self.positive(position, least=1))

    def flag(self, position: int) -> int:
        """Older firmware has fewer of them."""
        return self.whole(position) if position < len(self.words) else 0


class _Commands:
    def __init__(self, lines: list[list[str]]) -> None:
        self._lines = [_Line(words) for words in lines]
        self.texts = tuple(line.text for line in self._lines)

    def all(self, name: str) -> list[_Line]:
        return [line for line in self._lines if line.words[0] == name]

    def last(self, name: str, key: int | None = None) -> _Line:
        """The radar keeps the last of a repeated command. `key` picks by the first argument."""
        lines = [line for line in self.all(name) if key is None or line.whole(1) == key]
        if not lines:
            raise NoctuleError(f"the profile lacks a line '{name}{'' if key is None else f' {key}'} ...'")
        return lines[-1]

    def baud(self, name: str, default: int) -> int:
        return self.last(name).count(1) if self.all(name) else default


def _classic_profile(commands: _Commands) -> RadarProfile:
    if commands.all("advFrameCfg"):
        lines = [commands.last("subFrameCfg", index) for index in range(commands.last("advFrameCfg").count(1))]
        subframes = [_chirps(commands, sub.whole(3), sub.count(4), sub.count(5), sub.positive(10)) for sub in lines]
    else:
        frame = commands.last("frameCfg")
        first, count = frame.whole(1), frame.whole(2) - frame.whole(1) + 1
        subframes = [_chirps(commands, first, count, frame.count(3), frame.positive(5))]
    outputs = [_outputs(commands, index) for index in range(len(subframes))]
    return RadarProfile(
        commands.texts,
        tuple(subframes),
        low_power=False,
        data_baud=commands.baud("configDataPort", DATA_BAUD),
        sends_points=any(flags[0] for flags in outputs),
        extra_bytes=tuple(_extra_bytes(chirps, flags) for chirps, flags in zip(subframes, outputs, strict=True)),
    )


def _chirps(commands: _Commands, first: int, count: int, loops: int, period_ms: float) -> Chirps:
    lines = commands.all("chirpCfg")
    used = [line for line in lines if line.whole(1) < first + count and line.whole(2) >= first]
    if not used or not 0 < count <= MAX_CHIRPS:
        raise NoctuleError(f"the frame uses chirps {first} to {first + count - 1}, which no chirpCfg line defines")
    ramp = commands.last("profileCfg", used[0].whole(3))
    slope_hz_per_s = ramp.positive(8) * 1e12
    start_hz = ramp.positive(2) * 1e9 + slope_hz_per_s * ramp.positive(4, least=0) * 1e-6
    transmitters = len({line.whole(8) for line in used})  # chirps that fire together act as one
    return Chirps(
        Sweep(ramp.positive(11) * 1e3, slope_hz_per_s, start_hz),
        samples=ramp.count(10),
        real=any(line.whole(2) != 1 for line in commands.all("adcCfg")[-1:]),
        antennas=transmitters * commands.last("channelCfg").count(1).bit_count(),
        loops=max(1, count * loops // transmitters),
        loop_s=transmitters * (ramp.positive(3, least=0) + ramp.positive(5)) * 1e-6,
        period_s=period_ms / 1e3,
    )


def _outputs(commands: _Commands, subframe: int) -> list[int]:
    """The demos' switches: points, range profile, noise profile, azimuth map, Doppler map, statistics."""
    flags = [1, 0, 0, 0, 0, 0]
    for line in commands.all("guiMonitor"):
        given = [line.whole(position) for position in range(1, len(line.words))]
        if len(given) == len(flags) or (len(given) == len(flags) + 1 and given[0] in (-1, subframe)):
            flags = given[-len(flags) :]
    return flags


def _extra_bytes(chirps: Chirps, flags: list[int]) -> int:
    bins = _fft_size(chirps.samples)
    sizes = (2 * bins, 2 * bins, 4 * bins * chirps.antennas, 2 * bins * _fft_size(chirps.loops), STATS_BYTES)
    return sum(TLV_HEADER_BYTES + size for size, wanted in zip(sizes, flags[1:], strict=True) if wanted)


def _low_power_profile(commands: _Commands) -> RadarProfile:
    common, timing, frame, channels, monitor = map(
        commands.last, ("chirpComnCfg", "chirpTimingCfg", "frameCfg", "channelCfg", "guiMonitor")
    )
    rate_hz, slope_hz_per_s = LOW_POWER_ADC_HZ / common.count(1), timing.positive(4) * 1e12
    transmitters, bursts = channels.count(2).bit_count(), frame.count(4)
    chirp_s = (timing.positive(1, least=0) + common.positive(6)) * 1e-6
    chirps = Chirps(
        Sweep(rate_hz, slope_hz_per_s, timing.positive(5) * 1e9 + slope_hz_per_s * timing.positive(2, 0) / rate_hz),
        samples=common.count(4),
        real=True,
        antennas=transmitters * channels.count(1).bit_count(),
        loops=bursts if bursts > 1 else max(1, frame.count(1) // transmitters),
        loop_s=frame.positive(3) * 1e-6 if bursts > 1 else transmitters * chirp_s * max(1, frame.whole(2)),
        period_s=frame.positive(5) / 1e3,
    )
    bins = _fft_size(chirps.samples) // 2
    azimuth_bins = commands.last("sigProcChainCfg").count(1) if monitor.flag(4) else 0
    # By the position of their switch, whose bits ask for major and minor motion.
    sizes = {
        2: 4 * bins,
        4: 4 * bins * azimuth_bins,
        5: 4 * bins * _fft_size(chirps.loops),
        6: STATS_BYTES,
        8: 2 * chirps.samples * chirps.antennas,
    }
    extra_bytes = sum(monitor.flag(switch).bit_count() * (TLV_HEADER_BYTES + size) for switch, size in sizes.items())
    baud = commands.baud("baudRate", CONSOLE_BAUD)
    return RadarProfile(commands.texts, (chirps,), True, baud, bool(monitor.flag(1)), (extra_bytes,))


def _fft_size(length: int) -> int:
    return 1 << (length - 1).bit_length()
