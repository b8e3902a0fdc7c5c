"""Whom a link hears and answers, and how it finds that a peer has gone."""

import os
import select
import socket
import ssl
import subprocess
import sys
import time
import tty
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import count

import pytest
from pymavlink.dialects.v20 import ardupilotmega as stock
from support.links import datagrams, link_to, udp_socket, url_of
from support.predictions import eventually, free_port, prediction
from support.processes import program

from noctule.edge.ground.receivers import open_receiver
from noctule.edge.link import payload, vehicle
from noctule.edge.link.channel import MAX_CLIENTS, Channel
from noctule.edge.link.mavlink import Mavlink
from noctule.edge.link.settings import LinkSettings, TlsSettings
from noctule.edge.link.tls import tls_context
from noctule.edge.link.urls import parse_url
from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.frames import RssiReading
from noctule.firmware_bridge.protocols.rssi_text import encode_json

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's loopback network")
HEARTBEAT = Mavlink(255).pack(vehicle.heartbeat())


def channel_to(url, tls=None):
    return closing(Channel(parse_url(url), tls or TlsSettings()))


def arrived(end):
    assert select.select([end], [], [], 60)[0]
    return end


@linux
@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "0.0.0.0"])
def test_udpout_hears_only_the_named_peer(host, caplog):
    with udp_socket() as peer, udp_socket() as other_port, udp_socket("127.0.0.2", peer.getsockname()[1]) as other_host:
        with channel_to(f"udpout:{host}:{peer.getsockname()[1]}") as channel:
            channel.write(b"hello")
            ((_, node),) = datagrams(arrived(peer))
            for sender, text in ((other_port, b"stray"), (other_host, b"stray"), (peer, b"named")):
                sender.sendto(text, node)
            assert eventually(lambda: list(channel.service(0))) == [b"named"]
        assert f"not 127.0.0.1 port {other_port.getsockname()[1]}" in caplog.text


@linux
def test_a_broadcast_names_every_host_at_its_port():
    with (
        udp_socket("127.255.255.255") as group,
        udp_socket("127.0.0.2", group.getsockname()[1]) as member,
        udp_socket("127.0.0.2") as stranger,
        channel_to(url_of(group)) as channel,
    ):
        channel.write(b"hello")
        ((_, node),) = datagrams(arrived(group))
        stranger.sendto(b"stray", node)
        member.sendto(b"member", node)
        assert eventually(lambda: list(channel.service(0))) == [b"member"]


def test_an_anchor_takes_no_readings():
    reading = RssiReading("007", "cow", -71.0)
    with udp_socket() as hub, link_to(url_of(hub, "rssi+")) as anchor:
        anchor.forward(0, reading)
        hub.sendto(encode_json(reading), datagrams(arrived(hub))[0][1])
        assert arrived(anchor).service(0) == []


def say(sender, data, link, now_s):
    sender.sendto(data, ("127.0.0.1", link.channel.url.port))
    arrived(link).service(now_s)


TIMES = count()  # a link sends no time twice


def served(link, *clients):
    for client in clients:
        datagrams(client)
    link.publish(prediction(next(TIMES), [1, 2, 0]), 0)
    return [bool(datagrams(client)) for client in clients]


def test_no_stray_datagram_takes_the_tracks_of_udpin():
    with link_to(f"udpin:127.0.0.1:{free_port()}") as link, udp_socket() as first, udp_socket() as second:
        say(first, HEARTBEAT, link, 0)
        for junk in (b"", b"M-SEARCH * HTTP/1.1", HEARTBEAT[:-1]):
            say(second, junk, link, 1)
        assert served(link, first, second) == [True, False]
        say(second, HEARTBEAT, link, 100)
        assert served(link, first, second) == [True, True]
        say(first, HEARTBEAT, link, 111)
        assert served(link, first, second) == [True, False]


