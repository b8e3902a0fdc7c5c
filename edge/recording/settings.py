"""Settings of the recorder."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec

from noctule.firmware_bridge.settings import Section


class RecordSettings(Section, frozen=True):
    path: Path | None = None
    # For all files of that name together. Unset, only the disk is the limit.
    max_mb: Annotated[float, msgspec.Meta(ge=1, le=1e9)] | None = None
    ring: bool = False  # at the limit, delete the ring's oldest file instead of stopping
    # The predictions and views, which no command needs. "some" take about as much room as the inputs.
    outputs: Literal["some", "all", "none"] = "some"
