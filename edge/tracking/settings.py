"""Settings of the trackers."""

from noctule.firmware_bridge.settings import Section


class TrackerSettings(Section):
    pass


class FilterSettings(Section):
    pass