def test_with_a_key_udpin_answers_only_those_who_sign(tmp_path):
    (key := tmp_path / "key").write_text("secret")
    signed = Mavlink(255, key).pack(vehicle.heartbeat())
    with (
        link_to(f"udpin:127.0.0.1:{free_port()}", signing_key_file=key) as link,
        udp_socket() as friend,
        udp_socket() as unsigned,
        udp_socket() as replayer,
    ):
        for sender, frame in ((friend, signed), (unsigned, HEARTBEAT), (replayer, signed)):
            say(sender, frame, link, 0)
        assert served(link, friend, unsigned, replayer) == [True, False, False]


def test_a_crowd_of_senders_displaces_no_live_client():
    with link_to(f"json+udpin:127.0.0.1:{free_port()}") as link, ExitStack() as stack:
        clients = [stack.enter_context(udp_socket()) for _ in range(MAX_CLIENTS + 1)]
        for client in clients:
            say(client, b"?", link, 0)
        assert served(link, *clients) == [True] * MAX_CLIENTS + [False]
        say(clients[-1], b"?", link, 11)
        assert served(link, clients[-1]) == [True]


@pytest.mark.parametrize("transport", ["serial", "tcp", "udpout", "udpin"])
def test_the_ground_makes_itself_known_on_every_transport(transport):
    with ExitStack() as stack:

        def ground_at(url):
            return stack.enter_context(closing(open_receiver(url, LinkSettings())))

        if transport == "serial":
            ends = [(pty := os.openpty())[0]]
            tty.setraw(pty[1])
            ground = ground_at(os.ttyname(pty[1]))
        elif transport == "tcp":
            server = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            ground = ground_at(f"tcp:127.0.0.1:{server.getsockname()[1]}")
            ends = [stack.enter_context(server.accept()[0]).fileno()]
        elif transport == "udpout":
            peer = stack.enter_context(udp_socket())
            ground, ends = ground_at(url_of(peer)), [peer.fileno()]
        else:
            ground, peers = ground_at(f"udpin:127.0.0.1:{free_port()}"), [udp_socket() for _ in range(20)]
            for peer in map(stack.enter_context, peers):
                peer.sendto(Mavlink().tunnel(payload.NAME, b"x"), ("127.0.0.1", ground.url.port))
            ends = [peer.fileno() for peer in peers]
        for end in ends:
            eventually(lambda: ground.receive(time.monotonic()) is None or select.select([end], [], [], 0)[0])  # noqa: B023
            heartbeat = stock.MAVLink(None).parse_buffer(os.read(end, 4096))[0]
            assert (heartbeat.get_type(), heartbeat.get_srcSystem()) == ("HEARTBEAT", 254)


@pytest.fixture(scope="module")
def tak_files(tmp_path_factory):
    """As TAK Server makes them: the key has a passphrase, and the certificate one name."""
    folder = tmp_path_factory.mktemp("tak")
    request = "req -x509 -newkey ed25519 -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -passout pass:atakatak"
    for name in ("tak", "other"):
        command = [program("openssl"), *request.split(), "-keyout", f"{name}.key", "-out", f"{name}.pem"]
        subprocess.run(command, check=True, cwd=folder, capture_output=True)
    (folder / "right").write_text("\ufeffatakatak\r\n", encoding="utf-8")
    (folder / "wrong").write_text("guess")
    return folder


def tls_settings(folder, certificate="tak.pem", key="tak.key", password="right"):
    return TlsSettings(folder / "tak.pem", folder / certificate, folder / key, password and folder / password)


def tls_peer(server, folder):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=folder / "tak.pem")
    context.load_cert_chain(folder / "tak.pem", folder / "tak.key", "atakatak")
    context.verify_mode = ssl.CERT_REQUIRED
    return context.wrap_socket(server.accept()[0], server_side=True)


