import json
import math
import subprocess
from xml.etree import ElementTree

import gpxpy
import numpy as np
import pymap3d
import pytest
from support.ground import NOON_S, Ground, csv_rows, event_message, find_message
from support.links import far_northbound
from support.predictions import ZURICH, prediction
from support.processes import program

from noctule.edge.cli import main
from noctule.edge.ground import paths
from noctule.edge.ground.exports import EXPORTS
from noctule.edge.ground.history import History
from noctule.edge.ground.terminal import as_text
from noctule.edge.ground.view import view
from noctule.edge.link import payload

EAST_OF_ZURICH = tuple(map(float, pymap3d.enu2geodetic(100, 0, 0, *ZURICH)))


def ground_of(*predictions):
    ground = Ground()
    for each in predictions:
        ground.hear("mast", 1, each)
    return ground


def search(ground):
    """A walker, a track of one point, a still beacon with its find, and a node without coordinates."""
    for t in range(4):
        places = [[t, 0, 0], [3, 4, 0], [9, 9, 0]][: 2 if t else 3]
        ground.hear("mast", 1, prediction(t, places, origin=ZURICH, names={2: "hiker"}))
    ground.hear("indoors", 2, prediction(4, [1, 2, 0]), find_message(2, geodetic=None), event_message(2, t=4))
    ground.hear("mast", 1, prediction(5, [], origin=ZURICH), find_message(1, 1, 2, 0, 3, tag="hiker", sensors=(1,)))
    return ground


@pytest.mark.parametrize("bearing_deg", [90, 225])
def test_the_course_is_true_however_far_the_origin(bearing_deg):
    (row,) = csv_rows(ground_of(far_northbound(bearing_deg)).export("tracks.csv"))
    assert (float(row["course_deg"]), float(row["speed_mps"])) == pytest.approx((0, 20), abs=0.01)


@pytest.mark.parametrize(
    ("origin_alt_m", "up_m", "sigma_m", "mode"),
    [
        (488, 120, 2, "absolute"),
        (488, -120, 2, "absolute"),
        (488, 0, 0.1, "clampToGround"),
        (488, 3, 2.7, "clampToGround"),
        (0, 0, 2, "clampToGround"),
        (0, 120, 2, "relativeToGround"),
    ],
)
def test_kml_lifts_only_tracks_whose_height_is_known(origin_alt_m, up_m, sigma_m, mode):
    origin = (*ZURICH[:2], origin_alt_m)
    ground = ground_of(*(prediction(t, [t, 0, t * up_m], sigma=sigma_m, origin=origin) for t in (0, 1)))
    assert ElementTree.fromstring(ground.export("tracks.kml")).findtext(".//{*}LineString/{*}altitudeMode") == mode


def test_exports_hold_the_path_and_keep_names_as_text():
    ground, name = Ground(), "=1;@2<b>&\"\x1b[2J');--"
    for t in np.arange(0, 2, 0.25).tolist():
        ground.hear(name, 1, prediction(t, [100 * (t >= 1.5), 0, 0], origin=ZURICH))
    records = find_message(first_t=0.5, last_t=1.5, tag=name), event_message(t=1.25, zone=name, tag=name)
    ground.hear("indoors", 2, prediction(2, [1, 2, 0]), *records)
    shown_name, cell = name.replace("\x1b", "\ufffd"), "'=1;'@2<b>&\"\ufffd[2J');'--"

    rows = csv_rows(ground.export("tracks.csv"))
    assert [float(row["t"]) for row in rows] == [0, 0.5, 1, 1.5, 2]
    assert (float(rows[3]["lon"]), rows[4]["lon"], rows[4]["y"]) == (pytest.approx(EAST_OF_ZURICH[1]), "", "2.0")
    (find,), (event,) = csv_rows(ground.export("finds.csv")), csv_rows(ground.export("events.csv"))
    assert {rows[0]["node"], find["node"], find["tag"], event["node"], event["tag"], event["zone"]} == {cell}
    assert (find["first_t"], find["last_t"], event["t"]) == ("0.5", "1.5", "1.25")

    (outdoors,) = json.loads(ground.export("tracks.geojson"))["features"]
    assert outdoors["geometry"]["coordinates"][-1] == pytest.approx(EAST_OF_ZURICH[1::-1], abs=1e-7)
    assert outdoors["properties"]["node"] == shown_name

    pin, _, line = ElementTree.fromstring(ground.export("tracks.kml")).findall(".//{*}Placemark")
    assert (pin.findtext("{*}name"), line.findtext("{*}name")) == (f"{shown_name} {shown_name}", f"{shown_name} 1")
    assert line.findtext(".//{*}coordinates").split()[0] == "8.545594,47.397742,488.0"
    assert "\x1b" not in "".join(as_text(view(ground.picture, 2)))


