"""The node's MQTT link: predictions and status as JSON, and RSSI readings between nodes."""

import os

import msgspec

from noctule.edge.core.predictions import Prediction, to_json
from noctule.edge.core.status import NodeStatus
from noctule.edge.link.base import Link, LinkContext
from noctule.edge.link.broker import Broker
from noctule.edge.link.urls import LinkUrl
from noctule.edge.measurements import Input
from noctule.firmware_bridge.frames import RssiReading
from noctule.firmware_bridge.protocols.rssi_text import decode_json, encode_json


class MqttLink(Link):
    tracks_expire = True

    def __init__(self, url: LinkUrl, context: LinkContext) -> None:
        self._run_id = context.run_id
        self.sends_rssi, self.receives_rssi = context.settings.mqtt.send_rssi, context.settings.mqtt.receive_rssi
        self._broker = Broker(url, context.settings, ["rssi"] if self.receives_rssi else [], context.name)
        # The broker echoes a node's own readings, and their topic cannot tell them from those of another with its name.
        self._own_ending = f',"link":"{os.urandom(4).hex()}"}}'.encode()

    def fileno(self) -> int:
        return self._broker.fileno()

    def service(self, now_s: float) -> list[tuple[float, Input]]:
        sent = [decode_json(body) for _, body in self._broker.receive() if not body.endswith(self._own_ending)]
        self.bad_frames += sent.count(None)
        return [(now_s, reading) for reading, _ in filter(None, sent)]

    def publish(self, prediction: Prediction, now_s: float) -> None:
        self._broker.publish("tracks", to_json(prediction, self._run_id), fresh_only=True)

    def announce(self, status: NodeStatus, now_s: float) -> None:
        self.down = self._broker.down
        self._broker.publish("status", msgspec.json.encode(status))

    def forward(self, t: float, frame: Input) -> None:
        if self.sends_rssi and isinstance(frame, RssiReading):
            body = encode_json(frame)
            self._broker.publish("rssi", body.rstrip()[:-1] + self._own_ending if self.receives_rssi else body)

    def close(self) -> None:
        self._broker.close()
