"""Finds a sensor among the machine's serial ports, and finds it again when it returns under another name.

Ports are only listened to, but for the command port of what is known to be a TI radar, which is asked `version`.
A port that another program reads is not even listened to.
"""

import os
import re
import select
import time
from collections.abc import Collection, Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from noctule.firmware_bridge.errors import NoctuleError, SensorLostError
from noctule.firmware_bridge.port_watch import PortWatch, Use, settle
from noctule.firmware_bridge.ports import PortTakenError, holder, open_port
from noctule.firmware_bridge.protocols import COMMON_BAUDS, named
from noctule.firmware_bridge.radar_boards import shipped_profile
from noctule.firmware_bridge.radar_console import NoAnswerError, RadarConsole
from noctule.firmware_bridge.radar_profile import CONSOLE_BAUD, read_profile
from noctule.firmware_bridge.sensor import BAUD_DWELL_S, PORT_ERRORS, SerialSensor
from noctule.firmware_bridge.settings import SensorSettings

XDS110, CP2105 = (0x0451, 0xBEF3), (0x10C4, 0xEA70)  # USB vendor and product
# The number of the data interface. Commands go to interface 0.
TI_BRIDGES = {XDS110: 3, CP2105: 1}
RADAR_SERIAL_PREFIX = "R"  # of the XDS110 on TI's radar boards; on its LaunchPads it is L or M
# ArduPilot, PX4's 6U, 3DR and mRo, CubePilot, Holybro, CUAV, PX4's 5X and later, ThePeach, Dronecode.
AUTOPILOT_VENDORS = (0x1209, 0x1B8C, 0x26AC, 0x2DAE, 0x3162, 0x3163, 0x3185, 0x35A7, 0x3643)
AUTOPILOT_NAMES = re.compile(r"ArduPilot|PX4|Pixhawk|\bFMU|JFB110", re.IGNORECASE)  # of those with a chip maker's id
HEADER_UARTS = ("serial0", "ttyAMA0", "ttyTHS*")
RADARS = ("ti", "ld2450")
QUIET_S = 1.5
SEARCH_S = (len(COMMON_BAUDS) + 1) * 2 * BAUD_DWELL_S
LOOK_S = 0.2
ASK_AGAIN_S = 20.0  # a board that did not answer
UNASKED = "may be a stopped TI radar or another product; if it is a radar, add --protocol ti"
SILENT, UNKNOWN, IN_USE = "silent", "sends bytes, but no known frames", "in use by another program, so left alone"


@dataclass(frozen=True, slots=True)
class Port:
    device: str
    usb_id: tuple[int, int] | None = None
    serial_number: str | None = None
    socket: str | None = None  # where in the USB tree it is plugged in
    interface: int = 0
    description: str = ""

    @property
    def identity(self) -> tuple[object, ...]:
        return self.usb_id, self.serial_number, self.interface


@dataclass(frozen=True, slots=True)
class PortScan:
    """The result of listening to a port."""

    device: str
    protocol: str | None = None
    baud: int | None = None
    problem: str = ""
    unsupported: bool = False  # the problem names a sensor that cannot be read


def list_ports() -> list[Port]:
    """USB serial ports, and the UARTs on a Pi's or Jetson's header unless the kernel's console is there."""
    from serial.tools.list_ports import comports

    ports = []
    for info in sorted(comports()):
        if info.vid is not None and info.pid is not None:
            socket, _, interface = (info.location or "").partition(":")
            number = int(interface.rpartition(".")[2] or 0)
            description = f"{info.manufacturer or ''} {info.product or ''}".strip()
            ports.append(Port(info.device, (info.vid, info.pid), info.serial_number, socket, number, description))
    active = Path("/sys/class/tty/console/active")
    consoles = active.read_text().split() if active.exists() else []
    uarts = {path.resolve() for pattern in HEADER_UARTS for path in Path("/dev").glob(pattern)}
    return ports + [Port(str(path), description="UART") for path in sorted(uarts) if path.name not in consoles]


