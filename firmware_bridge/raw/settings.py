"""How a raw capture was made. Each value given here overrides the radar's .cfg file."""

from typing import Annotated, Literal

import msgspec

from noctule.firmware_bridge.settings import Positive, Section

Count = Annotated[int, msgspec.Meta(ge=1, le=1 << 16)]


class RawSettings(Section, frozen=True):
    # Settles where the antennas lie, if the .cfg file does not: xWR6843ISK, any AOP, xWR6843ISK-ODS or a BOOST board.
    board: Literal["isk", "aop", "ods", "xwr1443", "xwr1642", "xwr1843"] | None = None
    start_hz: Positive | None = None  # at the first sample
    slope_hz_per_s: Positive | None = None
    sample_rate_hz: Positive | None = None
    chirp_s: Positive | None = None  # from one chirp's start to the next, idle time included
    samples: Count | None = None  # a chirp
    loops: Count | None = None  # chirps of each transmitter in a frame
    transmitters: Count | None = None  # that take turns
    receivers: Count | None = None
    sample_order: Literal["iq", "qi", "real"] | None = None  # in a DCA1000's words
    lanes: Literal[2, 4] | None = None  # of a DCA1000: 4 for xWR12xx and xWR14xx
