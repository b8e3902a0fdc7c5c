"""How sensors answer their host, for the fake device: bytes in, bytes out."""

from collections.abc import Mapping

from noctule.firmware_bridge.protocols import urad

PROMPT = "mmwDemo:/>"
MAX_LINE_BYTES = 256
REMEMBERED_COMMANDS = 1000


class Firmware:
    """A sensor that only ever sends."""

    polled = False

    def answer(self, data: bytes) -> bytes:
        return b""

    def may_send(self) -> bool:
        return True

    def sent(self) -> None:
        """Called for each frame that goes out."""


class TiFirmware(Firmware):
    """A TI radar's console, which accepts every command unless `answers` has another reply for its name.

    `junk` lies in its line buffer at the start, as after a host's boot.
    """

    def __init__(self, *, running: bool = True, answers: Mapping[str, str] | None = None, junk: bytes = b"") -> None:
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
        elif not (name.isascii() and name.isalnum()):
            reply = f"'{name}' is not recognized as a CLI command"
        elif name == "version":
            reply = "Platform                : xWR68xx\n\rmmWave SDK Version      : 03.06.00.00\n\rDone"
        elif name == "sensorStop" and not self.running:
            reply = "Ignored: Sensor is already stopped\n\rDone"
        else:
            reply = "Done"
            self.running = {"sensorStart": True, "sensorStop": False}.get(name, self.running)
        return f"\n\r{reply}\n\r{PROMPT}"


class UradFirmware(Firmware):
    """Sends one sweep for each poll, once it has been turned on and configured."""

    polled = True

    def __init__(self) -> None:
        self.configuration: bytes | None = None
        self._on = self._asked = False
        self._command = b""

    def answer(self, data: bytes) -> bytes:
        return b"".join(self._obey(bytes([byte])) for byte in data)

    def may_send(self) -> bool:
        return self._on and self._asked and self.configuration is not None

    def sent(self) -> None:
        self._asked = False

    def _obey(self, byte: bytes) -> bytes:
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


FIRMWARE: dict[str, type[Firmware]] = {"ti": TiFirmware, "urad": UradFirmware}
