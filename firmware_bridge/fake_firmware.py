"""How sensors answer their host, for the fake device: bytes in, bytes out."""

from collections.abc import Callable, Mapping
from functools import partial

from noctule.firmware_bridge.protocols import urad

PROMPT = "mmwDemo:/>"
MAX_LINE_BYTES = 256
REMEMBERED_COMMANDS = 1000


class Firmware:
    """A sensor that only ever sends."""

    polled = False
    console_baud = data_baud = 0  # what the host has set its ports to

    def answer(self, data: bytes) -> bytes:
        return b""

    def may_send(self) -> bool:
        return True

    def send(self, frame: bytes) -> bytes:
        """What reaches the host of each frame that is played."""
        return frame


class TiFirmware(Firmware):
    """A TI radar's console, which accepts every command unless `answers` has another reply for its name.

    So it suits a recording of any firmware; `fake_demos` has strict ones. `junk` lies in its line buffer at the start,
    as after a host's boot.
    """

    def __init__(
        self,
        platform: str = "xWR68xx",
        *,
        running: bool = True,
        answers: Mapping[str, str] | None = None,
        junk: bytes = b"",
    ) -> None:
        self.platform = platform
        self.running = running
        self.commands: list[str] = []
        self._answers = answers or {}
        self._line = junk

    def answer(self, data: bytes) -> bytes:
        *lines, rest = (self._line + data).split(b"\n")
        self._line = rest[-MAX_LINE_BYTES:]
        return b"".join(line + self._reply(line.decode("latin-1").strip()).encode("latin-1") for line in lines)

    def may_send(self) -> bool:
        return self.running

    def _reply(self, command: str) -> str:
        if not command:
            return f"\n\r{PROMPT}"
        self.commands = [*self.commands[-REMEMBERED_COMMANDS:], command]
        name = command.split()[0]
        if name in self._answers:
            reply = self._answers[name]
        elif name.startswith("%"):
            reply = "Skipped"
        elif name == "version":
            reply = f"Platform                : {self.platform}\n\rDone"
        else:
            reply = self._execute(name, command.split()[1:])
        return f"\n\r{reply}\n\r{PROMPT}"

    def _execute(self, name: str, arguments: list[str]) -> str:
        if not (name.isascii() and name.isalnum()):
            return f"'{name}' is not recognized as a CLI command"
        if name == "sensorStop" and not self.running:
            return "Ignored: Sensor is already stopped\n\rDone"
        self.running = {"sensorStart": True, "sensorStop": False}.get(name, self.running)
        return "Done"


class UradFirmware(Firmware):
    """Sends one sweep for each poll, once it has been turned on and configured."""

    polled = True

    def __init__(self) -> None:
        self.configuration: bytes | None = None
        self._on = self._asked = False
        self._command = b""

    def answer(self, data: bytes) -> bytes:
        return b"".join(self._execute(bytes([byte])) for byte in data)

    def may_send(self) -> bool:
        return self._on and self._asked and self.configuration is not None

    def send(self, frame: bytes) -> bytes:
        self._asked = False
        return frame

    def _execute(self, byte: bytes) -> bytes:
        command, self._command = self._command + byte, b""
        if command in (urad.TURN_ON, urad.TURN_OFF):
            self._on, self._asked = command == urad.TURN_ON, False
            return urad.ACKNOWLEDGE
        if command == urad.POLL:
            self._asked = True
        elif command.startswith(urad.CONFIGURE):
            if len(command) <= urad.CONFIGURATION_BYTES:
                self._command = command
            elif sum(command[1:-1]) & 0xFF == command[-1]:
                self.configuration = command[1:]
                return urad.ACKNOWLEDGE
        return b""


FIRMWARE: dict[str, Callable[[], Firmware]] = {"ti": partial(TiFirmware, "recording"), "urad": UradFirmware}
