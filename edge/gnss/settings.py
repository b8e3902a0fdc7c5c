"""Settings of GNSS tracking."""

from pathlib import Path
from typing import Annotated

from msgspec import Meta

from noctule.firmware_bridge.settings import Section

Metres = Annotated[float, Meta(ge=0, le=1e4)]
Seconds = Annotated[float, Meta(ge=0.01, le=1e6)]


class NoiseSettings(Section, frozen=True):
    """A receiver's error along one horizontal axis, one sigma, as `noctule calibrate noise` fits it."""

    white_m: Metres
    wander_m: tuple[Metres, Metres]  # two Gauss-Markov processes
    wander_s: tuple[Seconds, Seconds]  # and their correlation times
    bias_m: Metres  # what changes too slowly for a log to show
    # The conditions under which all this holds.
    quality: Annotated[int, Meta(ge=1, le=9)] = 1
    hdop: Annotated[float, Meta(gt=0, le=100)] = 1.0


class GnssSettings(Section, frozen=True):
    noise: NoiseSettings | None = None  # of one receiver; without it, typical figures for the fix quality
    max_coast_s: Annotated[float, Meta(ge=0, le=3600)] = 30.0  # how long the track outlives the last fix
    jump_hold_s: Annotated[float, Meta(ge=0, le=3600)] = 5.0  # how long a jump must last to be believed
    network: bool = True  # whether the stacked LSTM may refine the position
    model: Path | None = None  # its bundle; the shipped one if unset
