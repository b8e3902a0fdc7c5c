import io
import json
import os
import socket
import time
import tty
from contextlib import closing
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pymavlink.dialects.v20 import ardupilotmega as stock
from support.predictions import ZURICH, eventually, free_port, prediction

from noctule.edge.link import payload
from noctule.edge.link.base import LinkContext
from noctule.edge.link.mavlink import Mavlink
from noctule.edge.link.registry import open_link
from noctule.edge.link.settings import CotSettings, FollowSettings, LinkSettings
from noctule.edge.link.urls import parse_url
from noctule.edge.status import NodeStatus
from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.frames import RssiReading

STATUS = NodeStatus("mast", 1, 0.0)


def link_to(url, name="mast", **settings):
    return closing(open_link(url, LinkContext(LinkSettings(**settings), name, run_id=1, wants_pose=True)))


@pytest.fixture
def peer():
    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind(("127.0.0.1", 0))
        listener.setblocking(False)
        yield listener


def url_of(peer, prefix=""):
    return f"{prefix}udpout:127.0.0.1:{peer.getsockname()[1]}"


def datagrams(peer):
    received = []
    try:
        while True:
            received.append(peer.recvfrom(65536))
    except BlockingIOError:
        return received


def fly(link, peer, version_1=False, seconds=12):
    """An autopilot that sends only heartbeats. Returns all that the node says to it."""
    autopilot, said = stock.MAVLink(None, 7, 1), []
    link.announce(STATUS, 0.0)
    node_address = datagrams(peer)[0][1]
    for tick in range(seconds * 10):
        now_s = tick / 10
        peer.sendto(autopilot.heartbeat_encode(2, 3, 0, 0, 4).pack(autopilot, force_mavlink1=version_1), node_address)
        link.service(now_s)
        link.publish(prediction(now_s, [30, 40, 0], origin=ZURICH, names={1: "cart"}), now_s)
        if tick % 10 == 0:
            link.announce(STATUS, now_s)
        said += [message for data, _ in datagrams(peer) for message in autopilot.parse_buffer(data)]
    return said


@pytest.mark.parametrize("version_1", [False, True])
def test_default_settings_send_nothing_that_can_move_an_aircraft(peer, version_1):
    with link_to(url_of(peer)) as link:
        said = fly(link, peer, version_1)
    harmless = {"HEARTBEAT", "TUNNEL", "TIMESYNC", "COMMAND_LONG"} | ({"REQUEST_DATA_STREAM"} if version_1 else set())
    assert {message.get_type() for message in said} == harmless
    commands = [message for message in said if message.get_type() == "COMMAND_LONG"]
    assert {(each.command, each.param1) for each in commands} == {(511, 30), (511, 33), (511, 24)}
    assert all(each.get_msgbuf()[0] == (0xFE if version_1 else 0xFD) for each in commands)
    assert {(message.get_srcSystem(), message.get_srcComponent()) for message in said} == {(7, 191)}


def test_follow_target_goes_out_when_configured_under_its_own_system_id(peer):
    with link_to(url_of(peer), follow=FollowSettings(track_id=1, system_id=42)) as link:
        target = next(message for message in fly(link, peer, seconds=1) if message.get_type() == "FOLLOW_TARGET")
        link.publish(prediction(5, [30, 40, 0], origin=ZURICH, coast=2), 5)
        link.publish(prediction(6, [30, 40, 0], origin=ZURICH, ids=[2]), 6)
        link.publish(prediction(7, [30, 40, 0]), 7)
    assert target.get_srcSystem() == 42
    assert (target.lat / 1e7 - ZURICH[0]) * 111_180 == pytest.approx(40, abs=0.05)
    assert (target.alt, target.vel) == (pytest.approx(488, abs=0.01), [0, 1, 0])
    assert {m.get_type() for data, _ in datagrams(peer) for m in stock.MAVLink(None).parse_buffer(data)} == {"TUNNEL"}


def test_with_a_key_only_signed_input_counts_and_a_forgery_locks_nobody_out(tmp_path):
    key, other = tmp_path / "key", tmp_path / "other"
    key.write_text("correct horse\n")
    other.write_text("battery staple")
    (tmp_path / "other.time").write_bytes(b"\xff" * 5 + b"\xf0")
    ground = Mavlink(key_file=key)
    assert ground.parse(Mavlink().tunnel(payload.NAME, b"x")) == []
    assert ground.parse(Mavlink(key_file=other).tunnel(payload.NAME, b"x")) == []
    signed = Mavlink(key_file=key).tunnel(payload.NAME, b"x")
    assert len(ground.parse(signed)) == 1
    assert ground.parse(signed) == []
    assert ground.bad_frames == 3


def test_signing_suits_stock_pymavlink_after_a_boot_without_a_clock(tmp_path, monkeypatch):
    key = tmp_path / "key"
    key.write_text("ab" * 32)
    ground = stock.MAVLink(None)
    ground.signing.secret_key = b"\xab" * 32
    assert ground.parse_buffer(Mavlink(key_file=key).tunnel(payload.NAME, b"x"))[0].get_signed()
    monkeypatch.setattr(time, "time", lambda: 0.0)
    assert ground.parse_buffer(Mavlink(key_file=key).tunnel(payload.NAME, b"x"))[0].get_signed()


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
            link.publish(prediction(0, np.zeros((50, 3))), time.monotonic())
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
    assert len(Mavlink(key_file=tmp_path / "key").parse(b"".join(received))) == 20


def test_a_cut_datagram_spoils_no_other():
    ground, whole = Mavlink(), Mavlink().tunnel(payload.NAME, b"x" * 50)
    assert ground.parse(whole[:20], datagram=True) == []
    assert (len(ground.parse(whole, datagram=True)), ground.bad_frames) == (1, 1)


def test_a_message_of_another_dialect_is_neither_trusted_nor_counted():
    ground = Mavlink()
    assert ground.parse(stock.MAVLink_meminfo_message(1, 2).pack(stock.MAVLink(None))) == []
    assert ground.bad_frames == 0


def test_two_programs_cannot_share_a_radio():
    _, slave = os.openpty()
    with link_to(os.ttyname(slave)), pytest.raises(NoctuleError, match="in use by another program"):
        link_to(os.ttyname(slave))
