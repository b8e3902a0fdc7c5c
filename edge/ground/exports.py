"""The history of all tracks as CSV, GeoJSON or KML."""

import csv
import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from xml.etree import ElementTree

import msgspec
import numpy as np

from noctule.edge.geodesy import world_at
from noctule.edge.ground.picture import Sighting
from noctule.edge.link.payload import ReceivedTracks, unpack_tracks

_FORMULA_STARTS = tuple("=+-@")


@dataclass(slots=True)
class _Path:
    node: str
    track_id: int
    tag: str | None
    rows: ReceivedTracks
    lon_lat_alt: list[list[float]] | None


def _paths(history: Sequence[Sighting]) -> Iterator[_Path]:
    by_track: dict[object, list[Sighting]] = {}
    for sighting in history:
        by_track.setdefault((sighting.status.run_id, sighting.status.origin, sighting.track_id), []).append(sighting)
    for sightings in by_track.values():
        last, rows = sightings[-1], unpack_tracks([sighting.payload for sighting in sightings])
        origin = last.status.origin
        places = world_at(origin).to_geodetic(rows.positions_m)[:, [1, 0, 2]].round(8).tolist() if origin else None
        yield _Path(last.status.name, last.track_id, last.name, rows, places)


def to_csv(history: Sequence[Sighting]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow("node id tag t x y z vx vy vz sigma_m lon lat alt".split())  # noqa: SIM905
    for path in _paths(history):
        rows = path.rows
        numbers = np.column_stack([rows.t, rows.positions_m, rows.velocities_mps, rows.spreads[:, 0]]).round(3).tolist()
        labels = [_as_text(path.node), path.track_id, _as_text(path.tag or "")]
        places: Sequence[Sequence[object]] = path.lon_lat_alt or [["", "", ""]] * len(numbers)
        writer.writerows([*labels, *row, *place] for row, place in zip(numbers, places, strict=True))
    return text.getvalue().encode("utf-8-sig")  # the mark makes spreadsheets read UTF-8


def _as_text(name: str) -> str:
    """Keeps a spreadsheet from running a name as a formula, whichever separator it splits the row on."""
    return ";".join(f"'{part}" if part.lstrip(' "').startswith(_FORMULA_STARTS) else part for part in name.split(";"))


def to_geojson(history: Sequence[Sighting]) -> bytes:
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


def to_kml(history: Sequence[Sighting]) -> bytes:
    """Tracks without coordinates are left out."""
    root = ElementTree.Element("kml", xmlns="http://www.opengis.net/kml/2.2")
    document = ElementTree.SubElement(root, "Document")
    for path in _paths(history):
        if places := path.lon_lat_alt:
            placemark = ElementTree.SubElement(document, "Placemark")
            ElementTree.SubElement(placemark, "name").text = f"{path.node} {path.tag or path.track_id}"
            shape = ElementTree.SubElement(placemark, "LineString" if places[1:] else "Point")
            ElementTree.SubElement(shape, "coordinates").text = " ".join("{},{},{}".format(*each) for each in places)
    document_bytes: bytes = ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)
    return document_bytes


EXPORTS: dict[str, tuple[str, Callable[[Sequence[Sighting]], bytes]]] = {
    "csv": ("text/csv", to_csv),
    "geojson": ("application/geo+json", to_geojson),
    "kml": ("application/vnd.google-earth.kml+xml", to_kml),
}
