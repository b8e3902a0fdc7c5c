"""The chain of stages: each sensor's source, then fusion, the forecaster and the zones.

It has no I/O and no clock, so live runs, replays and tests share one path.
"""

import itertools
import logging
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from importlib import import_module
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec.structs import replace

from noctule.edge.config import Settings
from noctule.edge.core.ambiguity import Ambiguity
from noctule.edge.core.memory import SiteMemory, initial_memory
from noctule.edge.core.predictions import Prediction
from noctule.edge.core.site_plan import SitePlan
from noctule.edge.core.status import Fault, NodeStatus
from noctule.edge.core.tracks import Forecasts, TrackTable, carry_forecasts
from noctule.edge.core.utc import TimeSource, UtcClock
from noctule.edge.forecasting.stage import NodeForecaster
from noctule.edge.fusion.sources import Feed, SourceFusion, SystemTracks
from noctule.edge.learning import Learning
from noctule.edge.measurements import (
    MAX_LATE_S,
    MAX_TIME_S,
    Input,
    Plot,
    Position,
    RunStart,
    SystemClock,
    TaggedPositions,
)
from noctule.edge.pose.autopilot import AutopilotReader
from noctule.edge.pose.extrinsics import Extrinsics
from noctule.edge.pose.samples import AutopilotMessage, PoseLost, PoseSample
from noctule.edge.stages import ForecastStage, Source
from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.frames import NO_SENSOR, BeatFrame, Fix, PointFrame, RssiReading, SensorFrame
from noctule.firmware_bridge.plugins import load_class

if TYPE_CHECKING:
    from noctule.edge.zones.stage import Zones

log = logging.getLogger(__name__)

SourceFactory = Callable[[Settings, Extrinsics], Source[Any]]

LATE_FRAMES_BEFORE_RESTART = 10  # in a row; by then it is the clock that has gone back
_DUE_S = attrgetter("source.due_s")
# By module in noctule.edge and class, so that a node loads only what its sensors need.
_SOURCES: dict[type, tuple[str, str]] = {
    PointFrame: ("tracking.source", "RadarSource"),
    BeatFrame: ("tracking.source", "RadarSource"),
    Position: ("tracking.target_source", "TargetSource"),
    TaggedPositions: ("tracking.tagged_source", "TaggedSource"),
    Plot: ("tracking.target_source", "TargetSource"),
    RssiReading: ("rssi.source", "RssiSource"),
    Fix: ("gnss.source", "GnssSource"),
}


