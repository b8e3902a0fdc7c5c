import json
import struct
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.predictions import ZURICH, prediction

from noctule.edge.core.predictions import from_json, to_json
from noctule.edge.core.status import Fault, NodeStatus
from noctule.edge.ground.picture import Picture
from noctule.edge.ground.view import view
from noctule.edge.link import payload
from noctule.edge.link._payload import pack_tracks
from noctule.edge.link.outbox import Outbox

vectors = st.tuples(*[st.floats(-1e30, 1e30)] * 3)


def test_a_track_has_the_documented_layout():
    data = pack_tracks(prediction(12.5, [1, 2, 3], velocity=(1.5, -0.5, 0), sigma=0.256, ids=[7], coast=0.25), 99)[7]
    assert len(data) == 48 + 5 * 10
    head = struct.unpack("<BBIId3ffHbb3h4B", data[:48])
    assert head[:8] == (1, 5, 99, 7, 12.5, 1, 2, 3)
    assert head[8:10] == (pytest.approx(0.1), 25)
    assert [value * 2.0 ** head[10] for value in head[12:15]] == [1.5, -0.5, 0]
    assert 1e-3 * 2 ** (head[15] / 9) == pytest.approx(0.256, rel=0.09)
    assert [value * 2.0 ** head[11] for value in struct.unpack("<3h", data[88:94])] == [0.75, -0.25, 0]


@given(vectors, vectors)
def test_no_size_of_value_wraps(position, velocity):
    sent = prediction(1e9, position, velocity)
    received = payload.unpack_tracks(list(pack_tracks(sent, 1).values()))
    assert received.positions_m[0] == pytest.approx(position, rel=1e-6, abs=1e-30)
    assert received.velocities_mps[0] == pytest.approx(velocity, abs=1e-4 * np.abs(velocity).max() + 1e-8)
    slack_m = 1e-4 * np.abs(velocity).max() + 1e-6 * np.abs(position).max() + 1e-8
    assert np.abs(received.paths_m[0, :5] - sent.forecasts.positions[0]).max() <= slack_m


def covariance_of(major_m, minor_m, angle_rad):
    axes = np.array([[np.cos(angle_rad), -np.sin(angle_rad)], [np.sin(angle_rad), np.cos(angle_rad)]])
    return axes * [major_m**2, minor_m**2] @ axes.T


@given(st.floats(0.01, 1e4), st.floats(0.1, 1), st.floats(-4, 4))
def test_an_ellipse_arrives_a_little_larger(major_m, ratio, angle_rad):
    sent = prediction(0, [0, 0, 0])
    sent.tracks.covariances[0, :2, :2] = plan = covariance_of(major_m, major_m * ratio, angle_rad)
    spreads = payload.unpack_tracks([pack_tracks(sent, 1)[1]]).spreads
    assert 1 - 1e-9 <= spreads[0, 0] / major_m < 1.09
    assert np.abs(covariance_of(*spreads[0, :3]) - plan).max() < 0.19 * major_m**2


def test_values_past_their_range_saturate_and_impossible_tracks_are_left_out():
    sent = prediction(
        0, [[0, 0, 0], [np.nan, 0, 0], [1e39, 0, 0], [0, 0, 0]], sigma=1e9, ids=[1, 2, 3, 2**32], coast=1e5
    )
    packed = pack_tracks(sent, 1)
    assert list(packed) == [1]
    received = payload.unpack_tracks([packed[1]])
    assert (received.coasting_s[0], received.spreads[0, 0]) == (655.35, pytest.approx(338e3, rel=0.01))


def test_a_long_forecast_is_thinned_and_keeps_its_horizon():
    received = payload.unpack_tracks([pack_tracks(prediction(0, [0, 0, 0], steps=20, velocity=(1, 0, 0)), 1)[1]])
    steps = received.steps[0]
    assert received.paths_m[0, steps - 1, 0] == pytest.approx(2.0, abs=1e-3)
    assert steps * received.step_s[0] == pytest.approx(2.0)


def test_status_survives_the_wire():
    status = NodeStatus("mâst", 5, 2.5, True, ZURICH, (1, 2, 3), (Fault.NO_POSE, Fault.LINK_DOWN), 90, 120, 9, 1, 2, 3)
    assert payload.unpack_status(payload.pack_status(status)) == status


def test_json_reads_back():
    line = to_json(prediction(0.0, [[1, 2, 3], [4, 5, 6]], origin=ZURICH, names={2: "cart"}), run_id=8)
    assert to_json(*from_json(line)) == line


