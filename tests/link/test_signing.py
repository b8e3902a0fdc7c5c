import random
import subprocess
import sys
import time

import pytest
from pymavlink.dialects.v20 import ardupilotmega as stock

from noctule.edge.link import payload, signing, vehicle
from noctule.edge.link.mavlink import Mavlink

TODAY_S = 1_800_000_000.0


@pytest.fixture
def set_date(monkeypatch):
    def set_to(unix_s):
        monkeypatch.setattr(time, "time", lambda: unix_s)

    set_to(TODAY_S)
    return set_to


@pytest.fixture
def key_of(tmp_path):
    """One key, in a file of each machine's own."""

    def key_file(machine):
        (tmp_path / machine).write_text("ab" * 32)
        return tmp_path / machine

    return key_file


def stock_end(system=1, unix_s=TODAY_S):
    end = stock.MAVLink(None, system, 1)
    end.signing.secret_key, end.signing.sign_outgoing = b"\xab" * 32, True
    end.signing.timestamp = int((unix_s - signing.EPOCH_S) * 1e5)
    return end


def name_from(node, run_id=1):
    return node.tunnel(payload.NAME, payload.pack_name(run_id, 1, "cow"))


def signed_at_s(frame):
    return int.from_bytes(frame[-12:-6], "little") / 1e5 + signing.EPOCH_S


def test_with_a_key_only_signed_input_counts_and_a_forgery_locks_nobody_out(tmp_path):
    key, other = tmp_path / "key", tmp_path / "other"
    key.write_text("correct horse\n")
    other.write_text("battery staple")
    (tmp_path / "other.time").write_bytes(b"\xff" * 5 + b"\xf0")
    ground = Mavlink(key_file=key)
    assert ground.parse(name_from(Mavlink())) == []
    assert ground.parse(name_from(Mavlink(key_file=other))) == []
    signed = name_from(Mavlink(key_file=key))
    assert len(ground.parse(signed)) == 1
    assert ground.parse(signed) == []
    assert ground.bad_frames == 3


def test_an_autopilot_that_does_not_sign_is_named_as_the_cause(key_of, caplog):
    autopilot = stock.MAVLink(None, 1, 1)
    assert Mavlink(key_file=key_of("node")).parse(autopilot.heartbeat_encode(2, 12, 0, 0, 4).pack(autopilot)) == []
    assert "does not sign with the key" in caplog.text


def test_quick_restarts_do_not_run_ahead(set_date, key_of):
    for start in range(50):
        set_date(TODAY_S + start / 2)
        assert signed_at_s(name_from(Mavlink(key_file=key_of("node")))) == pytest.approx(time.time(), abs=0.001)


@pytest.mark.parametrize("seed", range(5))
def test_stock_pymavlink_takes_every_frame_across_restarts_with_and_without_a_date(set_date, key_of, seed):
    rng, ground, true_s = random.Random(seed), stock_end(255), TODAY_S
    for start in range(20):
        error_s = rng.choice((0, 0, 5, 3600, TODAY_S)) if start else 0
        set_date(true_s - error_s)
        node = Mavlink(key_file=key_of("node"))
        for _ in range(rng.randrange(1, 30)):
            true_s += rng.choice((0.1, 0.1, 7))
            set_date(true_s - error_s)
            frame = name_from(node)
            assert ground.parse_buffer(frame)[0].get_signed()
            assert signed_at_s(frame) < true_s + 11


@pytest.mark.parametrize("system_ids", [(1, 2), (1, 1)])
def test_a_sender_that_is_ahead_does_not_shut_out_another(set_date, key_of, system_ids):
    ground, sent = Mavlink(254, key_of("ground"), knows_date=True), []
    ahead, healthy = Mavlink(system_ids[0], key_of("ahead")), Mavlink(system_ids[1], key_of("healthy"))
    for _ in range(3):
        for run_id, node, error_s in ((1, ahead, 3600), (2, healthy, 0)):
            set_date(TODAY_S + error_s)
            sent.append(node.pack(vehicle.heartbeat()) + name_from(node, run_id))
            set_date(TODAY_S)
            assert ground.parse(sent[-1])[-1].get_type() == "TUNNEL"
    assert ground.bad_frames == 0
    assert ground.parse(b"".join(sent)) == []
    assert signed_at_s(ground.pack(vehicle.heartbeat())) == pytest.approx(TODAY_S, abs=0.001)


def test_a_ground_whose_date_was_once_wrong_hears_nodes(set_date, key_of):
    set_date(TODAY_S + 1e6)
    Mavlink(254, key_of("ground")).pack(vehicle.heartbeat())
    set_date(TODAY_S)
    assert Mavlink(254, key_of("ground"), knows_date=True).parse(name_from(Mavlink(key_file=key_of("node"))))


def test_an_old_recording_is_refused_but_a_known_node_may_restart_without_a_date(set_date, key_of, caplog):
    ground, node = Mavlink(254, key_of("ground"), knows_date=True), Mavlink(key_file=key_of("node"))
    old = node.pack(vehicle.heartbeat()) + name_from(node)
    assert len(ground.parse(old)) == 2
    set_date(0)
    rebooted = name_from(Mavlink(key_file=key_of("node")), run_id=2)
    set_date(TODAY_S + 600)
    assert len(ground.parse(rebooted)) == 1
    assert Mavlink(254, key_of("ground"), knows_date=True).parse(old) == []
    assert "system 1 is ignored: it signs with a time 600 s ago" in caplog.text


def test_a_node_without_a_date_takes_its_own_autopilots_time_and_no_other(set_date, key_of):
    set_date(0)
    node = Mavlink(7, key_of("node"))
    for sender in (stock_end(8, TODAY_S + 3600), stock_end(7)):
        assert node.parse(sender.heartbeat_encode(2, 3, 0, 0, 4).pack(sender))
    assert signed_at_s(name_from(node)) == pytest.approx(TODAY_S, abs=0.001)


def test_openssl_is_loaded_only_to_sign(tmp_path):
    (tmp_path / "key").write_text("words")
    code = """
import pathlib, sys
from noctule.edge.link import telemetry
assert "_hashlib" not in sys.modules and "hashlib" not in sys.modules
sender, receiver = (telemetry.Mavlink(1, pathlib.Path("key")) for _ in range(2))
assert receiver.parse(sender.tunnel(1, b"signed"))
"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
