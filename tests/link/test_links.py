import io
import itertools
import json
import os
import socket
import time
import tty
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pymavlink.dialects.v20 import ardupilotmega as stock
from support.links import datagrams, far_northbound, link_to, udp_socket, url_of
from support.predictions import ZURICH, eventually, free_port, prediction

from noctule.edge.core.events import ZoneEvent
from noctule.edge.core.predictions import from_json, to_json
from noctule.edge.link import payload
from noctule.edge.link.json_lines import split_line
from noctule.edge.link.mavlink import Mavlink
from noctule.edge.link.settings import CotSettings
from noctule.edge.link.urls import parse_url
from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.frames import RssiReading


@pytest.fixture
def peer():
    with udp_socket() as listener:
        yield listener


def test_a_serial_link_keeps_the_radio_budget():
    master, slave = os.openpty()
    os.set_blocking(master, False)
    tty.setraw(slave)
    with link_to(os.ttyname(slave)) as link:
        for frame in range(60):
            link.publish(prediction(frame / 20, np.zeros((10, 3))), frame / 20)
        received = bytearray()
        eventually(lambda: received.extend(_available(master)) or len(received) >= 2900)
        time.sleep(0.1)
        received += _available(master)
    assert len(received) <= 3400
    assert {message.get_type() for message in stock.MAVLink(None).parse_buffer(received)} == {"TUNNEL"}


def _available(fd):
    try:
        return os.read(fd, 65536)
    except BlockingIOError:
        return b""


def test_a_peer_that_stops_reading_never_blocks_and_one_that_returns_is_served():
    port = free_port(socket.SOCK_STREAM)
    with link_to(f"tcp:127.0.0.1:{port}") as link, socket.create_server(("127.0.0.1", port)) as server:

        def step():
            link.service(time.monotonic())
            link.publish(prediction(time.monotonic(), np.zeros((50, 3))), time.monotonic())
            return link

        assert step().down
        eventually(lambda: not step().down)
        with server.accept()[0]:
            for _ in range(500):
                step()
            assert not link.channel.ready
        eventually(lambda: step().down)
        eventually(lambda: not step().down)
        with server.accept()[0] as second:
            assert stock.MAVLink(None).parse_buffer(second.recv(4096))[0].get_type() == "TUNNEL"


def test_cot_events_carry_place_error_and_names_as_text(peer):
    with link_to(url_of(peer, "cot+"), name='<a b="&">', cot=CotSettings(geoid_separation_m=47.0)) as link:
        link.publish(prediction(0, [0, 0, 0]), 0)
        link.publish(prediction(2, [0, 111.18, 2], origin=ZURICH, sigma=3), 2)
    ((data, _),) = datagrams(peer)
    event = ElementTree.fromstring(data)
    assert (event.get("type"), event.find("detail/contact").get("callsign")) == ("a-u-G", '<a b="&"> 1')
    assert event.get("stale") > event.get("time")
    point = {key: float(value) for key, value in event.find("point").items()}
    assert point == pytest.approx(
        {"lat": ZURICH[0] + 0.001, "lon": ZURICH[1], "hae": 537, "ce": 4.24, "le": 3}, abs=1e-6
    )
    assert event.find("detail/track").attrib == {"course": "90.0", "speed": "1.00"}


def test_cot_tells_of_a_zones_event_at_once_and_of_who_is_inside(peer):
    entering = prediction(0, [0, 0, 0], origin=ZURICH)
    entering.zones, entering.events = {"<gate>": [1]}, [ZoneEvent("enter", "<gate>", 1), ZoneEvent("leave", "yard", 9)]
    with link_to(url_of(peer, "cot+")) as link:
        link.publish(entering, 0)
    alert, track = (ElementTree.fromstring(data) for data, _ in datagrams(peer))
    assert alert.find("detail/contact").get("callsign") == "mast 1 entered <gate>"
    assert track.find("detail/remarks").text == "in <gate>"


