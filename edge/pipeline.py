"""Frames in, predictions out. No I/O and no clock, so live runs, replays and tests share one path."""

import itertools
import math
from collections.abc import Iterable, Iterator
from importlib import import_module
from typing import Any

import numpy as np
from msgspec.structs import astuple, replace

from noctule.edge.config import Settings
from noctule.edge.core.lane import Lane
from noctule.edge.core.predictions import Prediction
from noctule.edge.core.status import NodeStatus, Trouble
from noctule.edge.core.tracks import TrackTable
from noctule.edge.measurements import MAX_TIME_S, Input, Plot, Position, TaggedPositions
from noctule.edge.pose.autopilot import AutopilotReader
from noctule.edge.pose.placement import Placement
from noctule.edge.pose.samples import AutopilotMessage, PoseLost
from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.frames import BeatFrame, Fix, PointFrame, RssiReading

# By module in noctule.edge and class, so that a node loads only what its sensors need.
_SOURCES: dict[type, tuple[str, str]] = {
    PointFrame: ("tracking.source", "RadarSource"),
    BeatFrame: ("tracking.source", "RadarSource"),
    Position: ("tracking.target_source", "TargetSource"),
    Plot: ("tracking.target_source", "TargetSource"),
    TaggedPositions: ("tracking.tagged_source", "TaggedSource"),
    RssiReading: ("rssi.source", "RssiSource"),
    Fix: ("gnss.source", "GnssSource"),
}


class Pipeline:
    def __init__(self, settings: Settings | None = None) -> None:
        self.settings = settings or Settings()
        self.placement = Placement(self.settings.pose, self.settings.mount)
        self._autopilot = AutopilotReader()
        self._lanes: dict[tuple[str, str], Lane] = {}
        self._fresh_ids = itertools.count(1)
        self.due_s = math.inf  # when `flush` will have something to report
        self._frames = 0
        self._t = self._heard_t = -math.inf  # of the latest report, and of the latest frame

    @property
    def refusals(self) -> int:
        return sum(lane.source.refusals for lane in self._lanes.values())

    def step(self, t: float, frame: Input) -> list[Prediction]:
        """What fell due before this frame, then its own report if it calls for one. Each holds all sensors' tracks."""
        t = _checked(t)
        predictions = self.flush(t) if t > self.due_s else []
        if isinstance(frame, AutopilotMessage):
            self._place(t, frame)
            return predictions
        kind = _SOURCES.get(type(frame)) or _source_of(frame)
        self._frames += 1
        self._heard_t = max(self._heard_t, t)
        lane = self._lanes.get(kind) or self._open(kind)
        table = lane.source.step(t, frame)
        if lane.source.due_s < self.due_s:
            self.due_s = lane.source.due_s
        if table is not None:
            predictions.append(self._report(lane, t, table))
        return predictions

    def flush(self, now_s: float) -> list[Prediction]:
        """The reports that have fallen due."""
        predictions, self.due_s = [], math.inf
        for lane in self._lanes.values():
            while lane.source.due_s < now_s:
                predictions.append(self._report(lane, *lane.source.report()))
            self.due_s = min(self.due_s, lane.source.due_s)
        return predictions

    def run(self, frames: Iterable[tuple[float, Input]]) -> Iterator[Prediction]:
        for t, frame in frames:
            yield from self.step(t, frame)
        if self._heard_t > self._t:
            yield from self.flush(math.nextafter(self.due_s, math.inf))

    def coast(self, t: float) -> Prediction | None:
        """The tracks at `t`, for when no frame has come. Later reports are the same with or without this."""
        carried = [lane.carry(max(_checked(t), self._t)) for lane in self._lanes.values()]
        return _joined(carried) if any(carried) else None

    def status(self, name: str, run_id: int, t: float) -> NodeStatus:
        placement, pose, lanes = self.placement, self.placement.latest, self._lanes.values()
        unheard = [anchor for lane in lanes for anchor in lane.source.unheard_anchors(t)]
        troubles = {
            Trouble.NO_POSE: placement.flying and placement.history.sensor_pose(t) is None,
            Trouble.ANCHORS_UNHEARD: bool(unheard),
            Trouble.FORECASTER_YIELDED: any(lane.forecaster.health.yielded for lane in lanes),
            Trouble.NETWORK_YIELDED: any(lane.source.network_yielded for lane in lanes),
        }
        field_of_view_deg, range_m = max((lane.source.coverage() for lane in lanes), default=(0.0, 0.0))
        return NodeStatus(
            name,
            run_id,
            t,
            placed=placement.placed,
            origin=placement.world.origin if placement.world else None,
            position=tuple(pose.position_m.tolist()),
            troubles=tuple(trouble for trouble, present in troubles.items() if present),
            heading_deg=math.degrees(math.atan2(*pose.rotation[:2, 1])) % 360,
            field_of_view_deg=field_of_view_deg,
            range_m=range_m,
            frames=self._frames,
            dropped_frames=sum(lane.source.dropped_frames for lane in lanes),
            unheard_anchors=tuple(unheard),
        )

    def _report(self, lane: Lane, t: float, table: TrackTable) -> Prediction:
        self._t = max(self._t, t)  # a late frame is reported at the present time
        prediction = lane.forecast(self._t, table)
        if len(self._lanes) == 1:
            return prediction
        return _joined([prediction if each is lane else each.carry(self._t) for each in self._lanes.values()])

    def _open(self, kind: tuple[str, str]) -> Lane:
        source = getattr(import_module(f"noctule.edge.{kind[0]}"), kind[1])(self.settings, self.placement)
        lane = self._lanes[kind] = Lane(source, self._fresh_ids)
        return lane

    def _place(self, t: float, frame: AutopilotMessage) -> None:
        if not self.placement.follows_autopilot:
            return
        for sample in self._autopilot.read(frame.message, t):
            # What was tracked so far is in the sensor's axes, or was placed by another vehicle's pose.
            if not self.placement.flying or (isinstance(sample[1], PoseLost) and sample[1].other_vehicle):
                self._lanes = {
                    kind: lane for kind, lane in self._lanes.items() if not lane.source.measures_from_vehicle
                }
            self.placement.add(*sample)


def _source_of(frame: object) -> tuple[str, str]:
    for kind, source in _SOURCES.items():
        if isinstance(frame, kind):
            return source
    hint = "; a radar's points go in a PointFrame(None, points)" if isinstance(frame, np.ndarray | list) else ""
    raise NoctuleError(f"a {type(frame).__name__} is none of the frames of noctule.firmware_bridge.frames{hint}")


def _checked(t: float) -> float:
    try:
        if abs(t) < MAX_TIME_S:
            return float(t)  # NumPy's would not encode as JSON
    except (TypeError, ValueError):
        pass
    hint = "; a datetime has timestamp()" if hasattr(t, "timestamp") else ""
    raise NoctuleError(f"a time must be in seconds, within ±{MAX_TIME_S:g}, and not {t!r}{hint}")


def _joined(predictions: list[Prediction | None]) -> Prediction:
    parts = [each for each in predictions if each is not None]
    return replace(
        parts[0],
        tracks=_stacked([part.tracks for part in parts]),
        forecasts=_stacked([part.forecasts for part in parts]),
        names={track_id: name for part in parts for track_id, name in part.names.items()},
    )


def _stacked(tables: list[Any]) -> Any:
    return type(tables[0])(*map(np.concatenate, zip(*map(astuple, tables), strict=True)))
