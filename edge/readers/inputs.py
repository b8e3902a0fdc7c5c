"""Any file that the pipeline can take, as `(t, frame)`: a recording, a sensor's capture or a table."""

import codecs
import contextlib
from collections.abc import Iterable
from pathlib import Path

from noctule.edge.config import Settings
from noctule.edge.measurements import Input
from noctule.firmware_bridge.errors import NoctuleError, UnknownCaptureError
from noctule.firmware_bridge.protocols import Recogniser, named
from noctule.firmware_bridge.raw.capture import open_raw
from noctule.firmware_bridge.recordings import file_start, is_mcap, read_capture

GZIP_MAGIC = b"\x1f\x8b"
# What a file that cannot be read may be, by its first bytes.
_CAUSES = {
    GZIP_MAGIC: "is gzipped, and holds no table; unpack a sensor's capture first",
    codecs.BOM_UTF16_LE: "is UTF-16 text; save it as UTF-8",
    codecs.BOM_UTF16_BE: "is UTF-16 text; save it as UTF-8",
    b"PK\x03\x04": "is a workbook or a zip archive; save the table as UTF-8 CSV, or unpack it",
}


def read_inputs(path: Path | str, settings: Settings) -> Iterable[tuple[float, Input]]:
    path = Path(path)
    if is_mcap(path):
        from noctule.edge.recording.reading import recorded_inputs

        for sensor in settings.sensors:
            if sensor.protocol:
                named(sensor.protocol)  # a class of the user's own is loaded only at their word
        return recorded_inputs(path, with_memory=settings.memory.initial is None)
    if cubes := open_raw(path, settings.cube, settings.sensor):
        from noctule.edge.dsp.cubes import CubeProcessor

        return CubeProcessor(settings.cube, settings.ranging).run(cubes)
    start = file_start(path)
    if start.startswith(GZIP_MAGIC) or (settings.sensor.protocol is None and start and b"\0" not in start):
        from noctule.edge.tables import NotATableError

        with contextlib.suppress(NotATableError):
            return _read_table(path, settings, start)
    try:
        return read_capture(path, settings.sensor)
    except UnknownCaptureError:
        if b'"tracks":' in start:
            raise NoctuleError(f"{path}: holds tracks, not a sensor's data; give the recording behind it") from None
        cause = next((cause for magic, cause in _CAUSES.items() if start.startswith(magic)), None)
        neither = "neither a known sensor's capture nor a table (UTF-8 CSV with a header such as 't,x,y')"
        empty = "is empty, so " if path.is_file() and not start else ""
        raise NoctuleError(f"{path}: {cause or empty + neither}") from None


def _read_table(path: Path, settings: Settings, start: bytes) -> Iterable[tuple[float, Input]]:
    from noctule.edge.tables import Table
    from noctule.edge.tables.frames import table_frames
    from noctule.edge.tables.sheet import MissingColumnError

    table = Table(path)
    try:
        return table_frames(table, settings.sensor)
    except MissingColumnError as error:
        protocol = Recogniser(settings.sensor).feed(start)
        if protocol and not table.has("rssi", "x"):  # a survey's positions would pass for its anchors'
            raise NoctuleError(f"{error}; `--protocol {protocol.name}` reads it as a sensor's output") from None
        raise
