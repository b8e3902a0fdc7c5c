"""The one kind of error that users are meant to read."""


class NoctuleError(ValueError):
    """Input, a setting or a device that Noctule cannot use. The message names the cause and, if known, the fix."""