@given(st.floats(-1e11, 1e11), vectors, st.tuples(*[st.floats(-12, 8)] * 3), st.floats(-1, 1))
def test_a_forecast_is_written_to_nine_decimals_and_its_variances_to_eight_digits(t, place_m, exponents, correlation):
    predicted, sigmas = prediction(t, [0, 0, 0], steps=1), 10.0 ** np.array(exponents)
    scales = np.outer(sigmas, sigmas)
    covariance = scales * np.where(np.eye(3), 1, correlation)
    predicted.forecasts.positions[:], predicted.forecasts.covariances[:] = place_m, covariance
    [step] = json.loads(to_json(predicted))["tracks"][0]["forecast"]
    assert step["t"] == pytest.approx(t + 0.1, rel=1e-12, abs=6e-10)
    assert step["position"] == pytest.approx(place_m, rel=1e-15, abs=6e-10)
    assert (abs(step["covariance"] - covariance) <= 5e-8 * scales).all()


@pytest.mark.parametrize(
    ("value", "text"),
    [(0.9999999999, b"1.0"), (-1e-12, b"0.0"), (-20.05, b"-20.05"), (1e30, b"1e30"), (np.nan, b"null")],
)
def test_a_forecasts_numbers_are_plain(value, text):
    predicted = prediction(0, [0, 0, 0], steps=1)
    predicted.forecasts.positions[0, 0, 0] = value
    assert b'"forecast":[{"t":0.1,"position":[%s,0.0,0.0],' % text in to_json(predicted)


@given(st.sampled_from([payload.TRACK, payload.STATUS, payload.ENDED, payload.NAME]), st.integers(0, 127), st.binary())
def test_damaged_payloads_never_break_the_ground(kind, offset, damage):
    good = dict(Outbox(1).payloads(prediction(0, [1, 2, 3], names={1: "a"})))
    good |= {payload.STATUS: payload.pack_status(NodeStatus("n", 1, 0)), payload.ENDED: payload.pack_ended(1, [4])}
    picture = Picture()
    picture.add(payload.STATUS, good[payload.STATUS], 0)
    picture.add(kind, (good[kind][:offset] + damage + good[kind][offset + len(damage) :])[:128], 0)
    assert all(np.isfinite(track.position).all() for track in view(picture, 0).tracks)


def test_a_tight_budget_is_kept_and_shared_fairly_with_fresh_tracks():
    outbox, turns, spent = Outbox(1, bytes_per_s=1000), Counter(), 0
    for frame in range(1200):
        t = frame / 20
        outbox.replace(prediction(t, np.zeros((12, 3))))
        while messages := outbox.take(t):
            (message,) = messages
            _, track_id, sent_t, _ = payload.track_head(message[1])
            assert sent_t == t
            turns[track_id] += 1
            spent += len(message[1]) + 17
            outbox.spend(len(message[1]) + 17, t)
    assert spent == pytest.approx(60_000, rel=0.01)
    assert len(turns) == 12
    assert max(turns.values()) - min(turns.values()) <= 1


def test_an_ended_track_is_announced_and_not_sent_again():
    outbox = Outbox(1)
    outbox.replace(prediction(0, np.zeros((2, 3))))
    sent = list(outbox.payloads(prediction(1, [0, 0, 0], ids=[2])))
    assert [kind for kind, _ in sent] == [payload.TRACK, payload.ENDED]
    assert payload.unpack_ended(sent[1][1]) == (1, (1,))


def test_forecasts_of_the_wrong_shape_are_refused():
    flat = prediction(0, [1, 2, 3])
    flat.forecasts.positions = flat.forecasts.covariances = np.zeros(1)
    with pytest.raises(ValueError, match="shapes"):
        pack_tracks(flat, 1)


def test_a_time_is_repeated_only_for_a_new_track_or_one_that_had_coasted():
    def sent(t, ids, coast):
        messages = outbox.payloads(prediction(t, np.zeros((len(ids), 3)), ids=ids, coast=coast))
        return [payload.track_head(data)[1] for kind, data in messages if kind == payload.TRACK]

    outbox = Outbox(1)
    assert [sent(0, [1], 0.05), sent(0, [1], 0), sent(0, [1, 2], 0)] == [[1], [], [2]]
    assert [sent(1, [1, 2], 0.9), sent(1, [1, 2], 0)] == [[1, 2], [1, 2]]
