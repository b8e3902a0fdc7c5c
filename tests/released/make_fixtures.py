"""Made 0.1.0.tar.xz: what users stored with that release, and in `noted/` what that release read from it.

It runs only on the release itself (commit 8fe82b6, with all extras), in a new folder whose path ends up in the files:

    PYTHON_OF_THE_RELEASE tests/released/make_fixtures.py /srv/site tests/released/0.1.0.tar.xz

The archive is never made again; a later release adds its own. All data is simulated, and all secrets are made up.
"""

import itertools
import json
import os
import shutil
import socket
import subprocess
import sys
import tarfile
import time
import zipfile
from pathlib import Path

import numpy as np
from pymavlink.dialects.v20 import common
from values import plain

from noctule.edge import load_settings, read_inputs
from noctule.edge.inference.model import load_model
from noctule.edge.link import payload
from noctule.edge.node import Node
from noctule.edge.recording.reading import recorded_settings
from noctule.edge.rssi.radio_map import load_map
from noctule.edge.sim.points import walkers
from noctule.edge.sim.rssi import TAG_HEIGHT_M, Hall
from noctule.export.flashing.board.records import State
from noctule.export.flashing.board.tree import Tree
from noctule.firmware_bridge import fake_device
from noctule.firmware_bridge.fake_device import FakeDevice
from noctule.firmware_bridge.protocols import rssi_text, ti

ORIGIN = (47.397742, 8.545594, 488.0)
HALL = Hall(8, anchors=6)


def noctule(*arguments):
    command = [Path(sys.executable).with_name("noctule"), *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def note(name, value):
    Path("noted", f"{name}.json").write_text(json.dumps(plain(value)))


def write_table(name, header, rows):
    Path(name).write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]) + "\n")


def radar(seconds):
    return FakeDevice((each.t, ti.encode(each.frame)) for each in walkers(seconds, count=2))


def run_node(device, flags, each_turn=lambda: None, files=(), after_s=0.2):
    flags = {"node": {"name": "mast"}, **flags, "sensor": {"port": device.port, **flags.get("sensor", {})}}
    with device, Node(load_settings(files, flags)) as node:
        while not device.wait(0):
            node.turn()
            each_turn()
        end_s = time.monotonic() + after_s
        while time.monotonic() < end_s:
            node.turn()
            each_turn()


class Peer:
    """The other end of a node's UDP link."""

    def __init__(self):
        self.socket = socket.socket(type=socket.SOCK_DGRAM)
        self.socket.bind(("127.0.0.1", 0))
        self.socket.setblocking(False)
        self.link = {"urls": [f"udpout:127.0.0.1:{self.socket.getsockname()[1]}"]}
        self.codec = common.MAVLink(None, srcSystem=7, srcComponent=1)
        self.datagrams, self.node, self.start_s, self.sent_s = [], None, time.monotonic(), 0.0

    def listen(self):
        while True:
            try:
                data, self.node = self.socket.recvfrom(65536)
            except BlockingIOError:
                return
            self.datagrams.append(data)

    def hover(self):
        """As an autopilot that faces east."""
        self.listen()
        now_s = time.monotonic() - self.start_s
        if self.node and now_s > self.sent_s + 0.03:
            self.sent_s, boot_ms = now_s, round(1e3 * now_s) + 60_000
            for message in (
                self.codec.heartbeat_encode(2, 3, 0, 0, 4),
                self.codec.attitude_encode(boot_ms, 0, 0, np.pi / 2, 0, 0, 0),
                self.codec.global_position_int_encode(boot_ms, 473_977_420, 85_455_940, 488_000, 0, 0, 0, 0, 0),
            ):
                self.socket.sendto(message.pack(self.codec), self.node)


def make_recordings():
    for scene, seconds in {"radar": 3, "beat": 2, "rssi": 5, "gnss": 5}.items():
        noctule("demo", "--headless", "--scene", scene, "--seconds", seconds, "--record", f"{scene}.mcap")
    shutil.copyfile(Path(fake_device.__file__).with_name("profiles") / "xwr68xx.cfg", "radar.cfg")
    device = radar(2)
    sensor = {"cfg": "radar.cfg", "command_port": device.command_port}
    run_node(device, {"sensor": sensor, "record": {"path": "profile.mcap"}, "link": Peer().link})
    autopilot = Peer()
    flags = {"record": {"path": "flight.mcap"}, "link": autopilot.link, "mount": {"pitch_deg": -5.0}}
    run_node(radar(3), flags, autopilot.hover)
    run_node(radar(3), {"record": {"path": "parts.mcap", "max_mb": 1.5}, "link": Peer().link})
    for name in ("radar", "beat", "rssi", "gnss", "profile", "flight", "parts"):
        path = Path(f"{name}.mcap")
        settings = recorded_settings(path)
        profile = settings["sensor"].pop("cfg")
        noted = {
            "inputs": [(t, type(frame).__name__, frame) for t, frame in read_inputs(path, load_settings())],
            "settings": settings,
            "profile": profile and Path(profile).read_text().splitlines(),
        }
        note(name, noted)
        Path(f"{name}.tracks.jsonl").write_text(noctule("track", path))
    noctule("check", "radar.mcap", "radar.results.jsonl", "--store")


