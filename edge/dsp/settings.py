"""Settings of the signal processing."""

from noctule.firmware_bridge.settings import Section


class RangingSettings(Section, frozen=True):
    pass


class CubeSettings(Section, frozen=True):
    pass
