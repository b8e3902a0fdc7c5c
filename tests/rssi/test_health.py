"""Which tags get a track, and what a node says of its anchors."""

import math

import numpy as np
import pytest

from noctule.edge import Pipeline, load_settings
from noctule.edge.core.predictions import to_json
from noctule.edge.core.status import Fault, NodeStatus
from noctule.edge.ground.picture import Picture
from noctule.edge.ground.view import view
from noctule.edge.link import payload
from noctule.firmware_bridge.frames import RssiReading

CORNERS_M = {"A": (0, 0), "B": (20, 0), "C": (20, 20), "D": (0, 20)}


def pipeline(anchors_m=CORNERS_M, **rssi):
    anchors = {name: {"position_m": position_m} for name, position_m in anchors_m.items()}
    return Pipeline(load_settings(flags={"rssi": {"anchors": anchors, "particles": 256, **rssi}}))


def heard(t, tag, position_m, anchors_m, random):
    for name, anchor_m in anchors_m.items():
        yield t, RssiReading(name, tag, round(-45 - 24 * math.log10(math.dist(position_m, anchor_m)) + random.normal()))


def unheard_after(node, seconds, packets, interval_s=1):
    for t in range(0, seconds, interval_s):
        for packet in packets(t):
            node.step(*packet)
        node.flush(t + 0.5)
        status = node.status("hall", 1, t + 0.5)
    assert (Fault.ANCHORS_UNHEARD in status.faults) == bool(status.unheard_anchors)
    return set(status.unheard_anchors)


def test_a_tag_that_many_anchors_hear_displaces_a_passer_by_and_the_node_says_that_it_is_overloaded():
    node, random = pipeline(max_tags=20), np.random.default_rng(0)
    for t in range(10):
        packets = [(t, RssiReading("A", f"phone {number}", -95)) for number in range(30)]
        *_, prediction = node.run([*packets, *(heard(t, "forklift", (12, 9), CORNERS_M, random) if t > 2 else ())])
    (forklift,) = (track_id for track_id, name in prediction.names.items() if name == "forklift")
    assert (forklift, len(prediction.names)) == (21, 20)  # and no passer-by has displaced another
    assert prediction.tracks.states[prediction.tracks.ids == forklift, :2][0] == pytest.approx([12, 9], abs=4)
    assert node.refusals > 100


@pytest.mark.parametrize("tags", [(), ("AA-BB-CC-00-11-22",)])
def test_an_address_is_one_radio_however_it_is_spelt(tags):
    node = pipeline({"A": (0, 0), "00:11:22:AA:BB:CC": (9, 0)}, tags=tags)
    spellings = [("001122aabbcc", "AA:BB:CC:00:11:22"), ("A", "aabbcc001122"), ("aabb.cc00.1122", "00-11-22-aa-bb-cc")]
    *_, prediction = node.run((t, RssiReading(*ends, -60)) for t, ends in enumerate(spellings))
    assert list(prediction.names.values()) == [tags[0] if tags else "AA:BB:CC:00:11:22"]
    assert node.status("hall", 1, 3).dropped_frames == 0


def test_names_that_are_no_addresses_keep_their_letter_case():
    *_, prediction = pipeline().run((t, RssiReading("A", tag, -60)) for t, tag in enumerate(["cafe", "CAFE"]))
    assert len(prediction.names) == 2


def test_anchors_that_are_never_heard_are_named():
    anchors_m = {f"A{number}": (number % 4 * 6, number // 4 * 8) for number in range(12)}
    working_m, random = dict(list(anchors_m.items())[::5]), np.random.default_rng(0)
    unheard = unheard_after(pipeline(anchors_m), 40, lambda t: heard(t, "tag", (8, 7), working_m, random))
    assert unheard == anchors_m.keys() - working_m.keys()


def test_an_anchor_beyond_every_tags_reach_is_no_fault():
    random = np.random.default_rng(0)
    node = pipeline({**CORNERS_M, "far": (500, 0)})
    assert not unheard_after(node, 90, lambda t: heard(t, "tag", (8, 7), CORNERS_M, random))


def test_rare_packets_are_no_fault():
    random = np.random.default_rng(0)
    assert not unheard_after(pipeline(), 400, lambda t: () if t % 100 else heard(t, "tag", (8, 7), CORNERS_M, random))


@pytest.mark.parametrize("repeats", [False, True])
def test_a_gateway_that_freezes_is_noticed(repeats):
    def packets(t):
        if t < 10:
            return heard(t, "tag", (8, 7), CORNERS_M, np.random.default_rng(t))
        return [(t, RssiReading("A", "tag", -60))] * 2 * repeats

    assert unheard_after(pipeline(), 52, packets) == set(CORNERS_M)


def test_the_names_reach_the_ground_as_far_as_they_fit():
    names = tuple(f"anchor{number:02}" for number in range(20))
    status, picture = NodeStatus("hall", 1, 0, faults=(Fault.ANCHORS_UNHEARD,), unheard_anchors=names), Picture()
    for message in payload.status_messages(status):
        picture.add(*message, 0)
    assert view(picture, 0).nodes[0].health == f"anchors not heard: {' '.join(names[:13])} and 7 more"
    picture.add(*payload.status_messages(NodeStatus("hall", 1, 1))[0], 1)
    assert view(picture, 1).nodes[0].health == ""


def test_asking_for_the_status_changes_no_later_line():
    def lines(asks):
        node, random = pipeline(), np.random.default_rng(0)
        for t in np.arange(0, 10, 0.7):
            for packet in heard(t, "tag", (8, t + 1), CORNERS_M, random):
                yield from map(to_json, node.step(*packet))
            if asks:
                node.status("hall", 1, t)

    assert list(lines(asks=True)) == list(lines(asks=False))
