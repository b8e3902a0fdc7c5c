"""A search's two places, from a log to the lines, the radio and the ground station."""

import json
import logging
import math

import numpy as np
import pymap3d
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import searches
from support.predictions import ZURICH, ambiguous, tell

from noctule.edge.core.predictions import from_json, to_json
from noctule.edge.ground.picture import Picture
from noctule.edge.ground.terminal import as_text
from noctule.edge.ground.view import view
from noctule.edge.link import payload
from noctule.edge.link.outbox import Outbox
from noctule.edge.pipeline import Pipeline
from noctule.firmware_bridge.frames import RssiReading

BEACON_M = np.array([20.0, 30.0, 0.0])


def test_the_lines_and_the_log_hold_both_places_only_while_two_fit(caplog):
    caplog.set_level(logging.INFO)
    radio, pipeline, lines = searches.Radio(np.random.default_rng(0), BEACON_M, scatter_db=2), Pipeline(), []
    lap_m, cross_m = 60 * searches.PATTERNS["circle"][::2], np.linspace((60, 0), (-20, 60), 30)
    for t, place_m in enumerate([*lap_m, *cross_m, *np.linspace((20, 70), (20, -30), 30)]):
        place_m = np.append(place_m, 20)
        geodetic = tuple(map(float, pymap3d.enu2geodetic(*place_m, *ZURICH)))
        reading = RssiReading("drone", "hiker", radio.dbm(place_m), anchor_geodetic=geodetic)
        lines += map(to_json, pipeline.step(t / 4, reading))
    after_lap = next(line for line in lines if json.loads(line)["t"] >= (len(lap_m) - 1) / 4)
    first, track, last = (json.loads(line)["tracks"][0] for line in (lines[0], after_lap, lines[-1]))
    assert not {"places", "fly"} & {*first, *last}
    places_m = [pymap3d.geodetic2enu(each["lat"], each["lon"], ZURICH[2], *ZURICH)[:2] for each in track["places"]]
    assert min(math.dist(place_m, BEACON_M[:2]) for place_m in places_m) < 15
    assert sum(each["weight"] for each in track["places"]) == pytest.approx(1)
    bearing = math.radians(track["fly"]["bearing_deg"])
    reached_m = lap_m[-1] + track["fly"]["distance_m"] * np.array([math.sin(bearing), math.cos(bearing)])
    assert reached_m == pytest.approx(places_m[0], abs=0.1)
    assert json.loads(to_json(from_json(after_lap)[0]))["tracks"][0]["places"] == track["places"]
    assert "beacon 'hiker': two places fit: 47.39" in caplog.messages[0]
    assert "one region is left" in caplog.messages[-1]
    assert len(caplog.messages) < 8


def test_the_terminal_shows_both_places_and_the_way():
    picture = Picture()
    tell(picture, "drone", 1, ambiguous(0))
    assert as_text(view(picture, 0))[-1] == (
        "  two places fit: 30 m east, 40 m north (60%) or 30 m east, -40 m north (40%); "
        "to tell them apart, fly 50 m on bearing 037°, to the first"
    )


@pytest.mark.parametrize(("end_is_lost", "gone_s"), [(False, 10), (True, 23.25)])
def test_places_take_little_of_the_radio_and_go_when_one_is_left(end_is_lost, gone_s):
    picture, outbox, sizes, shown_s = Picture(), Outbox(1), [], []
    tell(picture, "drone", 1, ambiguous(0))
    for t in np.arange(0, 30, 0.25):
        predicted = ambiguous(t)
        if t >= 10:
            predicted.ambiguities = {}
        for kind, data in outbox.payloads(predicted):
            sizes += [len(data)] * (kind == payload.PLACES)
            if not (kind == payload.PLACES and t >= 10 and end_is_lost):
                picture.add(kind, data, t)
        shown_s += [t] * bool(view(picture, t).tracks[0].ambiguity)
    assert sizes == [54] * 5 + [10]
    assert shown_s == np.arange(0, gone_s, 0.25).tolist()


@given(st.integers(0, 54), st.binary(max_size=8))
def test_damaged_places_are_refused_or_shown(start, damage):
    picture, whole = Picture(), payload.pack_places(1, 1, ambiguous(0).ambiguities[1])
    tell(picture, "drone", 1, ambiguous(0, origin=ZURICH))
    picture.add(payload.PLACES, whole[:start] + damage + whole[start + len(damage) :], 0)
    assert "nan" not in as_text(view(picture, 0))[-1]
