"""TI's demos for the fake device, as strict as their sources: arguments, baud rates and the time that a frame takes.

They work from the commands that they are sent, and share no arithmetic with the checks that they put to the test.
"""

from collections.abc import Mapping
from math import prod

from noctule.firmware_bridge.fake_firmware import TiFirmware
from noctule.firmware_bridge.frames import PointFrame
from noctule.firmware_bridge.protocols import ti
from noctule.firmware_bridge.settings import SensorSettings

BOOT_BAUD = 115200
BITS_PER_BYTE = 10
NOISE = b"\xf8"  # a byte at the wrong rate

Counts = Mapping[str, tuple[int, ...]]  # how many arguments each command may have


def _counts(**commands: int | tuple[int, ...]) -> Counts:
    return {name: count if isinstance(count, tuple) else (count,) for name, count in commands.items()}


# fmt: off
_SDK3 = _counts(
    sensorStop=0, sensorStart=(0, 1), flushCfg=0, dfeDataOutputMode=1, channelCfg=3, adcCfg=2, adcbufCfg=5, lowPower=2,
    profileCfg=14, chirpCfg=8, frameCfg=7, guiMonitor=7, cfarCfg=9, multiObjBeamForming=3, clutterRemoval=2,
    aoaFovCfg=5, cfarFovCfg=4, calibDcRangeSig=5, extendedMaxVelocity=2, lvdsStreamCfg=4, CQRxSatMonitor=5,
    CQSigImgMonitor=3, analogMonitor=2, measureRangeBiasAndRxChanPhase=3, calibData=3, configDataPort=2,
)
_LOW_POWER = _counts(
    sensorStop=1, sensorStart=4, channelCfg=3, chirpComnCfg=7, chirpTimingCfg=5, frameCfg=6, aoaFovCfg=4,
    clutterRemoval=1, adcDataSource=2, adcLogging=(1, 2, 3, 4, 5), lowPowerCfg=1, factoryCalibCfg=5, baudRate=1,
)
_XWRL6432 = _counts(
    guiMonitor=11, sigProcChainCfg=8, cfarCfg=12, rangeSelCfg=2, compRangeBiasAndRxChanPhase=13,
    antGeometryCfg=(12, 13, 14),
)
_XWRL6844 = _counts(guiMonitor=6, cfarProcCfg=8, cfarFovCfg=3, aoaProcCfg=2, antGeometryBoard=1)
# fmt: on


class _Demo(TiFirmware):
    """Stopped until it has been sent a profile. Once `halted`, it neither sends nor answers."""

    def __init__(self, platform: str, counts: Counts, data_baud: int, processing_s: float) -> None:
        super().__init__(platform, running=False)
        self.halted = False
        self._counts, self._processing_s = counts, processing_s
        self._own_console_baud, self._own_data_baud = BOOT_BAUD, data_baud
        self._settings: dict[str, list[str]] = {}

    def answer(self, data: bytes) -> bytes:
        """Each byte is echoed at once, and a line is answered at the rate that holds after it."""
        reply = b""
        for byte in (bytes([each]) for each in data if not self.halted):
            if self.console_baud != self._own_console_baud:
                self._line += NOISE
                reply += NOISE
            elif byte != b"\n":
                self._line += byte
                reply += byte
            else:
                line, self._line = self._line, b""
                text = self._reply(line.decode("latin-1").strip()).encode("latin-1")
                reply += byte + (text if self.console_baud == self._own_console_baud else NOISE * len(text))
        return reply

    def may_send(self) -> bool:
        return self.running and not self.halted

    def send(self, frame: bytes) -> bytes:
        if self._processing_s + len(frame) * BITS_PER_BYTE / self._own_data_baud > self._time_after_chirps_s():
            return self._overrun(frame)
        return frame if self.data_baud == self._own_data_baud else NOISE * len(frame)

    def _execute(self, name: str, arguments: list[str]) -> str:
        if name not in self._counts:
            return f"'{name}' is not recognized as a CLI command"
        if len(arguments) not in self._counts[name]:
            return "Error: Invalid usage of the CLI command\n\rError -1"
        self._settings[name] = arguments
        return super()._execute(name, arguments)

    def _argument(self, name: str, position: int) -> float:
        return float(self._settings[name][position - 1])

    def _time_after_chirps_s(self) -> float:
        raise NotImplementedError

    def _overrun(self, frame: bytes) -> bytes:
        raise NotImplementedError