def test_each_run_has_its_own_tracks_dated_by_the_node_or_else_by_the_station():
    ground = Ground()
    ground.hear("gate", 1, prediction(0, [0, 0, 0], origin=ZURICH))
    date = payload.status_messages(payload.NodeStatus("gate", 2, 0.0, unix_s=NOON_S + 3600))[1]
    ground.hear("gate", 2, prediction(9, [5, 0, 0], origin=ZURICH), date)
    dates = ["2027-01-31T12:00:00.000Z", "2027-01-31T13:00:09.000Z"]
    rows = csv_rows(ground.export("tracks.csv"))
    assert [(row["id"], row["run"], row["utc"]) for row in rows] == [("1", "1", dates[0]), ("1", "2", dates[1])]
    lines = [each["properties"] for each in json.loads(ground.export("tracks.geojson"))["features"]]
    assert [(each["run"], each["first_utc"]) for each in lines] == list(enumerate(dates, 1))
    assert [each.text for each in ElementTree.fromstring(ground.export("tracks.kml")).findall(".//{*}begin")] == dates


def test_an_export_covers_the_chosen_time_and_loses_nothing_between_its_parts(monkeypatch):
    ground, span = search(Ground()), (NOON_S + 1, NOON_S + 2)
    assert [row["t"] for row in csv_rows(ground.export("tracks.csv", *span))] == ["1.0", "2.0"] * 2
    assert [row["tag"] for row in csv_rows(ground.export("finds.csv", *span))] == ["hiker"]
    assert not csv_rows(ground.export("events.csv", *span))
    whole = ground.export("tracks.csv").splitlines()
    monkeypatch.setattr(paths, "MAX_REPORTS", 3)
    assert sorted(ground.export("tracks.csv").splitlines()) == sorted(whole)


def test_a_find_is_a_pin_with_its_region():
    ground = search(Ground())
    (pin,), (region,) = (json.loads(ground.export(f"{name}.geojson"))["features"] for name in ("finds", "regions"))
    assert pin["geometry"] == {"type": "Point", "coordinates": pytest.approx(ZURICH[1::-1])}
    seen = [pin["properties"][key] for key in ("name", "node", "sensors", "first_utc", "last_utc", "axis_deg")]
    assert seen == ["hiker", "mast", "1", "2027-01-31T12:00:00.000Z", "2027-01-31T12:00:03.000Z", 90]
    lon, lat = np.transpose(region["geometry"]["coordinates"][0])
    east_m, north_m, _ = pymap3d.geodetic2enu(lat, lon, ZURICH[2], *ZURICH)
    assert 1 - np.exp(-((east_m / 4.096) ** 2 + (north_m / 1.024) ** 2) / 2) == pytest.approx(0.95, abs=1e-3)
    assert pin["properties"]["major_m"] == pytest.approx(east_m.max(), abs=0.01)
    assert math.copysign(1, north_m[1]) == 1  # anticlockwise


def convert(folder, name, driver, out):
    (folder / name).write_bytes(search(Ground()).export(name))
    subprocess.run([program("ogr2ogr"), "-f", driver, out, name], cwd=folder, check=True, capture_output=True)
    return folder / out


@pytest.mark.parametrize(
    ("name", "shapes"),
    [("tracks.geojson", [3]), ("finds.geojson", [1]), ("regions.geojson", [1]), ("tracks.kml", [1, 1, 3])],
)
def test_gdal_makes_shapefiles_of_an_export(name, shapes, tmp_path):
    indices = sorted(convert(tmp_path, name, "ESRI Shapefile", "shapes").glob("*.shx"))
    assert [(index.stat().st_size - 100) // 8 for index in indices] == shapes


def test_gdal_makes_gpx_of_tracks_and_finds(tmp_path):
    tracks, finds = (
        gpxpy.parse(convert(tmp_path, f"{name}.geojson", "GPX", f"{name}.gpx").read_text())
        for name in ("tracks", "finds")
    )
    assert [(each.name, len(each.points)) for each in tracks.routes] == [
        ("mast 1", 4),
        ("mast hiker", 4),
        ("mast 3", 2),
    ]
    assert [(pin.name, pin.latitude) for pin in finds.waypoints] == [("hiker", pytest.approx(ZURICH[0]))]


def test_the_command_exports_what_the_page_does_while_the_station_runs(tmp_path, capsys):
    def export(name, *flags):
        return main(["ground", "--history", str(tmp_path / "h.sqlite"), "--export", str(tmp_path / name), *flags])

    assert (export("none.csv"), list(tmp_path.iterdir())) == (1, [])
    with History(tmp_path / "h.sqlite") as history:
        ground = search(Ground(history))
        for name in EXPORTS:
            assert export(name, "--from", "2027-01-31T13:00:01+01:00", "--to", "2027-01-31T12:00:04Z") == 0
            assert (tmp_path / name).read_bytes() == ground.export(name, NOON_S + 1, NOON_S + 4)
    assert (export("a.gpx"), export("a.csv", "--from", "noon"), export("a.csv", "--from", "2", "--to", "1")) == (1,) * 3
    errors = capsys.readouterr().err
    assert all(each in errors for each in ("No such file", "none of the exports", "'noon' is no time", "not before"))
