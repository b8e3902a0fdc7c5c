"""The errors that users are meant to read."""


class NoctuleError(ValueError):
    """Input, a setting or a device that Noctule cannot use. The message names the cause and, if known, the fix."""


class UnknownCaptureError(NoctuleError):
    """A file that holds no frame of any known protocol. It may still be a table."""


class SensorLostError(NoctuleError):
    """A sensor that is absent, unplugged or no longer answering. Opening it again later may succeed."""
