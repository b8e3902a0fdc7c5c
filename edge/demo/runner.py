"""Runs a scene through a pseudo-terminal, the node, MAVLink on loopback and the ground station."""

import contextlib
import itertools
import logging
import socket
import threading
import time
import webbrowser
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from noctule.edge.config import load_settings
from noctule.edge.core.stopping import StopRequest
from noctule.edge.demo.scenes import DemoMoment, Scene
from noctule.edge.demo.scoring import summary
from noctule.edge.dsp.isvmd import isvmd
from noctule.edge.ground.server import serve
from noctule.edge.ground.station import TICK_S, Station
from noctule.edge.link import payload
from noctule.edge.link.base import Link
from noctule.edge.link.settings import LinkSettings
from noctule.edge.measurements import Input
from noctule.edge.node import Node
from noctule.firmware_bridge.fake_device import FakeDevice
from noctule.firmware_bridge.frames import BeatFrame, PointFrame, RssiReading

log = logging.getLogger(__name__)

MAX_MODES_SHOWN = 6
LAST_LOOK_S = 1.5  # for the page to fetch the last reports


class Demo(Link):
    """It is also a link of the node, to learn when each frame was heard."""

    def __init__(self, scene: Scene, seconds: float) -> None:
        self._scene, self._seconds = scene, seconds
        self._moments: list[DemoMoment] = []  # those that were played
        self._node_times: list[float] = []  # at which the node heard each
        self._frame: Input | None = None
        self._sensor_m = np.zeros(3)
        self._received: list[bytes] = []

    def run(self, *, headless: bool, record: Path | None = None, links: Sequence[str] = ()) -> str:
        """Returns the errors against truth, also when it is interrupted."""
        ground = "127.0.0.1", _free_port()
        with StopRequest() as stop, contextlib.ExitStack() as stack:
            station = Station(LinkSettings(urls=("udpin:{}:{}".format(*ground),)), self._overlay, self._receive)
            stack.enter_context(station)
            if headless:
                log.info("running for %g s, or until Ctrl-C", self._seconds)
            else:
                page = stack.enter_context(serve(station))
                log.info("running for %g s, or until Ctrl-C; the ground station is at %s", self._seconds, page)
                _open_browser(page)
            device = stack.enter_context(FakeDevice(self._wire(), protocol=self._scene.protocol))
            url, observers = self._connect(stack, ground)
            flags: dict[str, Any] = {
                "sensor": {"port": device.port},
                "link": {"urls": [url, *links]},
                "record": {"path": record},
            }
            if self._scene.gateway:
                wire = itertools.takewhile(lambda each: each[0] < self._seconds, self._scene.gateway)
                flags["more_sensors"] = [{"port": stack.enter_context(FakeDevice(wire, protocol="json")).port}]
            base = {"node": {"name": "demo"}, **msgspec.to_builtins(self._scene.settings)}
            with Node(load_settings(flags=flags, base=base), observers=[self, *observers]) as node:
                self._sensor_m = node.pipeline.extrinsics.latest.position_m
                while not (stop.is_made() or device.wait(0)):
                    node.turn(stop.fileno())
            station.ended = "the demo has ended"
            for observer in observers:  # it may have to pass on what the node sent as it stopped
                observer.service(node.now_s())
            time.sleep(TICK_S if headless else LAST_LOOK_S)
        return self._summary()

    def _connect(self, stack: contextlib.ExitStack, ground: tuple[str, int]) -> tuple[str, list[Link]]:
        """The node's link to the ground, and whatever must run beside the node for that to work."""
        return "udpout:{}:{}".format(*ground), []

    def _summary(self) -> str:
        return summary(self._moments[: len(self._node_times)], self._node_times, self._received, self._scene.match_m)

    def _wire(self) -> Iterator[tuple[float, bytes]]:
        for moment in itertools.takewhile(lambda each: each.t < self._seconds, self._scene.moments):
            self._moments.append(moment._replace(wire=b""))
            yield moment.t, moment.wire

    def forward(self, t: float, frame: Input) -> None:
        if not (self._scene.gateway and isinstance(frame, RssiReading)):
            self._node_times.append(t)
            self._frame = frame

    def _receive(self, payload_type: int, data: bytes) -> None:
        if payload_type == payload.TRACK:
            self._received.append(data)

    def _overlay(self) -> dict[str, Any]:
        frame, heard = self._frame, len(self._node_times)
        truth = self._moments[heard - 1].truth.values() if heard else ()
        overlay = {"truth": [position.tolist() for position in truth], "anchors": self._scene.anchors_m}
        if isinstance(frame, PointFrame):
            return {**overlay, "points": (frame.points[:, :2] + self._sensor_m[:2]).round(3).tolist()}
        if isinstance(frame, BeatFrame):
            found = isvmd(frame.up[0], frame.sweep.sample_rate_hz, max_modes=MAX_MODES_SHOWN)
            modes = zip(found.frequencies_hz.tolist(), found.modes.real.round(2).tolist(), strict=True)
            return {**overlay, "modes": [{"frequency_hz": hz, "samples": samples} for hz, samples in modes]}
        return overlay


def _free_port() -> int:
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def _open_browser(page: str) -> None:
    """In the background, as some launchers return only when the browser closes."""
    threading.Thread(target=webbrowser.open, args=(page,), daemon=True).start()