@pytest.mark.parametrize("bearing_deg", [90, 225])
def test_cot_course_and_errors_are_those_at_the_target_however_far_the_origin(peer, bearing_deg):
    far = far_northbound(bearing_deg)
    with link_to(url_of(peer, "cot+"), cot=CotSettings(geoid_separation_m=0.0)) as link:
        link.publish(far, 0)
    event = ElementTree.fromstring(datagrams(peer)[0][0])
    assert event.find("detail/track").attrib == {"course": "0.0", "speed": "20.00"}
    assert (event.find("point").get("ce"), event.find("point").get("le")) == ("1.41", "50.00")


def test_cot_tracks_take_turns_and_are_fresh_on_a_slow_connection():
    count, heard = 600, b""
    with socket.socket() as server:
        server.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        server.bind(("127.0.0.1", 0))
        server.listen()
        with link_to(f"cot+tcp:127.0.0.1:{server.getsockname()[1]}") as link, server.accept()[0] as tak:
            eventually(lambda: link.service(time.monotonic()) or link.channel.ready)
            for second in itertools.count():
                link.publish(prediction(second, np.zeros((count, 3)), velocity=(second, 0, 0), origin=ZURICH), second)
                link.service(second)
                heard += tak.recv(8192)
                if heard.count(b"</event>") >= count:
                    break
    events = [ElementTree.fromstring(text + b"</event>") for text in heard.split(b"</event>")[:count]]
    assert [int(event.get("uid").rpartition(".")[2]) for event in events] == list(range(1, count + 1))
    assert float(events[-1].find("detail/track").get("speed")) > second / 2


def test_cot_markers_that_did_not_fit_follow_without_another_frame():
    heard = bytearray()
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        link_to(f"cot+tcp:127.0.0.1:{server.getsockname()[1]}") as link,
        server.accept()[0] as tak,
    ):
        tak.setblocking(False)
        eventually(lambda: link.service(time.monotonic()) or link.channel.ready)
        link.publish(prediction(0, np.zeros((1000, 3)), origin=ZURICH), 0)
        eventually(
            lambda: link.service(0) or heard.extend(_available(tak.fileno())) or heard.count(b"</event>") == 1000
        )


@pytest.mark.parametrize("count", [50, 200])
def test_json_tracks_too_many_for_a_datagram_all_arrive(peer, count):
    crowd = prediction(1.5, np.random.default_rng(0).normal(size=(count, 3)), steps=20, origin=ZURICH)
    with link_to(url_of(peer, "json+")) as link:
        link.publish(crowd, 0)
        assert not link.channel.down
    received, whole = [data for data, _ in datagrams(peer)], json.loads(to_json(crowd))
    lines = [json.loads(data) for data in received]
    assert [track for line in lines for track in line["tracks"]] == whole["tracks"]
    assert [(line["part"], line["parts"]) for line in lines] == [(n + 1, len(lines)) for n in range(len(lines))]
    assert all((line["t"], line["origin"]) == (1.5, whole["origin"]) for line in lines)
    assert sum(len(from_json(data)[0].tracks.ids) for data in received) == count


TEXTS = st.lists(st.integers(0, 200).map(lambda size: "x" * size), max_size=30)


@given(TEXTS, TEXTS, st.integers(500, 2000))
def test_no_part_of_a_line_is_too_long(tracks, events, max_bytes):
    parts = split_line(json.dumps({"t": 1, "tracks": tracks, "events": events}).encode(), max_bytes)
    assert max(map(len, parts)) <= max_bytes
    assert [track for part in parts for track in json.loads(part)["tracks"]] == tracks
    assert [event for part in parts for event in json.loads(part)["events"]] == events


def test_json_lines_go_over_a_socket(peer):
    with link_to(url_of(peer, "json+")) as link:
        link.publish(prediction(1.5, [3, 4, 0]), 0)
    ((line, _),) = datagrams(peer)
    assert json.loads(line)["tracks"][0]["position"] == [3, 4, 0]


