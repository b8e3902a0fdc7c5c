import csv
import io
import json
from xml.etree import ElementTree

import numpy as np
import pymap3d
import pytest
from support.predictions import ZURICH, prediction, tell

from noctule.edge.core.status import NodeStatus
from noctule.edge.ground.exports import to_csv, to_geojson, to_kml
from noctule.edge.ground.picture import Picture
from noctule.edge.ground.playback import Playback
from noctule.edge.ground.terminal import as_text
from noctule.edge.ground.view import view
from noctule.edge.link import payload
from noctule.edge.link.outbox import Outbox

EAST_OF_ZURICH = tuple(map(float, pymap3d.enu2geodetic(100, 0, 0, *ZURICH)))


def test_nodes_with_different_origins_merge_their_tracks_of_one_target():
    picture = Picture()
    tell(picture, "west", 1, prediction(0, [[50, 10, 0], [50.3, 10, 0]], origin=ZURICH))
    tell(picture, "east", 2, prediction(0, [[-50.2, 10, 0], [0, 0, 0]], origin=EAST_OF_ZURICH))
    tracks = view(picture, 0).tracks
    assert [track.nodes for track in tracks] == [["west", "east"], ["west"], ["east"]]
    assert tracks[0].position[:2] == pytest.approx([49.9, 10], abs=0.01)
    assert tracks[0].forecast[-1][:2] == pytest.approx([50.4, 10], abs=0.01)
    assert tracks[2].trail == pytest.approx([100, 0], abs=0.01)
    assert tracks[2].geodetic == pytest.approx(EAST_OF_ZURICH, rel=1e-7)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({}, {}),
        ({"origin": ZURICH}, {"origin": ZURICH, "velocity": (-1, 0, 0)}),
        ({"origin": ZURICH, "names": {1: "cart"}}, {"origin": ZURICH, "names": {1: "dog"}}),
    ],
    ids=["unplaced nodes", "passing each other", "different tags"],
)
def test_what_may_be_two_targets_stays_two(first, second):
    picture = Picture()
    tell(picture, "a", 1, prediction(0, [1, 2, 0], **first))
    tell(picture, "b", 2, prediction(0, [1, 2, 0], **second))
    assert len(view(picture, 0).tracks) == 2


def test_a_track_coasts_goes_stale_and_expires():
    picture = Picture()
    tell(picture, "mast", 1, prediction(0, [1, 2, 0]))
    assert view(picture, 0).tracks[0].state == "live"
    tell(picture, "mast", 1, prediction(1, [1, 2, 0], coast=1))
    assert view(picture, 1).tracks[0].state == "coasting"
    assert view(picture, 5).tracks[0].state == "stale"
    picture.expire(20)
    assert as_text(view(picture, 20)) == ["node mast: silent for 19 s; 0 tracks, 0 frames, 0 bad"]
    picture.expire(200)
    assert as_text(view(picture, 200)) == ["waiting for a node"]
    picture.add(payload.TRACK, b"\x02" * 48, 200)
    assert as_text(view(picture, 200))[0].startswith("1 reports were refused")


def test_a_recording_shows_at_any_time_what_was_shown_live():
    run = [
        prediction(n / 16, np.ones((3, 3))[: len(ids)] * n / 16, ids=ids, names={3: "cart"} if 3 in ids else {})
        for n in range(60)
        for ids in [[1] + [2] * (n < 21) + [3] * (n >= 32)]
    ]
    playback, live = Playback((each, lambda: NodeStatus("mast", 0, 0.0)) for each in run), Picture()
    outbox = Outbox(0)
    live.add(payload.STATUS, payload.pack_status(NodeStatus("mast", 0, 0.0)), 0)
    for each in run:
        for sent in outbox.payloads(each):
            live.add(*sent, each.t)
        assert playback.view(each.t).tracks == view(live, each.t).tracks
    assert [track.label for track in playback.view(3).tracks] == ["1", "cart"]


def test_exports_hold_the_path_and_keep_names_as_text():
    picture, name = Picture(), '=1;@2<b>&"\x1b[2J'
    for t in np.arange(0, 2, 0.25):
        tell(picture, name, 1, prediction(t, [100 * (t >= 1.5), 0, 0], origin=ZURICH))
    tell(picture, "indoors", 2, prediction(2, [1, 2, 0]))
    history, shown_name = list(picture.history), name.replace("\x1b", "\ufffd")

    rows = list(csv.DictReader(io.StringIO(to_csv(history).decode("utf-8-sig"))))
    assert [float(row["t"]) for row in rows] == [0, 0.5, 1, 1.5, 2]
    assert rows[0]["node"] == "'=1;'@2<b>&\"\ufffd[2J"
    assert (float(rows[3]["lon"]), rows[4]["lon"], rows[4]["y"]) == (pytest.approx(EAST_OF_ZURICH[1]), "", "2.0")

    outdoors, indoors = json.loads(to_geojson(history))["features"]
    assert outdoors["geometry"]["coordinates"][-1] == pytest.approx(EAST_OF_ZURICH[1::-1], abs=1e-7)
    assert (outdoors["properties"]["node"], indoors["geometry"]) == (shown_name, None)

    (placemark,) = ElementTree.fromstring(to_kml(history)).findall(".//{*}Placemark")
    assert placemark.findtext("{*}name") == f"{shown_name} 1"
    assert placemark.findtext(".//{*}coordinates").split()[0] == "8.545594,47.397742,488.0"
    assert "\x1b" not in "".join(as_text(view(picture, 2)))
