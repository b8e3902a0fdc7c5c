"""What a node records beside its sensors' bytes."""

import math
import socket
from pathlib import Path

import msgspec

from noctule.edge.config import Settings
from noctule.edge.core.memory import SiteMemory
from noctule.edge.core.predictions import Prediction, to_json
from noctule.edge.measurements import Input, RunStart, SensorPose, SystemClock
from noctule.edge.pose.samples import AutopilotMessage
from noctule.edge.recording import foxglove
from noctule.edge.recording.inputs import CLOCK, INPUTS, MEMORY, encode_input
from noctule.firmware_bridge.frames import NO_SENSOR, PointFrame, RssiReading
from noctule.firmware_bridge.mcap_writer import Topic
from noctule.firmware_bridge.recorder import Recorder

PREDICTIONS = Topic("/predictions", schema_name="noctule.Prediction")
COASTED = Topic("/coasted", schema_name="noctule.Prediction")
# Links may hold passwords and keys, and have no bearing on the predictions. The site memory itself is recorded.
UNRECORDED_TABLES = ("link", "node", "record", "memory")
VIEW_INTERVAL_S = 0.09
VIEWED_TRACKS_PER_S = 50  # a track's view is larger than its prediction, so a crowd is drawn less often


class NodeRecorder(Recorder):
    def __init__(self, path: Path, settings: Settings, now_s: float = 0.0, run_id: int | None = None) -> None:
        tables = msgspec.to_builtins(settings, enc_hook=lambda path: str(path.absolute()))
        kept = {name: table for name, table in tables.items() if name not in UNRECORDED_TABLES}
        record, node = settings.record, settings.node
        ring = (node.name or socket.gethostname()) if record.ring else ""
        max_bytes = (record.max_mb or math.inf) * 1e6
        super().__init__(
            path, max_bytes, msgspec.json.encode(kept), now_s, ring=ring, optional=node.wait, run_id=run_id
        )
        self._inputs_only = record.inputs_only
        self._views: dict[str, Topic] = {}
        self._points_s = self._tracks_s = -math.inf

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
            self.write(INPUTS, t, encode_input(t, frame, sensor))

    def sensor_frame(self, t: float, frame: Input, pose: SensorPose) -> None:
        """Only for viewing; a replay decodes the bytes."""
        if self._inputs_only or self.stopped:
            return
        if isinstance(frame, PointFrame) and t >= self._points_s + VIEW_INTERVAL_S:
            self._points_s = t
            self._view("/pose", "FrameTransform", t, foxglove.frame_transform(self.log_time_ns(t), pose))
            self._view("/points", "PointCloud", t, foxglove.point_cloud(self.log_time_ns(t), frame))

    def prediction(self, prediction: Prediction, *, coasted: bool = False) -> None:
        """A `coasted` one fills a silence of the live node's, and a replay has no such line."""
        if self._inputs_only or self.stopped:
            return
        t, tracks = prediction.t, len(prediction.tracks.ids)
        self.write(COASTED if coasted else PREDICTIONS, t, to_json(prediction))
        interval_s = max(VIEW_INTERVAL_S, tracks / VIEWED_TRACKS_PER_S)
        # A topic's schema is that of its first message, so that must show a track.
        if t >= self._tracks_s + interval_s and (tracks or "/tracks" in self._views):
            self._tracks_s = t
            self._view("/tracks", "SceneUpdate", t, foxglove.scene_update(self.log_time_ns(t), prediction))
            if prediction.world and tracks:
                self._view("/map", "LocationFixes", t, foxglove.location_fixes(self.log_time_ns(t), prediction))

    def _view(self, name: str, schema_name: str, t: float, message: foxglove.Message) -> None:
        if name not in self._views:
            schema = msgspec.json.encode(foxglove.schema_of(message))
            self._views[name] = Topic(name, schema_name=f"foxglove.{schema_name}", schema=schema)
        self.write(self._views[name], t, msgspec.json.encode(message))
