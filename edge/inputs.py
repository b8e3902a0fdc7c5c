"""Any file that the pipeline can take, as `(t, frame)`: a recording, a sensor's capture or a table."""

import contextlib
import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from noctule.edge.config import Settings
from noctule.edge.measurements import Input, Plot, Position
from noctule.firmware_bridge.errors import NoctuleError, UnknownCaptureError
from noctule.firmware_bridge.frames import Fix, RssiReading
from noctule.firmware_bridge.raw.capture import open_raw
from noctule.firmware_bridge.recordings import file_start, is_mcap, read_capture

if TYPE_CHECKING:
    from noctule.edge.tables import Table

MAX_DISORDER_S = 2.0  # loggers that merge several receivers write a few rows late
UNNAMED_TAG = "tag"


def read_inputs(path: Path, settings: Settings) -> Iterable[tuple[float, Input]]:
    if is_mcap(path):
        from noctule.edge.recording.reading import recorded_inputs

        return recorded_inputs(path)
    if cubes := open_raw(path, settings.cube, settings.sensor):
        from noctule.edge.dsp.cubes import CubeProcessor

        return CubeProcessor(settings.cube, settings.ranging).run(cubes)
    start = file_start(path)
    if settings.sensor.protocol is None and start and b"\0" not in start:
        from noctule.edge.tables import NotATableError, Table

        with contextlib.suppress(NotATableError):
            table = Table(path)
            return _in_order(table, _table_frames(table))
    try:
        return read_capture(path, settings.sensor)
    except UnknownCaptureError:
        if b'"tracks":' in start:
            raise NoctuleError(f"{path}: holds tracks, not a sensor's data; give the recording behind it") from None
        raise NoctuleError(
            f"{path}: neither a known sensor's capture nor a table (UTF-8 CSV with a header such as 't,x,y')"
        ) from None


def _table_frames(table: "Table") -> Iterator[tuple[float, Input]]:
    if table.has("rssi") or table.has("anchor"):
        rows = table.rows("t", "anchor", "rssi", optional=("tag", "x", "y", "z", "lat", "lon", "alt"))
        for t, anchor, dbm, tag, x, y, z, lat, lon, alt in rows:
            position = None if math.isnan(x + y) else (x, y, z)
            geodetic = None if math.isnan(lat + lon) else (lat, lon, alt)
            yield t, RssiReading(anchor, tag or UNNAMED_TAG, dbm, position, geodetic)
    elif table.has("range_m") and not table.has("x", "y"):
        for t, range_m, azimuth_deg in _of_one_target(table, "range_m", "azimuth_deg"):
            yield t, Plot(range_m, math.radians(azimuth_deg))
    elif table.has("lat") and not table.has("x", "y"):
        optional = ("alt", "hdop", "speed_mps", "course_deg")
        for t, lat, lon, alt, hdop, speed_mps, course_deg in _of_one_target(table, "lat", "lon", optional=optional):
            if lat or lon:  # loggers write zeros while they have no fix
                yield t, Fix(lat, lon, alt, hdop=hdop, speed_mps=speed_mps, course_deg=course_deg)
    else:
        for t, x, y, z in _of_one_target(table, "x", "y", optional=("z",)):
            yield t, Position(np.array([x, y] if math.isnan(z) else [x, y, z]))


def _of_one_target(table: "Table", *columns: str, optional: tuple[str, ...] = ()) -> Iterator[list[float]]:
    first_id = None
    for *values, row_id in table.rows("t", *columns, optional=(*optional, "id")):
        first_id = first_id or row_id
        if row_id and row_id != first_id:
            raise table.error(f"ids {first_id!r} and {row_id!r} are different targets; give one, or drop the column")
        yield values


def _in_order(table: "Table", frames: Iterator[tuple[float, Input]]) -> Iterator[tuple[float, Input]]:
    latest_t = -math.inf
    for t, frame in frames:
        if t < latest_t - MAX_DISORDER_S:
            raise table.error(f"time goes back by {latest_t - t:.3g} s; sort the rows by time, oldest first")
        latest_t = max(latest_t, t)
        yield t, frame
