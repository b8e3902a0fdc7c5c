"""What fusion takes from each source, and what it gives."""

from collections.abc import Callable
from enum import IntEnum
from typing import Protocol, TypeAlias

import msgspec

from noctule.edge.core.tracks import TrackTable
from noctule.firmware_bridge.frames import Floats


class SensorKind(IntEnum):
    """What a source's tracks are tracks of. Tags and receivers are cooperative: they say who they are."""

    RADAR = 0  # anything in view
    TAG = 1
    RECEIVER = 2


class Coverage(msgspec.Struct, gc=False):
    """The cone that a radar sees, in the world frame."""

    position_m: Floats
    boresight: Floats  # a unit vector
    field_of_view_deg: float


class PathTest(Protocol):
    """Weighs a cooperative target's own measurements along a candidate's path, which says more than its track can."""

    def weigh(self, t: float, candidate_m: tuple[float, float], own_m: tuple[float, float]) -> float:
        """The log-likelihood ratio of those since the last call."""
        ...


PathTests: TypeAlias = Callable[[int], PathTest | None]  # a new one for a local id


class Report(msgspec.Struct, gc=False):
    """One source's local tracks at the present time."""

    source: int  # any number that stays the source's own
    tracks: TrackTable
    kind: SensorKind = SensorKind.RADAR
    names: dict[int, str] = {}  # by local id
    coverage: Coverage | None = None  # of a fixed radar whose frames are coming, so that its silence is evidence
    bias_m2: float = 0.0  # the variance of an error that all its tracks share, and that their covariances leave out
    path_tests: PathTests | None = None


class Fused(msgspec.Struct, gc=False):
    """The system tracks. A member is a report's index and a row of its table; a track's lead, or best, comes first."""

    tracks: TrackTable
    names: dict[int, str]
    members: list[list[tuple[int, int]]]
