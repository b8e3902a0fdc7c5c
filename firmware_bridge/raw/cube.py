"""A frame of raw samples, and the description of the chirps that made it."""

import math
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.frames import Sweep

MAX_CUBE_SAMPLES = 1 << 26
WORD_BYTES = 2
CHIRP_NAMES = ("sample_rate_hz", "slope_hz_per_s", "start_hz", "chirp_s")

Cube = NDArray[Any]  # complex64 or float32: (loops, antennas, samples)


@dataclass(frozen=True, slots=True)
class Waveform:
    """A cube's antennas are its receivers for the first transmitter, then for the second, and so on."""

    sweep: Sweep
    chirp_s: float  # from one transmitter's turn to the next
    loop_s: float  # from one turn of a transmitter to its next
    transmitters: int = 1
    # x right and z up in half wavelengths. Empty for a plain row, and None for a board whose layout is unknown.
    antennas: tuple[tuple[float, float], ...] | None = ()
    inverted: tuple[int, ...] = ()  # antennas that are fed from the opposite side


@dataclass(slots=True)
class CubeFrame:
    number: int | None
    waveform: Waveform
    samples: Cube
    lost: float = 0.0  # the share of the samples that never arrived, and are zeros


class Description:
    """What is known of a capture, by the names in `RawSettings`: from the settings, the .cfg file or the format."""

    def __init__(self, values: dict[str, Any]) -> None:
        self.values = values

    def assume(self, **values: Any) -> "Description":
        return Description(values | self.values)

    def require(self, *names: str) -> list[Any]:
        if missing := [name for name in names if name not in self.values]:
            keys = ", ".join(f"cube.{name}" for name in missing)
            raise NoctuleError(f"a raw capture does not hold its chirp: give the radar's .cfg file, or set {keys}")
        return [self.values[name] for name in names]

    def shape(self) -> tuple[int, int, int]:
        loops, transmitters, receivers, samples = self.require("loops", "transmitters", "receivers", "samples")
        shape = loops, transmitters * receivers, samples
        if not 0 < math.prod(shape) <= MAX_CUBE_SAMPLES:
            raise NoctuleError(f"a frame may hold 1 to {MAX_CUBE_SAMPLES} samples, not {' x '.join(map(str, shape))}")
        return shape

    def waveform(self) -> Waveform:
        *sweep, chirp_s, transmitters = self.require(*CHIRP_NAMES, "transmitters")
        loop_s = self.values.get("loop_s", transmitters * chirp_s)
        antennas, inverted = self.values.get("antennas", ()), self.values.get("inverted", ())
        if antennas and len(antennas) != self.shape()[1]:
            antennas, inverted = None, ()
        return Waveform(Sweep(*sweep), chirp_s, loop_s, transmitters, antennas, inverted)
