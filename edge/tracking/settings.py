"""Settings of the trackers."""

from noctule.firmware_bridge.settings import Section


class TrackerSettings(Section, frozen=True):
    pass


class FilterSettings(Section, frozen=True):
    pass
