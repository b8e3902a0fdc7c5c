"""The node: one thread that waits on sensors and links, and passes frames through the pipeline."""

import os
import select
import socket
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing

import msgspec

from noctule.edge.config import Settings
from noctule.edge.link.base import Link, LinkContext
from noctule.edge.link.registry import open_link
from noctule.edge.measurements import Input
from noctule.edge.pipeline import Pipeline
from noctule.edge.predictions import Prediction
from noctule.edge.sensors import SensorSlot
from noctule.edge.status import Trouble
from noctule.edge.watchdog import feed_watchdog
from noctule.firmware_bridge.frames import BeatFrame, PointFrame

ANNOUNCE_INTERVAL_S = 1.0
COAST_AFTER_S = 1.2  # longer than a 1 Hz receiver's pause
MAX_BEHIND_S = 0.5  # spent on frames that came together, after which only the newest is taken


class Node:
    """A context manager. `observers` are links within the program, served beside those in the settings."""

    def __init__(self, settings: Settings, observers: Sequence[Link] = ()) -> None:
        self.pipeline = Pipeline(settings)
        self._started_s = time.monotonic()
        self._context = LinkContext(
            settings.link,
            name=settings.node.name or socket.gethostname(),
            run_id=int.from_bytes(os.urandom(4), "little"),
            wants_pose=self.pipeline.placement.follows_autopilot,
            wait=settings.node.wait,
        )
        self._announce_s = self._reported_s = 0.0
        self._latest: Prediction | None = None
        self._skipped = self._skipped_before = 0
        with ExitStack() as opening:
            self._links = [opening.enter_context(closing(open_link(url, self._context))) for url in settings.link.urls]
            self._links += observers
            self._sensors = [
                opening.enter_context(closing(SensorSlot(sensor, index, wait=settings.node.wait)))
                for index, sensor in enumerate(settings.sensors)
                if sensor.port is not None
            ]
            self._opened = opening.pop_all()

    def __enter__(self) -> "Node":
        return self

    def __exit__(self, *_: object) -> None:
        self._opened.close()

    def now_s(self) -> float:
        """The node's own clock, which no setting of the date can move."""
        return time.monotonic() - self._started_s

    def turn(self) -> None:
        """Sleeps until something arrives or falls due, at most a second, and deals with it."""
        parts: list[Link | SensorSlot] = [*self._links, *self._sensors]
        due_s = min(self._announce_s, self.pipeline.due_s, *(part.deadline_s for part in parts))
        descriptors = [fd for part in parts if (fd := part.fileno()) is not None]
        readable = select.select(descriptors, (), (), max(due_s - self.now_s(), 0.0))[0]
        now_s = self.now_s()
        # Links come first, as they bring the pose that the sensors' frames need.
        for link in self._links:
            if link.fileno() in readable or link.deadline_s <= now_s:
                self._process(link.service(now_s), now_s)
        for sensor in self._sensors:
            if sensor.fileno() in readable or sensor.deadline_s <= now_s:
                frames = sensor.service(now_s)
                self._process(frames, now_s)
                self._forward(frames)
        self._report(self.pipeline.flush(now_s), now_s)
        if now_s >= self._announce_s:
            self._coast(now_s)
            self._announce(now_s)

    def _process(self, inputs: Sequence[tuple[float, Input]], now_s: float) -> None:
        for t, frame in inputs:
            stale = frame is not inputs[-1][1] and self.now_s() - now_s > MAX_BEHIND_S
            if stale and isinstance(frame, PointFrame | BeatFrame):
                self._skipped += 1
            else:
                self._report(self.pipeline.step(t, frame), now_s)

    def _forward(self, frames: Sequence[tuple[float, Input]]) -> None:
        for link in self._links:
            for t, frame in frames:
                link.forward(t, frame)

    def _report(self, predictions: list[Prediction], now_s: float) -> None:
        for prediction in predictions:
            self._reported_s = now_s
            self._publish(prediction)

    def _publish(self, prediction: Prediction) -> None:
        now_s, before, self._latest = self.now_s(), self._latest, prediction
        if before is None or prediction.world is not before.world:  # the ground needs the origin before the tracks
            self._announce(now_s)
        for link in self._links:
            link.publish(prediction, now_s)

    def _coast(self, now_s: float) -> None:
        waiting = self._latest is not None and len(self._latest.tracks.ids) and now_s - self._reported_s > COAST_AFTER_S
        if waiting and (prediction := self.pipeline.coast(now_s)):
            self._publish(prediction)

    def _announce(self, now_s: float) -> None:
        status = self.pipeline.status(self._context.name, self._context.run_id, now_s)
        troubles = {
            Trouble.NO_DATA: any(sensor.silent for sensor in self._sensors),
            Trouble.OVERLOAD: self._skipped > self._skipped_before,
            Trouble.LINK_DOWN: any(link.down for link in self._links),
        }
        status = msgspec.structs.replace(
            status,
            troubles=(*(trouble for trouble, present in troubles.items() if present), *status.troubles),
            bad_frames=sum(sensor.bad_frames for sensor in self._sensors),
            dropped_frames=status.dropped_frames + self._skipped,
        )
        self._skipped_before, self._announce_s = self._skipped, now_s + ANNOUNCE_INTERVAL_S
        for link in self._links:
            link.announce(status, now_s)
        feed_watchdog(status)
