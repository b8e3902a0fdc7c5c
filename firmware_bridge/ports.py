"""Opens serial ports, with errors that say what to do."""

import errno
import fcntl
import os
from contextlib import suppress
from pathlib import Path

import serial
from serial import serialposix

from noctule.firmware_bridge.errors import NoctuleError, SensorLostError

WRITE_TIMEOUT_S = 1.0
TERMIOS2_BYTES = 44
_REASONS = {
    errno.ENOENT: "no such port; plug the sensor in, or see what `noctule doctor` finds",
    errno.EACCES: "permission denied; join the group dialout (sudo usermod -aG dialout $USER) and log in again",
}


class PortTakenError(SensorLostError):
    """Another program has begun to use a port."""


def open_port(name: str, baud: int) -> serial.Serial:
    """Opens it for this process alone. Reads do not wait."""
    if Path(name).is_file() or Path(name).is_dir():
        raise NoctuleError(f"{name}: not a serial port; `noctule track` reads recordings, `noctule replay` plays them")
    try:
        return serial.Serial(name, baud, timeout=0, write_timeout=WRITE_TIMEOUT_S, exclusive=True)
    except (ValueError, OverflowError):
        raise NoctuleError(f"{name}: cannot run at {baud} baud") from None
    except OSError as error:
        if error.errno in (errno.EBUSY, errno.EAGAIN):
            raise SensorLostError(f"{name}: in use by {holder(name) or 'another program'}") from None
        reason = _REASONS.get(error.errno, os.strerror(error.errno)) if error.errno else "not a working serial port"
        raise SensorLostError(f"{name}: {reason}") from None


def line_settings(fd: int) -> bytes:
    """Linux's termios2, which holds any baud rate in its last word. All who have a port open share it."""
    return fcntl.ioctl(fd, serialposix.TCGETS2, bytes(TERMIOS2_BYTES))


def restore_line_settings(fd: int, settings: bytes) -> None:
    fcntl.ioctl(fd, serialposix.TCSETS2, settings)


def holder(name: str) -> str | None:
    """The program that has a port open, as far as this user may see."""
    device = os.path.realpath(name)
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if any(str(descriptor.readlink()) == device for descriptor in (process / "fd").iterdir()):
                return f"{(process / 'comm').read_text().strip()} (process {process.name})"
    return None