class Pipeline:
    """`sources`, by sensor, and `forecaster` take the place of the stages that the settings would give."""

    def __init__(
        self,
        settings: Settings | None = None,
        *,
        sources: Mapping[int, SourceFactory] | None = None,
        forecaster: ForecastStage | None = None,
    ) -> None:
        settings = self.settings = settings or Settings()
        self._own_settings = [settings.of_sensor(sensor) for sensor in range(len(settings.sensors))]
        self.extrinsics = Extrinsics(settings.pose, self._own_settings[0].mount)  # of the first sensor
        self.sensor_extrinsics = [
            self.extrinsics,
            *(self.extrinsics.beside(own.mount) for own in self._own_settings[1:]),
        ]
        named = {sensor: entry.source for sensor, entry in enumerate(settings.sensors) if entry.source}
        self._factories: dict[int, SourceFactory] = {
            **{sensor: load_class(name, Source) for sensor, name in named.items()},  # type: ignore[type-abstract]
            **(sources or {}),
        }
        if forecaster is None and settings.stages.forecaster:
            forecaster = load_class(settings.stages.forecaster, ForecastStage)(settings)  # type: ignore[type-abstract]
        self._forecaster = forecaster or NodeForecaster(settings)
        self._zones: Zones | None = None
        if settings.zones:
            self._zones = import_module("noctule.edge.zones.stage").Zones(settings.zones)
        self._learning = Learning(self._own_settings)
        if memory := initial_memory(settings.memory):
            self._learning.recall(memory)
        self._autopilot, self._utc, self._fusion = AutopilotReader(), UtcClock(), SourceFusion()
        self._feeds: list[Feed] = []
        self._routes: dict[tuple[int, type], Feed] = {}  # by sensor and kind of frame
        self._feed_numbers = itertools.count()
        self._latest: tuple[TrackTable, Forecasts] | None = None
        self._max_late_s = max(MAX_LATE_S, settings.tracker.max_late_s, settings.filter.max_late_s)
        self._frames = self._late_frames = self._late_in_a_row = 0
        self._t = self._heard_t = -math.inf  # of the latest report, and of the latest frame
        self.run_id = 0
        self.due_s = math.inf  # when `flush` will have something to report

    @property
    def refusals(self) -> int:
        return sum(feed.source.refusals for feed in self._feeds)

    def step(self, t: float, frame: Input, sensor: int = 0) -> list[Prediction]:
        """What fell due before this frame, then its own report if it calls for one. Each holds all sensors' tracks.

        `sensor` counts `[sensor]`, then `[[more_sensors]]`.
        """
        if not (type(t) is float and -MAX_TIME_S < t < MAX_TIME_S):
            t = _checked(t)
        predictions = self.flush(t) if t > self.due_s else []
        feed = self._routes.get((sensor, type(frame)))
        if feed is None:
            if self._take_context(t, frame):
                return predictions
            feed = self._route(sensor, frame)
        self._frames += 1
        if t >= self._heard_t:
            self._heard_t, self._late_in_a_row = t, 0
        elif t < self._heard_t - self._max_late_s:
            if not self._clock_went_back(t):
                return predictions
            feed = self._route(sensor, frame)
        if isinstance(frame, Fix):
            self._utc.set(t, frame.unix_s, TimeSource.RECEIVER)
        table = feed.source.step(t, frame)
        if feed.source.due_s < self.due_s:
            self.due_s = feed.source.due_s
        if table is not None:
            predictions.append(self._report(feed, t, table))
        return predictions

    def flush(self, now_s: float) -> list[Prediction]:
        """The reports that have fallen due."""
        predictions = []
        while self._feeds and (feed := min(self._feeds, key=_DUE_S)).source.due_s < now_s:
            predictions.append(self._report(feed, *feed.source.report()))
        self.due_s = feed.source.due_s if self._feeds else math.inf
        return predictions

    def run(self, inputs: Iterable[tuple[float, Input] | tuple[float, Input, int]]) -> Iterator[Prediction]:
        """Takes what `read_inputs` gives, or the arguments of `step`."""
        for each in inputs:
            if isinstance(each, SensorFrame):
                for news in each.context:
                    yield from self.step(*news)
                yield from self.step(*each, each.sensor)
            elif predictions := self.step(*each):
                yield from predictions
        if self._heard_t > self._t:
            yield from self.flush(math.nextafter(self.due_s, math.inf))

    def coast(self, t: float) -> Prediction | None:
        """The tracks at `t`, for when no frame has come. It changes no later track, but reports who has left a zone."""
        if self._latest is None:
            return None
        t = max(_checked(t), self._t)
        tracks = self._fusion.coast(t, [feed for feed in self._feeds if feed.reported_s > -math.inf])
        forecasts = carry_forecasts(self._latest, tracks.table, self._latest[1].positions.shape[1])
        return self._predict(t, tracks, forecasts, coasted=True)

    def idle(self, t: float) -> bool:
        return all(feed.source.idle(t) for feed in self._feeds)

    def check(self) -> None:
        """Reads the files and models that the settings name, so that a fault shows before the first frame."""
        usual = Settings()
        for own in self._own_settings:
            named = {RssiReading: own.rssi != usual.rssi and own is self._own_settings[0], Fix: own.gnss != usual.gnss}
            for kind in (kind for kind, is_named in named.items() if is_named):
                _built_in_source(kind)(own, Extrinsics(own.pose, own.mount))

    def memory(self) -> SiteMemory | None:
        """What the stages have learnt of the site, unless the node is on a vehicle."""
        return None if self.extrinsics.flying else self._learning.memory()

    def site_plan(self) -> SitePlan:
        if self._zones:
            self._zones.place(self.extrinsics.world)
        return SitePlan(dict(self._zones.outlines) if self._zones else {}, self._learning.paths())

    def status(self, name: str, run_id: int, t: float) -> NodeStatus:
        sources = [feed.source for feed in self._feeds]
        radar = next((source for source in sources if source.field_of_view_deg()), None)
        extrinsics = radar.extrinsics if radar else self.extrinsics
        pose = extrinsics.latest
        unheard = [anchor for source in sources for anchor in source.unheard_anchors(t)]
        faults = {
            Fault.NO_POSE: extrinsics.flying and extrinsics.history.sensor_pose(t) is None,
            Fault.ANCHORS_UNHEARD: bool(unheard),
        }
        return NodeStatus(
            name,
            run_id,
            t,
            placed=extrinsics.placed,
            origin=extrinsics.world.origin if extrinsics.world else None,
            position=tuple(pose.position_m.tolist()),
            faults=tuple(fault for fault, present in faults.items() if present),
            heading_deg=math.degrees(math.atan2(*pose.rotation[:2, 1])) % 360,
            tilt_deg=math.degrees(math.atan2(-pose.rotation[2, 1], math.hypot(*pose.rotation[:2, 1]))),
            field_of_view_deg=radar.field_of_view_deg() if radar else 0.0,
            range_m=radar.range_m() if radar else 0.0,
            frames=self._frames,
            dropped_frames=self._late_frames + sum(source.dropped_frames for source in sources),
            unheard_anchors=tuple(unheard),
            unix_s=self._utc.unix_s(t),
        )

    def _report(self, feed: Feed, t: float, table: TrackTable) -> Prediction:
        feed.reported_s = t
        if t > self._t:
            self._t = t
        t = self._t  # a late frame is reported at the present time
        feeds = self._feeds
        if len(feeds) > 1:
            feeds = [each for each in feeds if each.reported_s > -math.inf]
        tracks = self._fusion.step(t, feeds, feed, table)
        if feed.source.dead_reckons and feed in tracks.leads and isinstance(self._forecaster, NodeForecaster):
            self._forecaster.defer_to(tracks.table.ids[tracks.leads.index(feed)], feed.source)
        forecasts = self._learning.forecast(self._forecaster, t, tracks.table, self.extrinsics.world)
        self._latest = tracks.table, forecasts
        return self._predict(t, tracks, forecasts)

    def _predict(self, t: float, tracks: SystemTracks, forecasts: Forecasts, *, coasted: bool = False) -> Prediction:
        table, extrinsics = tracks.table, self.extrinsics
        if extrinsics.flying:
            table, forecasts = _with_pose_errors(tracks, forecasts)
        smoothed = self._feeds[0].source.smoothed() if len(self._feeds) == 1 else None
        ambiguities: dict[int, Ambiguity] = {}
        for feed in self._feeds:
            if by_name := feed.source.ambiguities:
                ambiguities |= {track_id: by_name[name] for track_id, name in tracks.names.items() if name in by_name}
        prediction = Prediction(
            t,
            table,
            forecasts,
            extrinsics.world,
            tracks.names,
            smoothed,
            tracks.sensors,
            self.run_id,
            self._utc.unix_s(t),
            ambiguities,
        )
        if self._zones:
            self._zones.step(prediction, coasted=coasted)
        return prediction

    def _route(self, sensor: int, frame: object) -> Feed:
        """Finds or builds the source for a sensor's kind of frame."""
        count = len(self._own_settings)
        if not (isinstance(sensor, int | np.integer) and (0 <= sensor < count or sensor == NO_SENSOR)):
            raise NoctuleError(f"sensor {sensor!r} is not among the settings' {count}; add it to [[more_sensors]]")
        factory = self._factories.get(sensor) or _built_in_source(type(frame))
        sensors = () if sensor == NO_SENSOR else (int(sensor),)
        for feed in self._feeds:
            if type(feed.source) is factory and (feed.source.shared or feed.sensors == sensors):
                feed.sensors = tuple(sorted({*feed.sensors, *sensors}))
                break
        else:
            own = 0 if getattr(factory, "shared", False) else max(sensor, 0)
            source = factory(self._own_settings[own], self.sensor_extrinsics[own])
            feed = Feed(next(self._feed_numbers), source, sensors, f"{type(source).__name__} {own}")
            self._learning.add(feed.stage_name, source)
            self._feeds.append(feed)
        self._routes[sensor, type(frame)] = feed
        return feed

    def _take_context(self, t: float, frame: object) -> bool:
        """Whether the input was no sensor's frame, but news of the node itself."""
        if isinstance(frame, AutopilotMessage):
            if frame.message.get_type() == "SYSTEM_TIME":
                self._utc.set(t, frame.message.time_unix_usec / 1e6, TimeSource.AUTOPILOT)
            elif self.extrinsics.follows_autopilot:
                self._place(self._autopilot.read(frame.message, t))
        elif isinstance(frame, PoseSample):
            if self.extrinsics.follows_autopilot:
                self._place([(t, frame)])
        elif isinstance(frame, SystemClock):
            self._utc.set(t, t + frame.offset_s, TimeSource.SYSTEM)
        elif isinstance(frame, RunStart):
            self.run_id = frame.run_id
        elif isinstance(frame, SiteMemory):
            self._learning.recall(frame)
        else:
            return False
        return True

    def _place(self, samples: list[tuple[float, PoseSample]]) -> None:
        for sample in samples:
            # What was tracked so far is in the sensor's axes, or was placed by another vehicle's pose.
            if not self.extrinsics.flying or (isinstance(sample[1], PoseLost) and sample[1].other_vehicle):
                self._feeds, self._routes = [feed for feed in self._feeds if not feed.source.measures_from_vehicle], {}
            for extrinsics in self.sensor_extrinsics:
                extrinsics.add(*sample)

    def _clock_went_back(self, t: float) -> bool:
        """The one policy for late data: it is dropped and counted, until so much comes that all starts afresh."""
        if self._late_in_a_row < LATE_FRAMES_BEFORE_RESTART:
            self._late_frames, self._late_in_a_row = self._late_frames + 1, self._late_in_a_row + 1
            return False
        log.warning("time has gone back by %.3g s, so tracking starts afresh", self._heard_t - t)
        self._feeds, self._routes, self._latest, self.due_s = [], {}, None, math.inf
        self._t, self._heard_t, self._late_in_a_row = -math.inf, t, 0
        return True


