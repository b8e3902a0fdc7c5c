import time

from support.endurance import endure

from noctule.edge import load_settings
from noctule.edge.node import Node
from noctule.firmware_bridge.fake_device import FakeDevice


def test_memory_stays_flat_and_covariances_valid_through_faults():
    counts, memory_mib = endure(600, checkpoints=6)
    assert counts["bad_frames"] > 100
    assert counts["reports"] > 3 * counts["good_frames"]
    assert counts["invalid"] == 0
    assert memory_mib[-1] - memory_mib[1] < 1


def test_a_jump_of_the_wall_clock_does_not_reach_the_tracks(monkeypatch):
    with FakeDevice([]) as radar, Node(load_settings(flags={"sensor": {"port": radar.port}})) as node:
        before_s, wall_s = node.now_s(), time.time()
        monkeypatch.setattr(time, "time", lambda: wall_s + 1e9)
        monkeypatch.setattr(time, "time_ns", lambda: int(wall_s + 1e9) * 10**9)
        node.turn()
        assert 0 < node.now_s() - before_s < 1e3
