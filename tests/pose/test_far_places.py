"""Places, speeds and directions far from the origin, against pymap3d."""

import math

import numpy as np
import pymap3d
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pymavlink.dialects.v20 import common

from noctule.edge import Pipeline, load_settings
from noctule.edge.core.geodesy import WorldFrame
from noctule.edge.measurements import Plot, Position
from noctule.edge.pose._projection import Projection
from noctule.edge.pose.samples import AutopilotMessage
from noctule.firmware_bridge.frames import Fix, PointFrame, RssiReading

ORIGIN = (47.0, 8.0, 400.0)
places = st.tuples(st.floats(-90, 90), st.floats(-180, 180), st.floats(-100, 9000))


def pipeline(**tables):
    return Pipeline(load_settings(flags=tables))


def offset_m(prediction, position_m, place):
    """From a true place to a reported one, in the true place's east, north and up."""
    return np.array(pymap3d.geodetic2enu(*prediction.world.to_geodetic([position_m])[0], *place))


def local_velocity(prediction, place):
    return prediction.tracks.states[0, 3:] @ prediction.world.axes_at(*place[:2])


@given(origin=places, first=places, visited=st.lists(places, min_size=1, max_size=4))
def test_the_grid_leads_back_to_the_same_place_wherever_its_centre_has_gone(origin, first, visited):
    projection = Projection(WorldFrame(origin), *first)
    for place in visited:
        for _ in range(11):
            position_m = projection.project(*place)
        expected_m = pymap3d.geodetic2enu(*place, *origin)
        assert projection.positions_in_world([position_m])[0] == pytest.approx(expected_m, abs=1e-3)
        stepped_m = projection.project(*pymap3d.enu2geodetic(30, 40, 0, *place))
        assert math.dist(stepped_m[:2], position_m[:2]) == pytest.approx(50, rel=2e-3)


@pytest.mark.parametrize("alt", [math.nan, 400.0])
@pytest.mark.parametrize(("speed_mps", "interval_s"), [(30, 5), (250, 30)])
def test_a_long_journey_keeps_the_fixes_own_coordinates(alt, speed_mps, interval_s):
    node, lat = pipeline(), 47.0
    east_radius_m = (pymap3d.rcurve.transverse(lat) + np.nan_to_num(alt)) * math.cos(math.radians(lat))

    def place(t):
        return lat, math.degrees(speed_mps * t / east_radius_m) % 360 - 180, np.nan_to_num(alt)

    for t in range(0, 2000 * interval_s, interval_s):
        (prediction,) = node.step(t, Fix(*place(t)[:2], alt))
        assert np.abs(offset_m(prediction, prediction.tracks.states[0, :3], place(t))).max() < 0.5
    assert local_velocity(prediction, place(t)) == pytest.approx([speed_mps, 0, 0], abs=0.01 * speed_mps)
    ahead_m = offset_m(prediction, prediction.forecasts.positions[0, 0], place(t + interval_s))
    assert np.abs(ahead_m).max() < 0.01 * speed_mps * interval_s


def test_a_wild_fix_on_another_continent_moves_nothing():
    node = pipeline()
    for t in range(40):
        (prediction,) = node.step(t, Fix(*((-30.0, 150.0) if t in (20, 21) else ORIGIN[:2])))
    assert offset_m(prediction, prediction.tracks.states[0, :3], (*ORIGIN[:2], 0)) == pytest.approx([0, 0, 0], abs=0.1)


def test_the_region_follows_the_receivers_own_accuracy():
    node, sigmas_m = pipeline(), []
    for t, accuracy_m in enumerate([40, 900, 40, 40, 5]):
        (prediction,) = node.step(t, Fix(47.1 + 1e-5 * t, 8.1, 400, accuracy_m=accuracy_m))
        sigmas_m.append(math.sqrt(prediction.tracks.covariances[0, 0, 0]))
    assert sigmas_m == pytest.approx([40, 900, 40, 40, 5], rel=0.55)


