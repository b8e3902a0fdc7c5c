"""One target's measured positions or radar plots to its track."""

from noctule.edge.config import Settings
from noctule.edge.inference.refiner import Refiner
from noctule.edge.measurements import Plot, Position
from noctule.edge.pose.placement import Placement
from noctule.edge.sources.base import Source
from noctule.edge.tracking.filter import TargetFilter
from noctule.edge.tracks import TrackTable


class TargetSource(Source[Position | Plot]):
    def __init__(self, settings: Settings, placement: Placement) -> None:
        super().__init__(settings, placement)
        self._filter = TargetFilter(settings.filter)
        self._refiner = Refiner(settings.refiner, "plots", settings.inference)

    def step(self, t: float, frame: Position | Plot) -> TrackTable:
        if isinstance(frame, Position):
            return self._filter.update_position(t, frame.position_m)
        table = self._filter.update_plot(t, frame.range_m, frame.azimuth_rad)
        return self._refiner.step(t, table, self.placement.latest.position_m)

    def coast(self, t: float) -> TrackTable:
        return self._filter.coast(t)

    def smoothed(self) -> tuple[float, TrackTable] | None:
        return self._filter.lagged()

    @property
    def dropped_frames(self) -> int:
        return self._filter.counts["dropped_frames"]

    @property
    def network_yielded(self) -> bool:
        return self._refiner.yielded
