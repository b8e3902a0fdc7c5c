"""Settings of the runtimes and the learned filter."""

from noctule.firmware_bridge.settings import Section


class InferenceSettings(Section, frozen=True):
    pass


class RefinerSettings(Section, frozen=True):
    pass