def _built_in_source(kind: type) -> type[Source[Any]]:
    for known, (module, name) in _SOURCES.items():
        if issubclass(kind, known):
            source: type[Source[Any]] = getattr(import_module(f"noctule.edge.{module}"), name)
            return source
    hint = "; a radar's points go in a PointFrame(None, points)" if issubclass(kind, np.ndarray | list) else ""
    raise NoctuleError(f"a {kind.__name__} is none of the frames of noctule.firmware_bridge.frames{hint}")


def _with_pose_errors(tracks: SystemTracks, forecasts: Forecasts) -> tuple[TrackTable, Forecasts]:
    """All sensors on a vehicle share the errors of its GPS and compass, so they are added once, after fusion."""
    table, carried = tracks.table, [lead.source.measures_from_vehicle for lead in tracks.leads]
    if not any(carried):
        return table, forecasts
    covariances, regions = tracks.leads[carried.index(True)].source.extrinsics.with_biases(table, forecasts)
    if not all(carried):
        others = np.logical_not(carried)
        covariances[others], regions[others] = table.covariances[others], forecasts.covariances[others]
    return replace(table, covariances=covariances), replace(forecasts, covariances=regions)


def _checked(t: float) -> float:
    try:
        if abs(t) < MAX_TIME_S:
            return float(t)  # NumPy's would not encode as JSON
    except (TypeError, ValueError):
        pass
    hint = "; a datetime has timestamp()" if hasattr(t, "timestamp") else ""
    raise NoctuleError(f"a time must be in seconds, within ±{MAX_TIME_S:g}, and not {t!r}{hint}")
