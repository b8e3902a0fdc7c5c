"""Settings of the signal processing."""

from noctule.firmware_bridge.settings import Section


class RangingSettings(Section):
    pass


class CubeSettings(Section):
    pass
