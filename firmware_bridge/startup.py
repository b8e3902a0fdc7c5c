"""Opens a sensor's port, and starts the sensors that need it."""

import logging
import select
import time
from contextlib import ExitStack
from typing import NamedTuple

import serial

from noctule.firmware_bridge.errors import SensorLostError
from noctule.firmware_bridge.ports import open_port
from noctule.firmware_bridge.profile_checks import check_profile
from noctule.firmware_bridge.protocols import urad
from noctule.firmware_bridge.protocols.ti import MAGIC
from noctule.firmware_bridge.radar_boards import check_board, is_shipped
from noctule.firmware_bridge.radar_console import NoAnswerError, RadarConsole
from noctule.firmware_bridge.radar_profile import CONSOLE_BAUD, RadarProfile
from noctule.firmware_bridge.settings import SensorSettings, UradSettings

log = logging.getLogger(__name__)

URAD_REPLY_S = 0.5
URAD_TRIES = 3
# For the last replies to an earlier run. The stream has no sync word, so one late byte would shift a whole sweep.
URAD_SETTLE_S = 0.3
STREAMING_S = 0.4  # within which a running radar is heard


class Opened(NamedTuple):
    port: serial.Serial
    started: bool  # by us, so that we can do it again
    early_bytes: bytes = b""  # that were read while asking


def start_sensor(settings: SensorSettings, profile: RadarProfile | None, baud: int) -> Opened:
    name = str(settings.port)
    if profile and settings.command_port not in (None, name):
        return _start_two_ports(settings, profile, baud)
    with ExitStack() as on_failure:
        port = on_failure.enter_context(open_port(name, baud))
        if settings.protocol == urad.UradDecoder.name:
            _start_urad(port, settings.urad)
            opened = Opened(port, started=True)
        else:
            opened = _start_one_port(port, settings, profile) if profile else Opened(port, started=False)
        on_failure.pop_all()
    return opened


def _start_two_ports(settings: SensorSettings, profile: RadarProfile, baud: int) -> Opened:
    """Both ports are the radar's, so both may be asked which of them takes commands."""
    _check(settings, profile)
    names = str(settings.command_port), str(settings.port)
    for command_name, data_name in (names, names[::-1]):
        with open_port(command_name, CONSOLE_BAUD) as command_port, ExitStack() as on_failure:
            console = RadarConsole(command_port)
            if not console.stop(profile):
                continue
            if command_name != settings.command_port:
                log.warning("the radar's ports are swapped: %s takes commands, %s sends data", command_name, data_name)
            _check_board(settings, console, command_port.baudrate)
            console.configure(profile)
            port = on_failure.enter_context(open_port(data_name, baud))
            console.start(profile)
            on_failure.pop_all()
            return Opened(port, started=True)
    raise NoAnswerError(names[0])


def _start_one_port(port: serial.Serial, settings: SensorSettings, profile: RadarProfile) -> Opened:
    """A port that only carries frames, such as the data port of a board that has two, is listened to."""
    baud, console = port.baudrate, RadarConsole(port)
    expected = profile.one_port or settings.command_port is not None
    answers = (expected or not select.select([port], [], [], STREAMING_S)[0]) and console.stop(profile)
    if answers:
        _check(settings, profile)
        _check_board(settings, console, port.baudrate)
        console.configure(profile)
        console.start(profile)
    elif expected and MAGIC not in console.heard:
        raise NoAnswerError(str(port.name))
    else:
        log.info("%s: listening only; to send the profile, name the radar's command port too", port.name)
    if not (answers and profile.one_port):
        port.baudrate = baud
    return Opened(port, answers, b"" if answers else bytes(console.heard))


def _check(settings: SensorSettings, profile: RadarProfile) -> None:
    for warning in check_profile(profile, settings.baud):
        log.warning("%s: %s", settings.cfg, warning)


def _check_board(settings: SensorSettings, console: RadarConsole, baud: int) -> None:
    if settings.cfg and is_shipped(settings.cfg) and (platform := console.platform((baud,))):
        check_board(settings.cfg, platform)


def _start_urad(port: serial.Serial, settings: UradSettings) -> None:
    port.timeout = URAD_REPLY_S
    for _ in range(URAD_TRIES):
        time.sleep(URAD_SETTLE_S)
        port.reset_input_buffer()
        if all(port.write(command) and port.read(1) == urad.ACKNOWLEDGE for command in urad.start_commands(settings)):
            return
    raise SensorLostError(f"{port.name}: no uRAD answers")
