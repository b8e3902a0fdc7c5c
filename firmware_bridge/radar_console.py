"""The start-up dialogue on a TI radar's command port."""

import re
import time

import serial

from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.radar_profile import CONSOLE_BAUD, RadarProfile

WAKE_TRIES = 3
WAKE_S = 0.4
ANSWER_S = 5.0  # the first start calibrates the radio
PROMPT_S = 0.05
FAST_CONSOLE_BAUD = 1250000
CHARACTER_S = 0.001  # above its usual rate, the low-power console drops characters that come any closer
MAX_ANSWER_BYTES = 4096
ENDING_BYTES = 40
_VERDICT = re.compile(rb"(Done|Error -?\d+|is not recognized as a CLI command|Skipped)[\r\n]\Z")
_PROMPT = re.compile(rb">\Z")


class RadarConsole:
    def __init__(self, port: serial.Serial, profile: RadarProfile) -> None:
        self._port = port
        self._profile = profile
        port.timeout = PROMPT_S

    def stop(self) -> bool:
        """Stops the radar, at whichever rate it listens. False if nothing answers as a radar does."""
        profile = self._profile
        bauds = (CONSOLE_BAUD, profile.data_baud, FAST_CONSOLE_BAUD) if profile.low_power else (CONSOLE_BAUD,)
        command = "sensorStop 0" if profile.low_power else "sensorStop"
        return any(self._wake(baud, command) for baud in dict.fromkeys(bauds))

    def configure(self) -> None:
        """Sends a stopped radar the whole profile, but for its start."""
        if not self._profile.low_power:
            self._ask("flushCfg", ANSWER_S)  # many profiles leave it out, and some firmware lacks it
        for command in self._profile.commands:
            name = command.split()[0]
            if name == "baudRate":
                self._send(command)  # the answer comes at the new rate, garbled
                self._port.flush()
                if not self._wake(self._profile.data_baud, "sensorStop 0"):
                    raise NoctuleError(f"{self._port.name}: the radar no longer answers after '{command}'")
            elif name not in ("sensorStop", "flushCfg", "sensorStart"):
                self._require(command)

    def start(self) -> None:
        """Reads nothing past the answer, as frames may follow it on this port."""
        given = [command for command in self._profile.commands if command.split()[0] == "sensorStart"]
        self._require((given or ["sensorStart 0 0 0 0"])[-1] if self._profile.low_power else "sensorStart")

    def _wake(self, baud: int, command: str) -> bool:
        """Junk in the radar's line buffer spoils the first command, so an empty line goes ahead of each try."""
        self._port.baudrate = baud
        for _ in range(WAKE_TRIES):
            self._send("")
            self._read_until(_PROMPT, PROMPT_S)
            answer = self._ask(command, WAKE_S)
            if answer and not (command in answer and _has_verdict(answer)):
                self._read_until(_VERDICT, WAKE_S)  # that was the answer to the junk; let ours pass too
            elif answer:
                return True
        return False

    def _require(self, command: str) -> None:
        answer = self._ask(command, ANSWER_S)
        if "not recognized" in answer and f"'{command.split()[0]}'" not in answer:
            answer = self._ask(command, ANSWER_S)  # garbled on its way
        if answer.endswith("Done") and "Ignored" not in answer and "Error" not in answer:
            return
        said = " ".join(answer.rpartition(command)[2].split())
        problem = f"answered '{said[-200:]}'" if said else "did not answer"
        raise NoctuleError(f"{self._port.name}: the radar {problem} to '{command}'{self._advice(command, said)}")

    def _advice(self, command: str, said: str) -> str:
        if "not recognized" in said:
            return "; the profile is for other firmware, or the line is misspelt"
        if not said or "Exception" in said:
            return "; reset the board, as it halts if channelCfg, adcCfg or lowPower change after its first start"
        lacks_calibration = not any(line.startswith("calibData") for line in self._profile.commands)
        if command == "sensorStart" and lacks_calibration:
            return "; SDK 3.5 and later also need the line 'calibData 0 0 0'"
        return ""

    def _ask(self, command: str, timeout_s: float) -> str:
        self._send(command)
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
        deadline_s, text = time.monotonic() + timeout_s, b""
        while not ending.search(text[-ENDING_BYTES:]) and time.monotonic() < deadline_s:
            text = text[-MAX_ANSWER_BYTES:] + self._port.read(1)
        return text


def _has_verdict(answer: str) -> bool:
    return bool(_VERDICT.search(answer.encode() + b"\n"))
