"""A table's rows as the frames of a sensor."""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice, pairwise
from statistics import median
from typing import NamedTuple

import numpy as np

from noctule.edge.measurements import Input, Plot, Position
from noctule.edge.rssi.names import radio_key
from noctule.edge.tables import advice, qualifiers, times
from noctule.edge.tables.columns import SKIP
from noctule.edge.tables.levels import named_levels
from noctule.edge.tables.points import holds_points, point_frames
from noctule.edge.tables.reader import Table
from noctule.edge.tables.scatter import RESOLUTION_M, Place, ScatterTest
from noctule.edge.tables.targets import names_several, tagged_frames
from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.frame_period import SharedPeriod
from noctule.firmware_bridge.frames import Fix, RssiReading
from noctule.firmware_bridge.settings import SensorSettings

log = logging.getLogger(__name__)

EARTH_RADIUS_M = 6.371e6
UNNAMED_TAG = "tag"

Frames = Iterator[tuple[float, Input]]


class Coordinates(NamedTuple):
    columns: tuple[str, str]
    place_m: Callable[[float, float], Place]  # good for distances only
    resolution_m: float  # rows that lie closer are not told apart


def _on_sphere(lat: float, lon: float) -> Place:
    lat, lon = math.radians(lat), math.radians(lon)
    radius_m = EARTH_RADIUS_M * math.cos(lat)
    return radius_m * math.cos(lon), radius_m * math.sin(lon), EARTH_RADIUS_M * math.sin(lat)


def _on_plane(range_m: float, azimuth_deg: float) -> Place:
    return range_m * math.sin(math.radians(azimuth_deg)), range_m * math.cos(math.radians(azimuth_deg))


CARTESIAN = Coordinates(("x", "y"), lambda x, y: (x, y), RESOLUTION_M)
POLAR = Coordinates(("range_m", "azimuth_deg"), _on_plane, RESOLUTION_M)
GEODETIC = Coordinates(("lat", "lon"), _on_sphere, 10.0)


def table_frames(table: Table, sensor: SensorSettings, period: SharedPeriod | None = None) -> Frames:
    """Reads the first frame at once, so that a table of no known kind is refused here."""
    placed = table.has("x", "y") or table.has("lat", "lon") or table.has("range_m", "azimuth_deg")
    if table.has("rssi") or table.has("anchor") or named_levels(table) or (not placed and table.levels):
        frames = _readings(table)
    elif not any(map(table.has, ("x", "y", "lat", "lon", "range_m", "doppler"))):
        raise advice.missing(table, (column for column in advice.likely_columns(table) if not table.has(column)))
    elif table.has("range_m") and not table.has("x", "y"):
        frames = _plots(table)
    elif (table.has("lat") or table.has("lon")) and not table.has("x", "y"):
        frames = _targets(table, GEODETIC) if names_several(table) else _fixes(table)
    elif holds_points(table):
        frames = point_frames(table, sensor, period)
    else:
        frames = _targets(table, CARTESIAN) if names_several(table) else _positions(table)
    first = list(islice(frames, 1))
    if isinstance(first[0][1], RssiReading) and not table.has("rssi"):
        log.info("%s: levels of the anchors %s", table.path, ", ".join(table.levels))
    unread = [table.quoted(i) for i, label in enumerate(table.labels) if i not in table.used and label.strip()]
    if unread:
        log.info("%s: columns not read: %s", table.path, ", ".join(unread))
    return _in_order(table, chain(first, frames))


def _readings(table: Table) -> Frames:
    if table.has("t"):
        times.check_uptime(table, table.mark, lambda: 0.0)
    rows = table.rows("t", "anchor", "rssi", optional=("target", "x", "y", "z", "lat", "lon", "alt"))
    for t, anchor, dbm, tag, x, y, z, lat, lon, alt in rows:
        position = None if math.isnan(x + y) else (x, y, z)
        geodetic = None if math.isnan(lat + lon) or lat == lon == 0 else (lat, lon, alt)
        yield t, RssiReading(anchor, tag or UNNAMED_TAG, dbm, position, geodetic)


def _plots(table: Table) -> Frames:
    for t, range_m, azimuth_deg in _of_one_target(table, POLAR):
        yield t, Plot(range_m, math.radians(azimuth_deg))


def _fixes(table: Table) -> Frames:
    optional = ("alt", "hdop", "speed_mps", "course_deg", "accuracy_m", "satellites")
    for t, lat, lon, alt, hdop, speed_mps, course_deg, accuracy_m, count in _of_one_target(table, GEODETIC, optional):
        fix = Fix(lat, lon, alt, hdop=hdop, speed_mps=speed_mps, course_deg=course_deg, unix_s=times.unix_s(t))
        fix.accuracy_m = accuracy_m or math.nan  # phones write 0 for unknown
        fix.satellites = int(count) if count > 0 else None
        yield t, fix


def _positions(table: Table) -> Frames:
    for t, x, y, z, accuracy_m in _of_one_target(table, CARTESIAN, ("z", "accuracy_m")):
        yield t, Position(np.array([x, y] if math.isnan(z) else [x, y, z]), accuracy_m if accuracy_m > 0 else math.nan)


def _targets(table: Table, coordinates: Coordinates) -> Frames:
    _check_uptime(table, coordinates, "target")
    return tagged_frames(table, coordinates is GEODETIC)


def _of_one_target(table: Table, coordinates: Coordinates, optional: Sequence[str] = ()) -> Iterator[list[float]]:
    _check_uptime(table, coordinates)
    naming = qualifiers.target_columns(table)
    table.used.update(naming)
    names, scatter = dict.fromkeys(naming, ""), ScatterTest(coordinates.resolution_m)
    line = 0

    def scattered(apart_m: float) -> NoctuleError:
        remedy = "name the targets' column by --columns id=HEADING, or a radar's by doppler=HEADING"
        return table.error(f"rows of one time lie {apart_m:.3g} m apart, so are not one target; {remedy}", line)

    for values in table.rows("t", *coordinates.columns, optional=optional):
        for index, first in names.items():
            name = table.text(index, table.latest)
            names[index] = first or name
            if first and name and radio_key(name) != radio_key(first):
                problem = f"{first!r} and {name!r} under {table.quoted(index)} are different targets"
                raise table.error(f"{problem}; give one, or {table.flag(table.naming(SKIP, index))}")
        if apart_m := scatter.add(values[0], coordinates.place_m(values[1], values[2])):
            raise scattered(apart_m)
        line = table.line
        yield values
    if apart_m := scatter.finish():
        raise scattered(apart_m)


def _check_uptime(table: Table, coordinates: Coordinates, *naming: str) -> None:
    def usual_speed() -> float:
        rows = table.sampled_rows("t", *coordinates.columns, *naming)
        places = {(*name, t): coordinates.place_m(first, second) for t, first, second, *name in rows}
        steps = [(a, b) for a, b in pairwise(sorted(places)) if a[:-1] == b[:-1]]
        return median([math.dist(places[a], places[b]) / (b[-1] - a[-1]) for a, b in steps] or [0.0])

    if table.has("t"):
        times.check_uptime(table, table.mark, usual_speed)


def _in_order(table: Table, frames: Frames) -> Frames:
    latest_t = -math.inf
    for each in frames:
        if each[0] >= latest_t:
            latest_t = each[0]
        else:
            times.check_order(table, each[0], latest_t)
        yield each
