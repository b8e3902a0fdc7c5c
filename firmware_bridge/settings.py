"""The base of every section of the settings file, and the sensor's own section."""

from pathlib import Path
from typing import Annotated

import msgspec

# The upper bounds refuse TOML's inf, as the lower ones do its nan.
Positive = Annotated[float, msgspec.Meta(gt=0, le=1e18)]
NonNegative = Annotated[float, msgspec.Meta(ge=0, le=1e18)]
Finite = Annotated[float, msgspec.Meta(ge=-1e18, le=1e18)]


class Section(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A table of the settings file. A `Path` field is relative to the file that sets it."""


class SensorSettings(Section, frozen=True):
    port: str | None = None
    protocol: str | None = None  # recognised from the frames if unset
    baud: Annotated[int, msgspec.Meta(gt=0)] | None = None
    command_port: str | None = None
    cfg: Path | None = None
    rate_hz: Positive | None = None  # frames a second, for captures without time
