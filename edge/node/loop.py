"""The node: one thread that waits on sensors and links, and passes frames through the pipeline."""

import logging
import os
import select
import socket
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import partial
from typing import TYPE_CHECKING

import msgspec

from noctule.edge.config import Settings
from noctule.edge.core.predictions import Prediction
from noctule.edge.core.status import Trouble
from noctule.edge.link.base import Link, LinkContext
from noctule.edge.link.registry import open_link
from noctule.edge.link.urls import parse_url
from noctule.edge.measurements import Input
from noctule.edge.node.check import check_sources
from noctule.edge.node.sensors import SensorSlot
from noctule.edge.node.watchdog import feed_watchdog
from noctule.edge.pipeline import Pipeline
from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.frames import BeatFrame, PointFrame, RssiReading

if TYPE_CHECKING:
    from noctule.edge.recording.writing import NodeRecorder

log = logging.getLogger(__name__)

ANNOUNCE_INTERVAL_S = 1.0
COAST_AFTER_S = 1.2  # longer than a 1 Hz receiver's pause
MAX_BEHIND_S = 0.5  # spent on frames that came together, after which only the newest is taken
_RADAR_FRAMES = (PointFrame, BeatFrame)


class Node:
    """A context manager. `observers` are links within the program, served beside those in the settings."""

    def __init__(self, settings: Settings, observers: Sequence[Link] = ()) -> None:
        check_sources(settings)
        self.pipeline = Pipeline(settings)
        self._started_ns = time.monotonic_ns()
        self._context = LinkContext(
            settings.link,
            name=settings.node.name or socket.gethostname(),
            run_id=int.from_bytes(os.urandom(4), "little"),
            wants_pose=self.pipeline.placement.follows_autopilot,
            wait=settings.node.wait,
        )
        self._announce_s = self._reported_s = 0.0
        self._latest: Prediction | None = None
        self._skipped = self._overloads = self._relayed = 0
        self._unheard: tuple[str, ...] = ()
        self._radar: SensorSlot | None = None
        with ExitStack() as opening:
            links = [opening.enter_context(closing(open_link(url, self._context))) for url in settings.link.urls]
            self._links = [*links, *observers]
            self._recorder = self._open_recorder(settings, opening)
            self._sensors = self._open_sensors(settings, opening)
            self._opened = opening.pop_all()
        # Links come first, as they bring the pose that the sensors' frames need.
        self._services: list[tuple[Link | SensorSlot, Callable[[float], None]]] = [
            *((link, partial(self._serve_link, link)) for link in self._links),
            *((sensor, partial(self._serve_sensor, sensor)) for sensor in self._sensors),
        ]
        knows_anchors = settings.rssi.anchors or settings.rssi.anchors_file or settings.pose.source == "autopilot"
        self._only_relays = any(link.sends_rssi for link in links) and not knows_anchors

    def __enter__(self) -> "Node":
        return self

    def __exit__(self, *_: object) -> None:
        self._opened.close()

    def now_s(self) -> float:
        """The node's own clock, which no setting of the date can move. Whole nanoseconds, as a recording holds."""
        return (time.monotonic_ns() - self._started_ns) / 1e9

    def turn(self) -> None:
        """Sleeps until something arrives or falls due, at most a second, and deals with it."""
        due_s, descriptors, waits = min(self._announce_s, self.pipeline.due_s), [], []
        for part, serve in self._services:
            fd, deadline_s = part.fileno(), part.deadline_s
            waits.append((fd, deadline_s, serve))
            if fd is not None:
                descriptors.append(fd)
            if deadline_s < due_s:
                due_s = deadline_s
        readable = select.select(descriptors, (), (), max(due_s - self.now_s(), 0.0))[0]
        now_s = self.now_s()
        for fd, deadline_s, serve in waits:
            if fd in readable or deadline_s <= now_s:
                serve(now_s)
        if now_s > self.pipeline.due_s:
            self._report(self.pipeline.flush(now_s), now_s)
        if now_s >= self._announce_s:
            self._coast(now_s)
            self._announce(now_s)

    def _open_recorder(self, settings: Settings, opening: ExitStack) -> "NodeRecorder | None":
        if settings.record.path is None:
            return None
        from noctule.edge.recording.writing import NodeRecorder

        recorder = NodeRecorder(settings.record.path, settings, self.now_s())
        return opening.enter_context(closing(recorder))

    def _open_sensors(self, settings: Settings, opening: ExitStack) -> list[SensorSlot]:
        """With no port named, the sensor is searched for, unless other nodes supply the readings."""
        taken = [port for sensor in settings.sensors for port in (sensor.port, sensor.command_port) if port]
        searches = not taken and not any(link.receives_rssi for link in self._links)
        taken += [url.host for url in map(parse_url, settings.link.urls) if url.transport == "serial"]
        slots = (
            SensorSlot(sensor, index, wait=settings.node.wait, taken=taken, tap=self._recorder)
            for index, sensor in enumerate(settings.sensors)
            if sensor.port or index or searches
        )
        return [opening.enter_context(closing(slot)) for slot in slots]

    def _serve_link(self, link: Link, now_s: float) -> None:
        for t, frame in link.service(now_s):
            if self._recorder:
                self._recorder.link_input(t, frame)
            self._report(self.pipeline.step(t, frame), now_s)

    def _serve_sensor(self, sensor: SensorSlot, now_s: float) -> None:
        frames = sensor.service(now_s)
        for t, frame in frames:
            if self._takes(sensor, frame, behind=frame is not frames[-1][1] and self.now_s() - now_s > MAX_BEHIND_S):
                self._report(self.pipeline.step(t, frame), now_s)
            for link in self._links:
                link.forward(t, frame)
        if self._recorder and frames:
            self._recorder.sensor_frame(*frames[-1], self.pipeline.placement.latest)

    def _takes(self, sensor: SensorSlot, frame: Input, *, behind: bool) -> bool:
        if self._only_relays and isinstance(frame, RssiReading):
            self._relayed += 1
            return False
        if sensor is not self._radar and isinstance(frame, _RADAR_FRAMES):
            if self._radar is not None:
                raise NoctuleError("a node has one mounting, and so one radar; run a node for each")
            self._radar = sensor
            # The tracker's defaults follow from the radar's profile, which a search may only now have chosen.
            self.pipeline.settings = msgspec.structs.replace(self.pipeline.settings, sensor=sensor.settings)
        self._skipped += behind
        return not behind

    def _report(self, predictions: list[Prediction], now_s: float) -> None:
        for prediction in predictions:
            self._reported_s = now_s
            self._publish(prediction)

    def _publish(self, prediction: Prediction, *, coasted: bool = False) -> None:
        now_s, before, self._latest = self.now_s(), self._latest, prediction
        if before is None or prediction.world is not before.world:  # the ground needs the origin before the tracks
            self._announce(now_s)
        for link in self._links:
            link.publish(prediction, now_s)
        if self._recorder:
            self._recorder.prediction(prediction, coasted=coasted)

    def _coast(self, now_s: float) -> None:
        waiting = self._latest is not None and len(self._latest.tracks.ids) and now_s - self._reported_s > COAST_AFTER_S
        if waiting and (prediction := self.pipeline.coast(now_s)):
            self._publish(prediction, coasted=True)

    def _announce(self, now_s: float) -> None:
        status = self.pipeline.status(self._context.name, self._context.run_id, now_s)
        overloads = self._skipped + self.pipeline.refusals
        troubles = {
            Trouble.NO_DATA: any(sensor.silent for sensor in self._sensors),
            Trouble.OVERLOAD: overloads > self._overloads,
            Trouble.LINK_DOWN: any(link.down for link in self._links),
            Trouble.RECORDING_STOPPED: self._recorder is not None and self._recorder.stopped,
        } | {trouble: True for link in self._links for trouble in link.troubles}
        status = msgspec.structs.replace(
            status,
            troubles=(*(trouble for trouble, present in troubles.items() if present), *status.troubles),
            frames=status.frames + self._relayed,
            bad_frames=sum(sensor.bad_frames for sensor in self._sensors)
            + sum(link.bad_frames for link in self._links),
            dropped_frames=status.dropped_frames + self._skipped,
        )
        if status.unheard_anchors != self._unheard and (unheard := status.unheard_anchors):
            log.warning("anchors not heard: %s", " ".join(unheard))
        self._unheard = status.unheard_anchors
        self._overloads, self._announce_s = overloads, now_s + ANNOUNCE_INTERVAL_S
        for link in self._links:
            link.announce(status, now_s)
        feed_watchdog(status)