def ti_boards(ports: Sequence[Port]) -> list[tuple[Port, Port]]:
    """The command and data ports of what may be TI radars. Other products use the same bridges."""
    return [
        (command, data)
        for command in ports
        if command.usb_id in TI_BRIDGES and command.interface == 0
        for data in ports
        if (data.usb_id, data.socket, data.interface) == (command.usb_id, command.socket, TI_BRIDGES[command.usb_id])
    ]


def may_ask(command: Port, settings: SensorSettings) -> bool:
    """Whether a bridge may be written to: the user expects a TI radar, or the board says that it is one."""
    if settings.cfg or settings.protocol:
        return settings.protocol in (None, "ti")
    return command.usb_id == XDS110 and (command.serial_number or "").startswith(RADAR_SERIAL_PREFIX)


def reason_to_avoid(port: Port) -> str | None:
    """Listening takes bytes from whoever else reads a port, and changes its rate."""
    if port.usb_id is None:  # often an autopilot's, whose router may open it at any moment
        return "the header's UART, which is used only when named"
    if port.usb_id[0] in AUTOPILOT_VENDORS or AUTOPILOT_NAMES.search(port.description):
        return "an autopilot"
    return (program := holder(port.device)) and f"in use by {program}"


def scan_ports(devices: Iterable[str], settings: SensorSettings, *, listening: bool = True) -> list[PortScan]:
    """As `listen`, for ports that the user did not name. Without `listening`, it only tells which are in use."""
    with ExitStack() as opened:
        watches = {device: opened.enter_context(PortWatch(device)) for device in devices}
        settle(watches.values(), QUIET_S)
        free = [device for device, watch in watches.items() if watch.use is Use.FREE]
        scans = listen(free, settings) if listening else []
        for scan in scans:
            if scan.problem == IN_USE:
                watches[scan.device].use = Use.READ  # its settings are the newcomer's
        problems = {Use.SILENT: SILENT, Use.READ: IN_USE}
        left = [watch for device, watch in watches.items() if device not in free]
        return scans + [PortScan(watch.device, problem=problems[watch.use]) for watch in left]


def listen(devices: Iterable[str], settings: SensorSettings) -> list[PortScan]:
    """Listens to all at once, until a radar is heard or each port has been understood, is quiet or has had its time."""
    scans, start_s = [], time.monotonic()
    with ExitStack() as opened:
        sensors = []
        for device in devices:
            try:
                sensors.append(opened.enter_context(SerialSensor(replace(settings, port=device, cfg=None))))
            except NoctuleError as error:
                scans.append(PortScan(device, problem=str(error).removeprefix(f"{device}: ")))
        while sensors and not any(scan.protocol in RADARS for scan in scans):
            select.select(sensors, [], [], LOOK_S)
            for sensor in list(sensors):
                if scan := _hear(sensor, time.monotonic() - start_s):
                    scans.append(scan)
                    sensors.remove(sensor)
                    sensor.close()
    return scans


def _hear(sensor: SerialSensor, now_s: float) -> PortScan | None:
    try:
        sensor.read(now_s)
    except PortTakenError:
        return PortScan(sensor.name, problem=IN_USE)
    except SensorLostError as error:
        return PortScan(sensor.name, problem=str(error).removeprefix(f"{sensor.name}: "))
    if sensor.heard:
        return PortScan(sensor.name, sensor.protocol, sensor.baud)
    if sensor.unsupported:
        return PortScan(sensor.name, problem=sensor.unsupported, unsupported=True)
    if not sensor.junk_bytes:
        return PortScan(sensor.name, problem=SILENT) if now_s > QUIET_S else None
    patience_s = sensor.settings.silence_s if sensor.settings.baud else SEARCH_S
    return PortScan(sensor.name, problem=UNKNOWN) if now_s > patience_s else None


def radar_platform(device: str) -> str | None:
    """The chip that a TI radar's command port names. None if no radar answers there."""
    with suppress(SensorLostError, *PORT_ERRORS), open_port(device, CONSOLE_BAUD) as port:
        return RadarConsole(port).platform()
    return None


