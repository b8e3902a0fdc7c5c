"""Settings of the runtimes and the learned filter."""

from noctule.firmware_bridge.settings import Section


class InferenceSettings(Section):
    pass


class RefinerSettings(Section):
    pass
