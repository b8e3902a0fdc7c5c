"""Passes the ground station's fused picture on, as Cursor-on-Target or over MQTT."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from datetime import datetime, timezone

import msgspec

from noctule.edge.ground.relayed import FIND_LIFE_S, RelayedFind, RelayedTrack, Scene, scene_of
from noctule.edge.ground.station import Station
from noctule.edge.ground.worker import Worker
from noctule.edge.link.channel import Channel
from noctule.edge.link.markers import SENSOR, SPOT, Marker, alert
from noctule.edge.link.settings import LinkSettings
from noctule.edge.link.urls import LinkUrl, parse_url
from noctule.firmware_bridge.errors import NoctuleError

INTERVAL_S, TICK_S = 1.0, 0.05
MARKERS_PER_TICK = 100  # a burst of datagrams would overrun a phone's buffer
REPEAT_S = 60.0  # of the markers that last, for clients that have joined since
MOST_WAITING, MOST_FINDS = 20_000, 500  # the latter counts events too, each second
FINDS_INTERVAL_S = 5.0


class _CotOutput:
    def __init__(self, url: LinkUrl, settings: LinkSettings) -> None:
        self._channel, self._settings = Channel(url, settings.tls), settings.cot
        self._waiting: dict[str, Marker] = {}  # by key, in order of turn
        self._lasting: dict[str, Marker] = {}  # as they were last queued
        self._repeated_s = -math.inf

    @property
    def down(self) -> bool:
        return self._channel.down

    def offer(self, scene: Scene, now_s: float) -> None:
        if now_s - self._repeated_s >= REPEAT_S or self.down:
            self._repeated_s, self._lasting = now_s, {}
        before, self._lasting = self._lasting, {each.key: each for each in _lasting_markers(scene)}
        tracks = {each.key: self._track_marker(each) for each in scene.picture.tracks if each.state != "stale"}
        self._waiting = {
            key: each for key, each in self._waiting.items() if each.type in (SPOT, SENSOR) or key in tracks
        }
        self._waiting |= tracks | {key: each for key, each in self._lasting.items() if each != before.get(key)}
        for event in scene.events:
            if event.lat is not None and event.lon is not None and len(self._waiting) < MOST_WAITING:
                marker = alert(event.track, event.label, event.kind, event.zone, (event.lat, event.lon, math.nan))
                self._waiting[marker.key] = marker

    def service(self, now_s: float) -> None:
        for _ in self._channel.service(now_s):
            self._channel.answer_sender()
        for _ in range(min(len(self._waiting), MARKERS_PER_TICK)):
            if self._channel.ready:
                marker = self._waiting.pop(next(iter(self._waiting)))
                self._channel.write(marker.as_event(datetime.now(timezone.utc), self._settings.geoid_separation_m))

    def close(self) -> None:
        self._channel.close()

    def _track_marker(self, track: RelayedTrack) -> Marker:
        return Marker(
            track.key,
            self._settings.type,
            track.label,
            (track.lat, track.lon, track.alt),
            track.error_m,
            velocity_mps=track.velocity,
        )


def _lasting_markers(scene: Scene) -> Iterator[Marker]:
    for node in scene.picture.nodes:
        place, remarks = (node.lat, node.lon, node.alt), node.health
        yield Marker(f"node.{node.label}", SENSOR, node.label, place, remarks=remarks, life_s=FIND_LIFE_S)
    for find in scene.finds:
        place, remarks = (find.lat, find.lon, find.alt), f"seen by {find.node} from {find.first_utc} to {find.last_utc}"
        yield Marker(
            find.key, SPOT, find.label, place, find.error_m, remarks=remarks, life_s=FIND_LIFE_S, archived=True
        )


class _MqttOutput:
    def __init__(self, url: LinkUrl, settings: LinkSettings) -> None:
        from noctule.edge.link.broker import Broker

        self._broker = Broker(url, settings, (), "ground")
        self._finds: list[RelayedFind] | None = None
        self._finds_s = -math.inf

    @property
    def down(self) -> bool:
        return self._broker.down

    def offer(self, scene: Scene, now_s: float) -> None:
        broker, encode = self._broker, msgspec.json.encode
        broker.publish("picture", encode(scene.picture), fresh_only=True)
        for event in scene.events:
            broker.deliver(broker.topic("picture/events"), encode(event))
        if scene.finds != self._finds and now_s - self._finds_s >= FINDS_INTERVAL_S:
            self._finds, self._finds_s = scene.finds, now_s if scene.finds else -math.inf
            broker.retain(broker.topic("picture/finds"), encode(scene.finds))

    def service(self, now_s: float) -> None:
        self._broker.receive()
        self._broker.catch_up()

    def close(self) -> None:
        self._broker.close()


class Forwarder(Worker):
    """A context manager, whose thread serves `urls`. A peer that is slow or away holds up nothing else."""

    def __init__(self, station: Station, urls: Sequence[str], settings: LinkSettings) -> None:
        self._station, self._outputs = station, dict[str, _CotOutput | _MqttOutput]()
        self._told_events = {each.key for each in station.latest(MOST_FINDS)[1]}
        with ExitStack() as opening:
            for url in map(parse_url, urls):
                if url.format not in ("cot", "mqtt"):
                    raise NoctuleError(f"--forward {url.text}: give cot+tcp:, cot+tls:, cot+udpout: or mqtt://")
                output = (_CotOutput if url.format == "cot" else _MqttOutput)(url, settings)
                self._outputs[url.text] = opening.enter_context(closing(output))
            super().__init__(opening.pop_all())

    def _work(self) -> None:
        offered_s = -math.inf
        while self._outputs and not self._stopping.wait(TICK_S):
            now_s = time.monotonic()
            if now_s - offered_s >= INTERVAL_S:
                offered_s = now_s
                self._offer(now_s)
            for output in self._outputs.values():
                output.service(now_s)

    def _offer(self, now_s: float) -> None:
        view, (finds, events) = self._station.view(), self._station.latest(MOST_FINDS)
        news = [each for each in reversed(events) if each.key not in self._told_events]
        self._told_events = {each.key for each in events}
        scene = scene_of(view, finds, news)
        for output in self._outputs.values():
            output.offer(scene, now_s)
        troubles = [f"forwarding to {url}: down" for url, output in self._outputs.items() if output.down]
        unplaced = [node.label for node in view.nodes if node.status.origin is None and not node.stale]
        troubles += [f"node {label} is not forwarded: it has no coordinates; set its pose.origin" for label in unplaced]
        self._station.troubles = troubles
