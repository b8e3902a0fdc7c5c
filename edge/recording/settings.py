"""Settings of the recorder."""

from pathlib import Path
from typing import Annotated

import msgspec

from noctule.firmware_bridge.settings import Section


class RecordSettings(Section, frozen=True):
    path: Path | None = None
    max_mb: Annotated[float, msgspec.Meta(ge=1, le=1e9)] = 2000.0  # for all files of that name together
