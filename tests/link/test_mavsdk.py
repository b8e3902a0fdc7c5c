"""The node before MAVSDK, the MAVLink project's own library, as its autopilot and router."""

import json
import time
from contextlib import closing
from types import SimpleNamespace

import pytest
from support.autopilots import SimulatedNode
from support.predictions import ZURICH, eventually, free_port, prediction
from support.processes import StockClient, running

from noctule.edge.link import payload
from noctule.edge.sim.points import walkers
from noctule.firmware_bridge.fake_device import FakeDevice
from noctule.firmware_bridge.protocols import ti

mavsdk = pytest.importorskip("mavsdk")


@pytest.fixture
def autopilot():
    from mavsdk.plugins.mavlink_direct_server.mavlink_direct_server import MavlinkDirectServer

    port, heard = free_port(), []
    with mavsdk.Mavsdk(mavsdk.Configuration.create_with_component_type(mavsdk.ComponentType.AUTOPILOT)) as sdk:
        booted_s = time.monotonic()
        sdk.add_any_connection_with_forwarding(f"udpin://127.0.0.1:{port}", mavsdk.ForwardingOption.ON)
        inbox = MavlinkDirectServer(sdk.server_component())
        inbox.subscribe_message("", lambda message, _: heard.append(message))
        yield SimpleNamespace(
            sdk=sdk,
            url=f"udpout:127.0.0.1:{port}",
            booted_s=booted_s,
            heard=lambda name: [json.loads(each.fields_json) for each in heard if each.message_name == name],
        )


def test_the_node_takes_its_pose_from_mavsdk_and_its_tracks_are_forwarded(autopilot):
    from mavsdk.plugins.telemetry_server import telemetry_server as api

    telemetry = api.TelemetryServer(autopilot.sdk.server_component())

    def fly():
        boot_us = round((time.monotonic() - autopilot.booted_s) * 1e6)
        telemetry.publish_attitude(api.EulerAngle(0, 0, 90, boot_us), api.AngularVelocityBody(0, 0, 0))
        telemetry.publish_position(api.Position(*ZURICH, 0), api.VelocityNed(0, 0, 0), api.Heading(90))

    with (
        closing(StockClient()) as ground,
        FakeDevice((each.t, ti.encode(each.frame)) for each in walkers(count=2)) as radar,
        running("run", "--sensor", radar.port, "--link", autopilot.url, "--link", "-") as node,
    ):
        autopilot.sdk.add_any_connection_with_forwarding(
            f"udpout://127.0.0.1:{ground.port}", mavsdk.ForwardingOption.ON
        )
        line = node.until(lambda: fly() or next((x for x in node.lines() if x["origin"] and x["tracks"]), None))
        node.until(lambda: fly() or any(payload.unpack_status(each).origin for each in ground.payloads(payload.STATUS)))
        node.until(lambda: fly() or ground.payloads(payload.TRACK))
    assert line["origin"] == pytest.approx(ZURICH)
    assert line["tracks"][0]["lon"] > ZURICH[1]
    asked = {(each["command"], each["param1"], each["param2"]) for each in autopilot.heard("COMMAND_LONG")}
    assert asked >= {(511, 30, 25_000), (511, 33, 100_000)}


def test_mavsdk_reads_the_followed_target(autopilot):
    def scene(t):
        return prediction(t, [0, 111.18, 2], velocity=(1, 0, 0), origin=ZURICH, names={1: "cart"})

    link = {"follow": {"system_id": 42, "tag": "cart"}}
    with SimulatedNode(autopilot, scene=scene, link=link) as node:
        target = eventually(lambda: node.run(0.5) and autopilot.heard("FOLLOW_TARGET"))[0]
    assert target["lat"] / 1e7 == pytest.approx(ZURICH[0] + 0.001, abs=1e-6)
    assert target["alt"] == pytest.approx(490, abs=0.01)
    assert target["vel"] == pytest.approx([0, 1, 0], abs=1e-4)
