"""Settings of the forecaster."""

from pathlib import Path
from typing import Annotated

import msgspec

from noctule.firmware_bridge.settings import Section


class ForecastSettings(Section, frozen=True):
    steps: Annotated[int, msgspec.Meta(ge=1, le=200)] = 5
    step_s: Annotated[float, msgspec.Meta(ge=1e-4, le=3600)] | None = (
        None  # unset: each track's interval, on a node 3 s in all or more
    )
    elm: bool = True  # without it, nothing is learnt of the site
    model: Path | None = None  # a bundle in place of the shipped one
    learn: bool = True  # whether the ELM goes on learning
