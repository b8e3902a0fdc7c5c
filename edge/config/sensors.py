"""One sensor's entry in the settings: its port and protocol, and what it has of its own in the other tables."""

from typing import TYPE_CHECKING, Annotated, Any

import msgspec

from noctule.edge.dsp.settings import RangingSettings
from noctule.edge.gnss.settings import GnssSettings
from noctule.edge.pose.settings import MountSettings
from noctule.edge.tracking.settings import TrackerSettings
from noctule.firmware_bridge.settings import Section, SensorSettings

OWN_TABLES = ("mount", "tracker", "ranging", "gnss")


def _overrides(section: type[Section]) -> Any:
    """A table with the same keys, all unset."""
    keys = [(name, kind, msgspec.UNSET) for name, kind in section.__annotations__.items()]
    namespace = {"overrides": section}
    return msgspec.defstruct(f"Own{section.__name__}", keys, bases=(Section,), frozen=True, namespace=namespace)


if TYPE_CHECKING:
    OwnMountSettings = Section
    OwnTrackerSettings = Section
    OwnRangingSettings = Section
    OwnGnssSettings = Section
else:
    OwnMountSettings, OwnTrackerSettings, OwnRangingSettings, OwnGnssSettings = map(
        _overrides, (MountSettings, TrackerSettings, RangingSettings, GnssSettings)
    )


class SensorEntry(SensorSettings, frozen=True):
    name: Annotated[str, msgspec.Meta(min_length=1, max_length=64)] | None = None  # of a GPS receiver's track
    source: str | None = None  # your own class that makes tracks of its frames, as package.module:Class
    mount: OwnMountSettings | None = None
    tracker: OwnTrackerSettings | None = None
    ranging: OwnRangingSettings | None = None
    gnss: OwnGnssSettings | None = None
