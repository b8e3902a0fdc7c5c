"""Recognises a raw capture, and streams its frames."""

import logging
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec

from noctule.firmware_bridge.clocks import ASSUMED_PERIOD_S
from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.protocols._ti import MAGIC as UART_MAGIC
from noctule.firmware_bridge.radar_profile import read_profile
from noctule.firmware_bridge.raw import cascade, dca1000, npy
from noctule.firmware_bridge.raw.cube import CubeFrame, Description
from noctule.firmware_bridge.raw.profile import describe_profile
from noctule.firmware_bridge.raw.settings import RawSettings
from noctule.firmware_bridge.recordings import file_start
from noctule.firmware_bridge.settings import SensorSettings
from noctule.firmware_bridge.stream import stated_period_s

log = logging.getLogger(__name__)

SNIFFED_BYTES = 1 << 18
MAX_LOST = 0.25  # a frame that lacks more is dropped

Reader = Callable[[Path, Description], Iterator[tuple[float, CubeFrame]]]  # yields the time of frame 0, and a frame


class RawCapture:
    """Yields `(t, frame)`. Frames with gaps count as bad, and are still given unless they lack too much."""

    def __init__(self, path: Path, reader: Reader, raw: RawSettings, sensor: SensorSettings) -> None:
        self._path, self._reader = path, reader
        profile = read_profile(sensor.cfg) if sensor.cfg else None
        if raw.board and profile is None:
            raise NoctuleError("the setting 'cube.board' needs the radar's .cfg file, for its transmitters' order")
        given = {name: value for name, value in msgspec.structs.asdict(raw).items() if value is not None}
        self._description = Description((describe_profile(profile, raw.board) if profile else {}) | given)
        self._period_s = stated_period_s(sensor, profile)
        self.good_frames = self.bad_frames = 0

    def __iter__(self) -> Iterator[tuple[float, CubeFrame]]:
        self.good_frames = self.bad_frames = 0
        expected = 0
        try:
            for origin_s, frame in self._reader(self._path, self._description):
                number = frame.number or 0
                self.good_frames += not frame.lost
                self.bad_frames += bool(frame.lost) + max(number - expected, 0)
                expected = number + 1
                if frame.lost <= MAX_LOST:
                    yield origin_s + (number and number * self._frame_period_s()), frame
            if not expected:
                raise NoctuleError("it holds no frame of raw radar samples with these chirp settings")
        except NoctuleError as error:
            raise NoctuleError(f"{self._path}: {error}") from None
        if self.bad_frames:
            total = self.good_frames + self.bad_frames
            log.warning("%s: %d of %d frames have gaps or are missing", self._path, self.bad_frames, total)

    def _frame_period_s(self) -> float:
        if self._period_s is None:
            log.warning("%s has no frame times; assuming %g s apart (set --rate)", self._path, ASSUMED_PERIOD_S)
            self._period_s = ASSUMED_PERIOD_S
        return self._period_s


def open_raw(path: Path, raw: RawSettings, sensor: SensorSettings) -> RawCapture | None:
    """The capture at `path`, or None if that is not raw radar samples."""
    reader = _recognise(path, raw, sensor)
    return reader and RawCapture(path, reader, raw, sensor)


def _recognise(path: Path, raw: RawSettings, sensor: SensorSettings) -> Reader | None:
    if cascade.capture_parts(path):
        return cascade.read_cascade
    if not path.is_file():
        return None
    start = file_start(path, SNIFFED_BYTES)
    if start.startswith(npy.MAGIC):
        return npy.read_npy
    if start.startswith(dca1000.PCAP_MAGICS):
        return dca1000.read_pcap
    # A DCA1000 file has no header. It is known by TI's name for it, or by the chirp that comes with it.
    is_expected = path.name.lower().startswith("adc_data") or sensor.cfg or raw.samples
    is_serial = sensor.protocol or UART_MAGIC in start
    return dca1000.read_bin if path.suffix.lower() == ".bin" and is_expected and not is_serial else None