def walker_points(t, random):
    """Straight ahead of a radar, from 40 m, going away at 1 m/s."""
    return PointFrame(None, random.normal([0, 40 + t, 0, 1, 20], [0.03, 0.03, 0.03, 0.02, 1], (12, 5)))


@pytest.mark.parametrize("distance_m", [100e3, 500e3, 5000e3])
@pytest.mark.parametrize("starts_at_origin", [False, True])
def test_a_drones_radar_places_its_targets_far_from_the_origin(distance_m, starts_at_origin):
    node, random = pipeline(pose={"source": "autopilot", "origin": ORIGIN}), np.random.default_rng(0)
    drone = (47.0, round(8.0 + distance_m / 76e3, 6), 450.0)
    for step in range(80):
        t, (lat, lon, alt) = step / 20, ORIGIN if starts_at_origin and step < 2 else drone
        for message in (
            common.MAVLink_global_position_int_message(
                step * 50, round(lat * 1e7), round(lon * 1e7), alt * 1e3, *[0] * 5
            ),
            common.MAVLink_attitude_message(step * 50, *[0.0] * 6),
        ):
            node.step(t, AutopilotMessage(message))
        if step > 20:
            (prediction,) = node.step(t, walker_points(t, random))
    assert offset_m(prediction, prediction.tracks.states[0, :3], drone) == pytest.approx([0, 40 + t, 0], abs=0.15)
    assert local_velocity(prediction, drone) == pytest.approx([0, 1, 0], abs=0.1)
    status = node.status("drone", 1, t)
    assert status.position == pytest.approx(pymap3d.geodetic2enu(*drone, *ORIGIN), abs=0.05)


def test_a_fixed_radar_far_from_a_shared_origin_keeps_its_own_north_and_level():
    mast, random = (47.5, 10.5, 600.0), np.random.default_rng(0)
    node = pipeline(pose={"origin": ORIGIN, "position_m": pymap3d.geodetic2enu(*mast, *ORIGIN), "heading_deg": 90})
    for t in np.arange(60) / 20:
        (prediction,) = node.step(t, walker_points(t, random))
    assert offset_m(prediction, prediction.tracks.states[0, :3], mast) == pytest.approx([40 + t, 0, 0], abs=0.15)


def test_a_beacon_is_found_far_from_where_a_receiver_without_heights_set_out():
    node, beacon = pipeline(), (47.0, 12.0, 0.0)
    node.step(0, RssiReading("car", "home", -60, anchor_geodetic=(47.0, 8.0, math.nan)))
    spots_m = [(east, north) for east in range(-100, 101, 40) for north in range(-100, 101, 40)]
    readings = [
        (1000 + t, RssiReading("car", "lost", -40 - 24 * math.log10(math.hypot(*spot_m)), None, (lat, lon, math.nan)))
        for t, spot_m in enumerate(spots_m)
        for lat, lon, _ in [pymap3d.enu2geodetic(*spot_m, 0, *beacon)]
    ]
    *_, prediction = node.run(readings)
    assert list(prediction.names.values()) == ["lost"]
    assert offset_m(prediction, prediction.tracks.states[0, :3], beacon) == pytest.approx([0, 0, -10], abs=10)


def test_plots_are_seen_from_the_sensor_and_positions_are_not():
    tables = {"pose": {"position_m": (1000, 0, 5), "heading_deg": 90}, "filter": {"lag": 1}}
    *_, plotted = pipeline(**tables).run((t, Plot(100, 0)) for t in range(5))
    assert plotted.tracks.states[0, :3] == pytest.approx([1000, 100, 5], abs=0.01)
    assert plotted.forecasts.positions[0, -1] == pytest.approx([1000, 100, 5], abs=0.01)
    assert plotted.smoothed[1].states[0, :3] == pytest.approx([1000, 100, 5], abs=0.01)
    *_, positioned = pipeline(**tables).run((t, Position(np.array([0.0, 100.0]))) for t in range(5))
    assert positioned.tracks.states[0, :3] == pytest.approx([0, 100, 0], abs=0.01)
