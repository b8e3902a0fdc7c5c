"""What a node records beside its sensors' bytes."""

import math
import socket
from collections import defaultdict
from functools import cache, partial
from pathlib import Path

import msgspec

from noctule.edge.config import Settings
from noctule.edge.core.memory import SiteMemory
from noctule.edge.core.predictions import Prediction, to_json
from noctule.edge.core.status import NodeStatus
from noctule.edge.measurements import Input, RunStart, SensorPose, SystemClock
from noctule.edge.pose.samples import AutopilotMessage
from noctule.edge.recording import foxglove, protobuf
from noctule.edge.recording.foxglove_types import FrameTransform, LocationFixes, PointCloud, SceneUpdate
from noctule.edge.recording.inputs import CLOCK, INPUTS, MEMORY, encode_input
from noctule.firmware_bridge.frames import NO_SENSOR, PointFrame, RssiReading
from noctule.firmware_bridge.mcap_writer import Topic
from noctule.firmware_bridge.recorder import Recorder

PREDICTIONS = Topic("/predictions", schema_name="noctule.Prediction")
STATUS = Topic("/status", schema_name="noctule.Status")
COASTED = Topic("/coasted", schema_name="noctule.Prediction")
# Links may hold passwords and keys, and have no bearing on the predictions. The site memory itself is recorded.
UNRECORDED_TABLES = ("link", "node", "record", "memory")
VIEW_INTERVAL_S = 0.09
VIEWED_TRACKS_PER_S = 50  # a track's view is larger than its prediction, so a crowd is drawn less often
# Of the inputs' bytes, before compression, which about halves the outputs.
LINES_SHARE, SCENES_SHARE, CLOUDS_SHARE = 0.33, 0.8, 0.5
LEAST_INPUT_BYTES_PER_S = 800  # that the shares are of, so that a quiet sensor's tracks are still drawn


class _Ration:
    """Paces one kind of output to a share of the inputs. Nothing is saved up, so that it comes evenly."""

    def __init__(self, share: float) -> None:
        self._share = share
        self._earliest_t = self._paid_t = self._paid_bytes = -math.inf

    def allows(self, t: float, input_bytes: int) -> bool:
        return t >= self._earliest_t and (input_bytes >= self._paid_bytes or t >= self._paid_t)

    def spend(self, t: float, input_bytes: int, size_bytes: int, interval_s: float = -math.inf) -> None:
        price_bytes = size_bytes / self._share
        self._paid_bytes, self._paid_t = input_bytes + price_bytes, t + price_bytes / LEAST_INPUT_BYTES_PER_S
        self._earliest_t = t + interval_s


class NodeRecorder(Recorder):
    def __init__(self, path: Path, settings: Settings, now_s: float = 0.0, run_id: int | None = None) -> None:
        tables = msgspec.to_builtins(settings, enc_hook=lambda path: str(path.absolute()))
        kept = {name: table for name, table in tables.items() if name not in UNRECORDED_TABLES}
        record, node = settings.record, settings.node
        ring = (node.name or socket.gethostname()) if record.ring else ""
        max_bytes = (record.max_mb or math.inf) * 1e6
        super().__init__(
            path,
            max_bytes,
            msgspec.json.encode(kept),
            now_s,
            ring=ring,
            optional=node.wait,
            indexed=record.outputs != "none",
            run_id=run_id,
        )
        self._inputs_only = record.outputs == "none"
        scale = math.inf if record.outputs == "all" else 1.0
        self._lines, self._scenes = _Ration(scale * LINES_SHARE), _Ration(scale * SCENES_SHARE)
        self._clouds = defaultdict[int, _Ration](partial(_Ration, scale * CLOUDS_SHARE / len(settings.sensors)))
        self._shows_tracks = False

    def other_input(self, t: float, frame: Input, sensor: int = NO_SENSOR) -> None:
        """Whatever enters the pipeline without a sensor's bytes."""
        if isinstance(frame, AutopilotMessage):
            self.autopilot_bytes(t, bytes(frame.message.get_msgbuf()))
        elif isinstance(frame, RssiReading) and sensor == NO_SENSOR:
            self.forwarded(t, frame)
        elif isinstance(frame, SystemClock):
            self.note(CLOCK, t, msgspec.json.encode(frame), repeated=True)
        elif isinstance(frame, SiteMemory):
            self.note(MEMORY, t, frame.to_bytes())
        elif not isinstance(frame, RunStart):  # which the label holds
            self.write_input(INPUTS, t, encode_input(t, frame, sensor))

    def status(self, status: NodeStatus) -> None:
        if not self._inputs_only:
            self.note(STATUS, status.t, msgspec.json.encode(status))

    def sensor_frame(self, t: float, frame: Input, pose: SensorPose, sensor: int = 0) -> None:
        """Only for viewing; a replay decodes the bytes."""
        if self._inputs_only or self.stopped or not isinstance(frame, PointFrame):
            return
        if (ration := self._clouds[sensor]).allows(t, self.input_bytes):
            time_ns, suffix = self.log_time_ns(t), f"_{sensor}" if sensor else ""
            views = {
                _view("/pose", FrameTransform): foxglove.frame_transform(time_ns, pose, f"sensor{suffix}"),
                _view(f"/points{suffix}", PointCloud): foxglove.point_cloud(time_ns, frame, f"sensor{suffix}"),
            }
            self._write_rationed(ration, t, views, VIEW_INTERVAL_S)

    def prediction(self, prediction: Prediction, *, coasted: bool = False) -> None:
        """A `coasted` one fills a silence of the live node's. A replay has no such line, so each is kept."""
        if self._inputs_only or self.stopped:
            return
        t, tracks = prediction.t, len(prediction.tracks.ids)
        if coasted:
            self.write(COASTED, t, to_json(prediction))
        elif prediction.events or self._lines.allows(t, self.input_bytes):
            self._write_rationed(self._lines, t, {PREDICTIONS: to_json(prediction)})
        if self._scenes.allows(t, self.input_bytes) if tracks else self._shows_tracks:  # an empty scene is shown once
            self._shows_tracks, time_ns = tracks > 0, self.log_time_ns(t)
            views = {
                _view("/tracks", SceneUpdate): foxglove.scene_update(time_ns, prediction),
                _view("/track_points", PointCloud): foxglove.track_points(time_ns, prediction),
            }
            if prediction.world and tracks:  # an empty message would make Rerun drop its neighbours too
                views[_view("/map", LocationFixes)] = foxglove.location_fixes(time_ns, prediction)
            self._write_rationed(self._scenes, t, views, max(VIEW_INTERVAL_S, tracks / VIEWED_TRACKS_PER_S))

    def _write_rationed(
        self, ration: _Ration, t: float, messages: dict[Topic, bytes], interval_s: float = -math.inf
    ) -> None:
        for topic, data in messages.items():
            self.write(topic, t, data)
        ration.spend(t, self.input_bytes, sum(map(len, messages.values())), interval_s)


@cache
def _view(name: str, kind: protobuf.Message) -> Topic:
    return Topic(name, "protobuf", kind.full_name, protobuf.schema(kind))
