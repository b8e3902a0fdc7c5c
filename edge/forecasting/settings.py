"""Settings of the forecaster."""

from noctule.firmware_bridge.settings import Section


class ForecastSettings(Section, frozen=True):
    pass
