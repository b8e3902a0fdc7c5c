"""Settings of GNSS tracking."""

from noctule.firmware_bridge.settings import Section


class GnssSettings(Section, frozen=True):
    pass
