"""Plays a recording or a table through a pseudo-terminal into a real node."""

from pathlib import Path

from msgspec.structs import replace

from noctule.edge.config import Settings
from noctule.edge.core.predictions import Prediction
from noctule.edge.link.base import Link
from noctule.edge.link.settings import LinkSettings
from noctule.edge.node import Node
from noctule.edge.recording.settings import RecordSettings
from noctule.edge.testing.playback import read_playback
from noctule.firmware_bridge.fake_device import FakeDevice
from noctule.firmware_bridge.faults import inject


class _Collector(Link):
    def __init__(self) -> None:
        self.predictions: list[Prediction] = []

    def publish(self, prediction: Prediction, now_s: float) -> None:
        self.predictions.append(prediction)


def run_in_the_loop(
    recording: Path, settings: Settings, faults: dict[str, float] | None = None, seed: int = 0
) -> list[Prediction]:
    """At true timing. The settings' ports, links and recorder are left alone, so a test can steer nothing."""
    (protocol, chunks, _), collector = read_playback(recording, settings), _Collector()
    with FakeDevice(inject(chunks, faults or {}, seed), protocol) as device:
        sensor = replace(settings.sensor, port=device.port, command_port=device.command_port, protocol=protocol)
        isolated = replace(settings, sensor=sensor, more_sensors=(), link=LinkSettings(), record=RecordSettings())
        with Node(isolated, observers=[collector]) as node:
            while not device.wait(0):
                node.turn()
    return collector.predictions