def test_readings_cross_between_nodes_and_junk_is_counted():
    port, reading = free_port(), RssiReading("007", "e78f", -71.0, (1.0, 2.0, 3.0))
    with link_to(f"rssi+udpin:127.0.0.1:{port}") as hub, link_to(f"rssi+udpout:127.0.0.1:{port}") as anchor:
        anchor.channel.write(b'{"anchor": 5}')
        anchor.channel.write(b'{"dbm": -50}')
        anchor.forward(0, reading)
        assert eventually(lambda: hub.service(3.0)) == [(3.0, reading)]
        assert hub.bad_frames == 2


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("udpout:localhost:14550", ("mavlink", "udpout", "localhost", 14550)),
        ("udpin:[::1]:14550", ("mavlink", "udpin", "::1", 14550)),
        ("/dev/ttyAMA0", ("mavlink", "serial", "/dev/ttyAMA0", 57600)),
        (
            "/dev/serial/by-path/usb-0:1.3:1.0,921600",
            ("mavlink", "serial", "/dev/serial/by-path/usb-0:1.3:1.0", 921600),
        ),
        ("cot+tls://tak.example:8089", ("cot", "tls", "tak.example", 8089)),
        ("mqtts://broker.example/farm", ("mqtt", "mqtts", "broker.example", 8883)),
    ],
)
def test_urls(text, parts):
    url = parse_url(text)
    assert (url.format, url.transport, url.host, url.port) == parts


@pytest.mark.parametrize(
    "text", ["mqtt://a..b", "udp:a:1", "udpout:host", "udpout:a:99999", "14550", "http://a:1", "mqtt://u:p@a"]
)
def test_bad_urls_are_explained(text):
    with pytest.raises(NoctuleError, match="link"):
        parse_url(text)


@given(st.lists(st.tuples(st.integers(0, 0xFFFF), st.binary(max_size=128)), max_size=9), st.integers(0, 255))
def test_tunnels_are_framed_as_pymavlink_frames_them(messages, already_sent):
    ours, theirs = Mavlink(system_id=9), stock.MAVLink(io.BytesIO(), 9, 191)
    ours.tunnels([(0, b"")] * already_sent)
    theirs.seq = already_sent
    for kind, content in messages:
        theirs.tunnel_send(0, 0, kind, len(content), content.ljust(128, b"\0"))
    assert ours.tunnels(messages) == theirs.file.getvalue()


def test_the_fullest_datagram_needs_no_fragments(peer, tmp_path):
    (tmp_path / "key").write_text("secret")
    with link_to(url_of(peer), signing_key_file=tmp_path / "key") as link:
        link.publish(prediction(0, np.ones((20, 3)), steps=8), 0)
    received = [data for data, _ in datagrams(peer)]
    assert max(map(len, received)) <= 1232  # IPv6's least MTU, less its headers
    tunnels = Mavlink(key_file=tmp_path / "key").parse(b"".join(received))
    assert [each.payload_type for each in tunnels].count(payload.TRACK) == 20


def test_a_cut_datagram_spoils_no_other():
    ground, whole = Mavlink(), Mavlink().tunnel(payload.NAME, b"x" * 50)
    assert ground.parse(whole[:20], datagram=True) == []
    assert (len(ground.parse(whole, datagram=True)), ground.bad_frames) == (1, 1)


def test_a_message_of_another_dialect_is_neither_trusted_nor_counted():
    ground = Mavlink()
    foreign = stock.MAVLink_meminfo_message(1, 2)
    frame = bytearray(foreign.pack(stock.MAVLink(None)))
    frame[7:10] = b"\xde\xbc\x0a"  # the message id
    assert ground.parse(frame) == []
    assert ground.bad_frames == 0


def test_two_programs_cannot_share_a_radio():
    _, slave = os.openpty()
    with link_to(os.ttyname(slave)), pytest.raises(NoctuleError, match="in use by another program"):
        link_to(os.ttyname(slave))