@linux
def test_a_protected_key_opens_a_connection_that_gives_up_a_silent_peer_within_15_s(tak_files):
    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor() as pool:
        accepted = pool.submit(tls_peer, server, tak_files)
        with channel_to(f"tls:127.0.0.1:{server.getsockname()[1]}", tls_settings(tak_files)) as channel:
            eventually(lambda: list(channel.service(time.monotonic())) or channel.ready)
            channel.write(b"hello")
            with accepted.result() as peer, socket.socket(fileno=os.dup(channel.fileno())) as own:
                assert peer.recv(5) == b"hello"
                assert own.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
                limit_ms = own.getsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT)
                assert own.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE) * 1000 < limit_ms < 15_000 / 2


POWER_CUT = """
import socket, subprocess, sys, time
from noctule.edge.ground.receivers import open_receiver
from noctule.edge.link import tcp
from noctule.edge.link.settings import LinkSettings

tcp._OPTIONS["TCP_USER_TIMEOUT"] = 300
subprocess.run([sys.argv[1], "link", "set", "lo", "up"], check=True)
server = socket.create_server(("127.0.0.1", 5760))
ground = open_receiver("tcp:127.0.0.1:5760", LinkSettings())
first, _ = server.accept()
for state in ("up", "down", "up"):
    subprocess.run([sys.argv[1], "link", "set", "lo", state], check=True)
    while ground.receive(10 * time.monotonic()) or (ground.fileno() is None) != (state == "down"):
        time.sleep(0.02)
server.accept()
"""


def test_a_peer_that_vanishes_without_a_word_is_connected_to_again():
    """In a network namespace of its own, whose loopback can be switched off."""
    private = [program("unshare"), "--map-root-user", "--net"]
    if subprocess.run([*private, "true"], capture_output=True, check=False).returncode:
        pytest.skip("this user cannot make a network namespace")
    command = [*private, sys.executable, "-c", POWER_CUT, program("ip")]
    assert "timed out" in subprocess.run(command, capture_output=True, text=True, check=True, timeout=60).stderr


def test_tak_servers_old_p12_files_and_its_name_open_a_connection(tak_files, tmp_path):
    """Its scripts write them with RC2 and triple DES."""
    export = "pkcs12 -export -legacy -in tak.pem -passin pass:atakatak -passout pass:atakatak -out"
    for name, keys in {"user.p12": "-inkey tak.key", "truststore.p12": "-nokeys"}.items():
        subprocess.run([program("openssl"), *export.split(), tmp_path / name, *keys.split()], check=True, cwd=tak_files)
    files = tmp_path / "truststore.p12", tmp_path / "user.p12"
    settings = TlsSettings(*files, key_password_file=tak_files / "right", server_name="127.0.0.1")
    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor() as pool:
        accepted = pool.submit(tls_peer, server, tak_files)
        with channel_to(f"tls:localhost:{server.getsockname()[1]}", settings) as channel:
            eventually(lambda: list(channel.service(time.monotonic())) or channel.ready)
            channel.write(b"hello")
            with accepted.result() as peer:
                assert peer.recv(5) == b"hello"


def test_a_host_that_the_certificate_does_not_name_is_given_as_the_cause(tak_files, caplog):
    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor() as pool:
        pool.submit(tls_peer, server, tak_files)
        with channel_to(f"tls:localhost:{server.getsockname()[1]}", tls_settings(tak_files)) as channel:
            eventually(lambda: list(channel.service(time.monotonic())) or channel.down)
    assert "certificate is not valid for 'localhost'" in caplog.text


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"password": None}, "protected by a passphrase; set link.tls.key_password_file"),
        ({"password": "wrong"}, "passphrase in .*wrong does not open .*tak.key"),
        ({"password": "absent"}, "there is no .*absent"),
        ({"key": "other.key"}, "other.key is not the key of .*tak.pem"),
        ({"certificate": "wrong"}, "as PEM"),
    ],
)
def test_a_key_that_cannot_be_loaded_is_explained_without_a_prompt(tak_files, files, cause):
    with pytest.raises(NoctuleError, match=cause):
        tls_context(tls_settings(tak_files, **files))