class Sdk3Demo(_Demo):
    """The out-of-box demo of SDK 3. It halts if a frame is still going out when the next one's chirps begin."""

    def __init__(self, platform: str = "xWR68xx", processing_s: float = 0.005) -> None:
        antennas = 8 if platform == "xWR16xx" else 12
        counts = {**_SDK3, "compRangeBiasAndRxChanPhase": (1 + 2 * antennas,)}
        if platform in ("xWR16xx", "xWR68xx"):
            counts["bpmCfg"] = (4,)
        super().__init__(platform, counts, 921600, processing_s)

    def _execute(self, name: str, arguments: list[str]) -> str:
        if name == "sensorStart" and self._counts.keys() - {name, "configDataPort", *self._settings}:
            return "Error: Full configuration must be provided before sensor can be started the first time\n\rError -1"
        reply = super()._execute(name, arguments)
        if name == "configDataPort" and reply == "Done":
            self._own_data_baud = int(arguments[0])
        return reply

    def _time_after_chirps_s(self) -> float:
        first, last, loops, _, period_ms = (self._argument("frameCfg", position) for position in range(1, 6))
        chirp_us = self._argument("profileCfg", 3) + self._argument("profileCfg", 5)
        return period_ms / 1e3 - (last - first + 1) * loops * chirp_us / 1e6

    def _overrun(self, frame: bytes) -> bytes:
        self.halted = True
        return frame


class _LowPowerDemo(_Demo):
    """It drops a frame for which there is no time."""

    def _time_after_chirps_s(self) -> float:
        bursts_us = prod(self._argument("frameCfg", position) for position in (3, 4))
        return self._argument("frameCfg", 5) / 1e3 - bursts_us / 1e6

    def _overrun(self, frame: bytes) -> bytes:
        return b""


class Xwrl6432Demo(_LowPowerDemo):
    """The motion and presence demo. Commands and frames share one port, whose rate `baudRate` changes at once."""

    def __init__(self, platform: str = "XWRL6432", processing_s: float = 0.023) -> None:
        super().__init__(platform, {**_LOW_POWER, **_XWRL6432}, BOOT_BAUD, processing_s)

    def send(self, frame: bytes) -> bytes:
        if self._argument("sigProcChainCfg", 4) not in (1, 2):  # it keeps no Doppler index
            frame = b"".join(_without_doppler(each) for each, _, _ in ti.TiDecoder(SensorSettings()).feed(frame))
        return super().send(frame)

    def _execute(self, name: str, arguments: list[str]) -> str:
        reply = super()._execute(name, arguments)
        if name == "baudRate" and reply == "Done":
            self._own_console_baud = self._own_data_baud = int(arguments[0])
        return reply


class Xwrl6844Demo(_LowPowerDemo):
    """Its frames come on a second port, which is the one whose rate `baudRate` changes."""

    def __init__(self, platform: str = "XWRL684x", processing_s: float = 0.005) -> None:
        super().__init__(platform, {**_LOW_POWER, **_XWRL6844}, 1250000, processing_s)

    def _execute(self, name: str, arguments: list[str]) -> str:
        reply = super()._execute(name, arguments)
        if name == "baudRate" and reply == "Done":
            self._own_data_baud = int(arguments[0])
        return reply


def _without_doppler(frame: object) -> bytes:
    if not isinstance(frame, PointFrame):
        return b""
    return ti.encode(PointFrame(frame.number, frame.points * (1, 1, 1, 0, 1)), "low-power")