def make_site():
    random, shares = np.random.default_rng(0), np.linspace(0.03, 0.97, 6)
    places = [np.array([*(HALL.size_m * (x, y)), TAG_HEIGHT_M]) for x in shares for y in shares] * 10
    survey = [(each.anchor, each.dbm, *place) for place in places for each in HALL.hear("tag", place, random)]
    write_table("survey.csv", "anchor,rssi,x,y,z", survey)
    write_table("anchors.csv", "anchor,x,y,z", [(name, *place) for name, place in HALL.anchors.items()])
    noctule("calibrate", "rssi", "survey.csv", "--anchors=anchors.csv", "--out=site.toml")
    for unneeded in ("survey.csv", "site.html"):
        Path(unneeded).unlink()
    packets = HALL.packets(10, tags=1)
    write_table("tags.csv", "t,anchor,rssi,tag", [(t, each.anchor, each.dbm, each.tag) for t, each, _ in packets])
    Path("tags.tracks.jsonl").write_text(noctule("track", "tags.csv", "--config=site.toml"))
    note("map", load_map(Path("site.map.npz")))


def make_bundles():
    t = np.arange(0, 120, 0.1)
    places = np.column_stack([5 * np.sin(t / 2), 3 * np.sin(t)]) + np.random.default_rng(0).normal(0, 0.05, (len(t), 2))
    write_table("path.csv", "t,x,y", np.column_stack([t, places]).round(3))
    noctule("tune", "path.csv", "--birds=6", "--iterations=2", "--workers=1")
    noctule("export", "elm", "--precision=int8", "--out=int8")
    for plot in Path("tuned").glob("*.png"):
        plot.unlink()
    for name in ("tuned", "int8"):
        model, random = load_model(Path(name)), np.random.default_rng(0)
        inputs = {key: random.uniform(*model.input_range(key), each[:3].shape) for key, each in model.inputs.items()}
        note(name, {"manifest": model.manifest, "inputs": inputs, "outputs": model(**inputs)})


def make_settings():
    shutil.copyfile(Path(__file__).with_name("every-key.toml"), "every-key.toml")
    noctule("settings", "template.toml")
    for name in ("every-key.toml", "site.toml", "tuned/settings.toml", "int8/settings.toml"):
        note(name.replace("/", "-"), load_settings([name]))


def make_datagrams():
    ground = Peer()
    device = FakeDevice(((t, rssi_text.encode_json(each)) for t, each, _ in HALL.packets(3, tags=2)), "json")
    flags = {"link": ground.link, "rssi": {"expire_s": 1.0}, "pose": {"origin": ORIGIN}}
    run_node(device, flags, ground.listen, ["site.toml"], after_s=8)
    Path("datagrams.hex").write_text("\n".join(data.hex() for data in ground.datagrams))
    readers = {
        payload.TRACK: lambda data: {"head": payload.track_head(data), **plain(payload.unpack_tracks([data]))},
        payload.ENDED: payload.unpack_ended,
        payload.STATUS: payload.unpack_status,
        payload.NAME: payload.unpack_name,
    }
    messages = itertools.chain.from_iterable(map(ground.codec.parse_buffer, ground.datagrams))
    tunnels = [each for each in messages if each.get_type() == "TUNNEL"]
    assert {each.payload_type for each in tunnels} == readers.keys()
    payloads = [(each.payload_type, bytes(each.payload[: each.payload_length])) for each in tunnels]
    note("payloads", [(kind, readers[kind](data)) for kind, data in payloads])


def make_cards():
    """`card` booted after each of three flashes; `unbooted` is that card after a fourth. Each has new secrets."""
    Path("wheels").mkdir()
    with zipfile.ZipFile("wheels/noctule-0.1.0-cp311-abi3-manylinux_2_28_aarch64.whl", "w") as wheel:
        wheel.writestr("noctule-0.1.0.dist-info/METADATA", "Name: noctule\nVersion: 0.1.0")
    Path("links.toml").write_text(
        '[link]\nsigning_key_file = "signing.key"\n'
        'mqtt = { username = "mast", password_file = "broker.password" }\n[record]\nmax_mb = 500.0\n'
    )

    def flash(card, secret):
        Path("signing.key").write_text(f"{secret} passphrase")
        Path("broker.password").write_text(f"{secret} password\n")
        files = [f"--config={name}" for name in ("site.toml", "tuned", "links.toml")]
        flags = ["--sensor=/dev/ttyUSB0", "--link=udpout:127.0.0.1:14551", "--record=hall.mcap"]
        noctule("flash", "--root", card, "--python=3.11", "--wheelhouse=wheels", *files, *flags)

    Path("card").mkdir()
    tree = Tree(Path("card"))
    for secret in ("first", "second", "third"):
        flash("card", secret)
        release = tree.order.release  # what follows is the first boot's work, without unpacking or running anything
        tree.environment(release).mkdir(parents=True, exist_ok=True)
        (tree.environment(release) / "checked").touch()
        tree.activate(release)
        tree.state = State(release, tree.state.good)
        tree.tidy()
    Path("card/var/lib/noctule/recordings").mkdir(parents=True)
    Path("card/var/lib/noctule/recordings/hall.mcap").write_text("stands for a recording")
    shutil.copytree("card", "unbooted", symlinks=True)
    flash("unbooted", "fourth")
    note("card", {"state": tree.state, "settings": load_settings(["card/opt/noctule/current/site/settings.toml"])})


def anonymous(member):
    member.uid = member.gid = member.mtime = 0
    member.uname = member.gname = ""
    return member


if __name__ == "__main__":
    folder, archive_path = (Path(each).absolute() for each in sys.argv[1:])
    (folder / "noted").mkdir(parents=True)
    os.chdir(folder)
    for make in (make_recordings, make_site, make_bundles, make_settings, make_datagrams, make_cards):
        make()
    with tarfile.open(archive_path, "w:xz") as archive:
        for path in sorted(Path().iterdir()):
            archive.add(path, filter=anonymous)
