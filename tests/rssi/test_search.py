"""The search for a beacon: honest from its first report, with both places while two fit."""

import math

import numpy as np
import pytest
from support import rssi_recordings as real
from support import searches

from noctule.edge.rssi.search import Search
from noctule.edge.rssi.settings import RssiSettings
from noctule.edge.rssi.tracker import RssiTracker
from noctule.edge.scoring import is_inside

BEACON_M = (20.0, 30.0, 0.0)
MIRRORS_M = {"three laps": (60.0, 90.0), "line": (20.0, -30.0)}


def flown(pattern, seed, height_m=None):
    radio, search = searches.Radio(np.random.default_rng(seed), BEACON_M, scatter_db=3), Search(height_m)
    for place_m in (150 if pattern == "line" else 60) * searches.PATTERNS[pattern]:
        search.add((*place_m, 20.0), radio.dbm(np.append(place_m, 20)))
    search.settle()
    return search, radio


@pytest.mark.parametrize("height_m", [None, 0.0])
@pytest.mark.parametrize("pattern", MIRRORS_M)
def test_both_places_are_reported_until_the_advised_leg_tells_them_apart(pattern, height_m):
    for seed in range(3):
        search, radio = flown(pattern, seed, height_m)
        true, mirrored = sorted(search.ambiguity.places, key=lambda place: math.dist(place.position_m, BEACON_M))
        assert math.dist(true.position_m[:2], BEACON_M[:2]) < min(true.radius_m, 30)
        assert math.dist(mirrored.position_m[:2], MIRRORS_M[pattern]) < mirrored.radius_m
        assert 0.2 < true.weight == pytest.approx(1 - mirrored.weight)
        position_m, covariance = searches.state(search)
        assert all(is_inside(position_m - place_m[:2], covariance) for place_m in (BEACON_M, MIRRORS_M[pattern]))
        searches.follow_advice(search, radio)
        assert math.dist(searches.state(search)[0], BEACON_M[:2]) < 20
        left = search.ambiguity.places if search.ambiguity else ()
        assert sum(place.weight for place in left if math.dist(place.position_m[:2], BEACON_M[:2]) > 25) < 0.2


@pytest.mark.parametrize("pattern", ["hover", "lawnmower"])
def test_a_path_without_a_mirror_gives_one_place(pattern):
    assert flown(pattern, 0)[0].ambiguity is None


def test_the_advice_keeps_to_one_place_while_the_line_goes_on():
    search, radio = flown("line", 0)
    sides = set()
    for east_m in range(150, 50, -5):
        search.add((east_m, 0.0, 20.0), radio.dbm(np.array([east_m, 0, 20])))
        search.settle()
        sides.add(90 < search.ambiguity.bearing_deg < 270)
    assert len(sides) == 1


def test_early_reports_are_no_surer_than_they_should_be():
    inside = []
    for seed, pattern in enumerate(6 * list(searches.PATTERNS)):
        flight, search = searches.flight(pattern, 1000 + seed), Search(None)
        for count, (_, place_m, dbm) in enumerate(flight.readings()[:30], 1):
            search.add(place_m, dbm)
            if count in (1, 5, 30):
                position_m, covariance = searches.state(search)
                inside.append(is_inside(position_m - flight.radio.beacon_m[:2], covariance))
    assert np.reshape(inside, (-1, 3)).mean(axis=0).min() > 0.9


def test_a_real_drone_finds_its_beacon_within_honest_regions(recordings):
    errors_m, inside = real.search(RssiTracker(RssiSettings()), *real.drone_flight(recordings)).T
    assert errors_m[-1] < 33
    assert inside.all()
