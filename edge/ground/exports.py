"""The history of all tracks as CSV, GeoJSON or KML."""

import csv
import io
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from xml.etree import ElementTree

import msgspec
import numpy as np

from noctule.edge.core.geodesy import WorldFrame, world_at
from noctule.edge.core.utc import format_utc
from noctule.edge.ground.picture import HistoryEntry
from noctule.edge.link.payload import ReceivedTracks, unpack_tracks
from noctule.firmware_bridge.frames import Floats

_FORMULA_STARTS = tuple("=+-@")
CLEAR_SIGMAS = 3


@dataclass(slots=True)
class _Path:
    node: str
    track_id: int
    tag: str | None
    rows: ReceivedTracks
    world: WorldFrame | None
    lon_lat_alt: list[list[float]] | None
    run_id: int
    unix_s: list[float | None]


def _paths(history: Sequence[HistoryEntry]) -> Iterator[_Path]:
    by_track: dict[object, list[HistoryEntry]] = {}
    for entry in history:
        by_track.setdefault((entry.status.run_id, entry.status.origin, entry.track_id), []).append(entry)
    for entries in by_track.values():
        last, rows = entries[-1], unpack_tracks([entry.payload for entry in entries])
        world = world_at(last.status.origin) if last.status.origin else None
        places = world.to_geodetic(rows.positions_m)[:, [1, 0, 2]].round(8).tolist() if world else None
        yield _Path(
            last.status.name,
            last.track_id,
            last.name,
            rows,
            world,
            places,
            last.status.run_id,
            [each.unix_s for each in entries],
        )


def to_csv(history: Sequence[HistoryEntry]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow("node id tag t x y z vx vy vz sigma_m lon lat alt speed_mps course_deg utc run".split())  # noqa: SIM905
    for path in _paths(history):
        rows = path.rows
        numbers = np.column_stack([rows.t, rows.positions_m, rows.velocities_mps, rows.spreads[:, 0]]).round(3).tolist()
        labels = [_as_text(path.node), path.track_id, _as_text(path.tag or "")]
        places: Iterable[Sequence[object]] = _fixes(path) or [[""] * 5] * len(numbers)
        writer.writerows(
            [*labels, *row, *place, format_utc(unix_s), path.run_id]
            for row, place, unix_s in zip(numbers, places, path.unix_s, strict=True)
        )
    return text.getvalue().encode("utf-8-sig")  # the mark makes spreadsheets read UTF-8


def _fixes(path: _Path) -> list[list[float]]:
    """Each place with its speed over the ground and true course, in the axes there and not the origin's."""
    fixes = []
    if path.world and path.lon_lat_alt:
        for (lon, lat, alt), velocity_mps in zip(path.lon_lat_alt, path.rows.velocities_mps, strict=True):
            east_mps, north_mps, _ = (velocity_mps @ path.world.axes_at(lat, lon)).tolist()
            course_deg = round(math.degrees(math.atan2(east_mps, north_mps)) % 360, 1) % 360
            fixes.append([lon, lat, alt, round(math.hypot(east_mps, north_mps), 3), course_deg])
    return fixes


def _as_text(name: str) -> str:
    """Keeps a spreadsheet from running a name as a formula, whichever separator it splits the row on."""
    return ";".join(f"'{part}" if part.lstrip(' "').startswith(_FORMULA_STARTS) else part for part in name.split(";"))


def to_geojson(history: Sequence[HistoryEntry]) -> bytes:
    """A track without coordinates has no geometry."""
    features = [
        {
            "type": "Feature",
            "geometry": _geometry([place[:2] for place in path.lon_lat_alt]) if path.lon_lat_alt else None,
            "properties": {"node": path.node, "id": path.track_id, "tag": path.tag, "t": path.rows.t.tolist()},
        }
        for path in _paths(history)
    ]
    return msgspec.json.encode({"type": "FeatureCollection", "features": features})


def _geometry(places: list[list[float]]) -> dict[str, object]:
    """In two dimensions: GeoJSON's third is height above the ellipsoid, which a node does not know."""
    return {"type": "LineString", "coordinates": places} if places[1:] else {"type": "Point", "coordinates": places[0]}


def to_kml(history: Sequence[HistoryEntry]) -> bytes:
    """Tracks without coordinates are left out."""
    root = ElementTree.Element("kml", xmlns="http://www.opengis.net/kml/2.2")
    document = ElementTree.SubElement(root, "Document")
    for path in _paths(history):
        if path.world and (places := path.lon_lat_alt):
            placemark = ElementTree.SubElement(document, "Placemark")
            ElementTree.SubElement(placemark, "name").text = f"{path.node} {path.tag or path.track_id}"
            shape = ElementTree.SubElement(placemark, "LineString" if places[1:] else "Point")
            mode = _altitude_mode(path.world.origin[2], np.array(places)[:, 2], path.rows.spreads[:, 3])
            if mode == "clampToGround" and places[1:]:
                ElementTree.SubElement(shape, "tessellate").text = "1"  # or the line cuts through hills
            ElementTree.SubElement(shape, "altitudeMode").text = mode
            ElementTree.SubElement(shape, "coordinates").text = " ".join("{},{},{}".format(*each) for each in places)
    document_bytes: bytes = ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)
    return document_bytes


def _altitude_mode(origin_alt_m: float, alts_m: Floats, sigmas_m: Floats) -> str:
    """A height that nothing measures stays at the origin's, and at that height a viewer's terrain could bury it."""
    if (abs(alts_m - origin_alt_m) <= CLEAR_SIGMAS * sigmas_m).all():
        return "clampToGround"
    return "absolute" if origin_alt_m else "relativeToGround"  # 0 is what one writes for an unknown altitude


EXPORTS: dict[str, tuple[str, Callable[[Sequence[HistoryEntry]], bytes]]] = {
    "csv": ("text/csv", to_csv),
    "geojson": ("application/geo+json", to_geojson),
    "kml": ("application/vnd.google-earth.kml+xml", to_kml),
}
