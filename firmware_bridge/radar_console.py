"""The start-up dialogue on a TI radar's command port."""

import logging
import re
import time

import serial

from noctule.firmware_bridge.errors import NoctuleError, SensorLostError
from noctule.firmware_bridge.radar_profile import CONSOLE_BAUD, FAST_BAUD, RadarProfile

log = logging.getLogger(__name__)

WAKE_TRIES = 3
WAKE_S = 0.4
ANSWER_S = 5.0  # the first start calibrates the radio
PROMPT_S = 0.05
CHARACTER_S = 0.001  # above its usual rate, the low-power console drops characters that come any closer
MAX_ANSWER_BYTES = 4096
ENDING_BYTES = 40
MAX_QUOTED_LENGTH = 200
MAX_HEARD_BYTES = 1 << 20
NEWER_COMMANDS = ("calibData", "bpmCfg")  # some builds need them and the others do not know them
_VERDICT = re.compile(rb"(Done|Error -?\d+|is not recognized as a CLI command|Skipped)[\r\n]\Z")
_PROMPT = re.compile(rb">\Z")
NO_ANSWER = "no radar answers; check that the board is in functional mode, not flashing mode, and reset it"


class NoAnswerError(SensorLostError):
    """A radar's command port is there, but silent."""

    def __init__(self, device: str) -> None:
        super().__init__(f"{device}: {NO_ANSWER}")
        self.device = device


class RadarConsole:
    def __init__(self, port: serial.Serial) -> None:
        self._port = port
        self.heard = bytearray()  # frames, if the port turns out to carry nothing else
        port.timeout = PROMPT_S

    def platform(self, bauds: tuple[int, ...] = (CONSOLE_BAUD, FAST_BAUD)) -> str | None:
        """The chip that the radar names, or None if nothing answers as a radar does. Asking changes nothing."""
        named = re.search(r"Platform\s*:\s*(\w+)", self._wake("version", bauds) or "")
        return named[1] if named else None

    def stop(self, profile: RadarProfile) -> bool:
        """Stops the radar, at whichever rate it listens. False if nothing answers as a radar does."""
        bauds = (CONSOLE_BAUD, profile.data_baud, FAST_BAUD) if profile.one_port else (CONSOLE_BAUD,)
        return bool(self._wake("sensorStop 0" if profile.low_power else "sensorStop", bauds))

    def configure(self, profile: RadarProfile) -> None:
        """Sends a stopped radar the whole profile, but for its start."""
        if not profile.low_power:
            self._ask("flushCfg", ANSWER_S)  # many profiles leave it out, and some firmware lacks it
        for command in profile.commands:
            name = command.split()[0]
            if name == "baudRate" and profile.one_port:
                self._switch_baud(command, profile.data_baud)
            elif name not in ("sensorStop", "flushCfg", "sensorStart"):
                self._require(command)

    def start(self, profile: RadarProfile) -> None:
        """Reads nothing past the answer, as frames may follow it on this port."""
        lines = {command.split()[0]: command for command in profile.commands}
        if profile.low_power:
            self._require(lines.get("sensorStart", "sensorStart 0 0 0 0"))
        else:
            self._require("sensorStart", "" if "calibData" in lines else "SDK 3.5 and later need 'calibData 0 0 0'")

    def _switch_baud(self, command: str, baud: int) -> None:
        """The radar echoes at the old rate and answers at the new one.

        Only the echo shows that the line has left the USB bridge, which would send its rest at the new rate.
        """
        self._send(command)
        self._read_until(re.compile(re.escape(command.encode()) + rb"[\r\n]\Z"), ANSWER_S)
        if not self._wake("version", (baud,)):
            raise NoctuleError(f"{self._port.name}: the radar no longer answers after '{command}'")

    def _wake(self, command: str, bauds: tuple[int, ...]) -> str | None:
        """Junk in the radar's line buffer spoils the first command, so an empty line goes ahead of each try."""
        for baud in dict.fromkeys(bauds):
            self._port.baudrate = baud
            for _ in range(WAKE_TRIES):
                self._send("")
                self._read_until(_PROMPT, PROMPT_S)
                answer = self._ask(command, WAKE_S)
                if _has_verdict(answer) and command not in answer:  # that answered the junk
                    answer = self._read_answer(command, WAKE_S) or answer
                if _has_verdict(answer) and (command in answer or answer.endswith("Done")):
                    return answer
        return None

    def _require(self, command: str, advice: str = "") -> None:
        name, answer = command.split()[0], self._ask(command, ANSWER_S)
        if "not recognized" in answer and f"'{name}'" not in answer:
            answer = self._ask(command, ANSWER_S)  # garbled on its way
        if answer.endswith("Done") and "Ignored" not in answer and "Error" not in answer:
            return
        said = " ".join(answer.split(command, 1)[-1].split())[-MAX_QUOTED_LENGTH:]
        reaction = f'answered "{said}"' if said else "did not answer"
        problem = f"{self._port.name}: the radar {reaction} to '{command}'"
        if "not recognized" in said:
            if name in NEWER_COMMANDS:
                log.info("%s; going on without it", problem)
                return
            advice = "the profile is for other firmware, or the line is misspelt"
        elif not _has_verdict(said):
            advice = "reset the board, as it halts if channelCfg, adcCfg or lowPower change after its first start"
        raise NoctuleError(f"{problem}; {advice}" if advice else problem)

    def _ask(self, command: str, timeout_s: float) -> str:
        self._send(command)
        return self._read_answer(command, timeout_s)

    def _read_answer(self, command: str, timeout_s: float) -> str:
        answer = self._read_until(_VERDICT, timeout_s)
        if not command.startswith("sensorStart"):
            self._read_until(_PROMPT, PROMPT_S)
        return answer.decode("ascii", "replace").strip()

    def _send(self, command: str) -> None:
        line = f"{command}\n".encode()
        if self._port.baudrate <= CONSOLE_BAUD:
            self._port.write(line)
            return
        for character in line:
            self._port.write(bytes([character]))
            time.sleep(CHARACTER_S)

    def _read_until(self, ending: re.Pattern[bytes], timeout_s: float) -> bytes:
        del self.heard[:-MAX_HEARD_BYTES]
        deadline_s, heard, start = time.monotonic() + timeout_s, self.heard, len(self.heard)
        while not ending.search(heard, max(start, len(heard) - ENDING_BYTES)) and time.monotonic() < deadline_s:
            heard += self._port.read(1)
        return bytes(heard[start:][-MAX_ANSWER_BYTES:])


def _has_verdict(answer: str) -> bool:
    return bool(_VERDICT.search(answer.encode() + b"\n"))