class PortFinder:
    """Completes a sensor's settings with the ports that it has now. `taken` ports belong to something else."""

    def __init__(self, settings: SensorSettings, taken: Collection[str] = ()) -> None:
        self._settings = settings
        self._taken = taken
        self._known: dict[str, Port] = {}
        self._ask_again_s: dict[Port, float] = {}

    def locate(self) -> SensorSettings:
        """Raises `SensorLostError` while the sensor is not there. A search may take some seconds."""
        settings, ports = self._settings, list_ports()
        if settings.port is None:
            taken = {os.path.realpath(name) for name in self._taken}
            return self._search([port for port in ports if port.device not in taken and not reason_to_avoid(port)])
        port = self._present_name(settings.port, ports)
        if settings.command_port:
            return replace(settings, port=port, command_port=self._present_name(settings.command_port, ports))
        for command, data in ti_boards(ports) if settings.cfg else ():
            if os.path.realpath(port) in (command.device, data.device):
                return _on_board(settings, command, data)
        return replace(settings, port=port)

    def _present_name(self, name: str, ports: Sequence[Port]) -> str:
        """Once a USB device has been seen it is followed, as its old name may by now be another's."""
        if name not in self._known:
            if usb := [port for port in ports if port.usb_id and port.device == os.path.realpath(name)]:
                self._known[name] = usb[0]
            return name
        known = self._known[name]
        alike = [port for port in ports if port.identity == known.identity]
        # Without a serial number, the same model in another socket may well be a different device.
        same = [port for port in alike if port.socket == known.socket or (known.serial_number or "").strip("0")]
        if not same:
            raise SensorLostError(f"{name}: the device is unplugged")
        return min(same, key=lambda port: port.socket != known.socket).device

    def _search(self, ports: Sequence[Port]) -> SensorSettings:
        settings = self._settings
        if settings.protocol and not named(settings.protocol).proof:
            raise NoctuleError(f"a {settings.protocol} sensor says nothing unless polled, so give --sensor PORT")
        if settings.cfg and (boards := ti_boards(ports)):
            devices = [port.device for board in boards for port in board]
            if radar := self._stopped_radar(ports, scan_ports(devices, settings, listening=False)):
                return radar
        wanted = replace(settings, protocol="ti") if settings.cfg else settings
        scans = scan_ports((port.device for port in ports), wanted)
        heard = [scan for scan in scans if scan.protocol]
        best = min(heard, key=lambda scan: scan.protocol not in RADARS, default=None)
        radar_heard = best and best.protocol in RADARS
        if not (settings.cfg or radar_heard) and (radar := self._stopped_radar(ports, scans)):
            return radar
        if best is None:
            raise self._why_not_found(ports, scans)
        return replace(settings, port=best.device, protocol=best.protocol, baud=best.baud)

    def _stopped_radar(self, ports: Sequence[Port], scans: Sequence[PortScan]) -> SensorSettings | None:
        for command, data in ti_boards(_unused(ports, scans)):
            if not may_ask(command, self._settings) or time.monotonic() < self._ask_again_s.get(command, 0.0):
                continue
            if platform := radar_platform(command.device):
                return _on_board(
                    replace(self._settings, cfg=self._settings.cfg or shipped_profile(platform)), command, data
                )
            self._ask_again_s[command] = time.monotonic() + ASK_AGAIN_S
        return None

    def _why_not_found(self, ports: Sequence[Port], scans: Sequence[PortScan]) -> SensorLostError:
        for scan in scans:
            if scan.unsupported:
                return SensorLostError(f"no sensor found; {scan.device}: {scan.problem}")
        for command, _ in ti_boards(_unused(ports, scans)):
            if may_ask(command, self._settings):
                return NoAnswerError(command.device)
            if not self._settings.protocol:
                return SensorLostError(f"no sensor found; {command.device} {UNASKED}")
        return SensorLostError("no sensor found; `noctule doctor` says why, and --sensor PORT names one")


def _unused(ports: Sequence[Port], scans: Sequence[PortScan]) -> list[Port]:
    used = {scan.device for scan in scans if scan.problem == IN_USE}
    return [port for port in ports if port.device not in used]


def _on_board(settings: SensorSettings, command: Port, data: Port) -> SensorSettings:
    one_port = settings.cfg and read_profile(settings.cfg).one_port
    return replace(settings, port=(command if one_port else data).device, command_port=command.device)
