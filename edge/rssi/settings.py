"""Settings of RSSI tracking."""

from noctule.firmware_bridge.settings import Section


class RssiSettings(Section, frozen=True):
    pass
