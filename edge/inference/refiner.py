"""The learned stage after a radar's tracker: a filter model corrects each track's horizontal position."""

from dataclasses import dataclass
from typing import Literal

from noctule.edge.core.tracks import TrackTable
from noctule.edge.inference.settings import FilterProperties, InferenceSettings, RefinerSettings
from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.frames import Floats

SHIPPED_FILTERS = {"plots": "tcn-resgru-mha", "points": "tcn-resgru-mha-mmwave"}


@dataclass(frozen=True)
class RefinerHealth:
    """What became of the full windows so far."""

    runtime: str | None = None  # None while the stage is off
    refined: int = 0
    unfamiliar: int = 0  # left to the filter, being out of distribution
    outdone: int = 0  # left to the filter, whose recent errors were smaller


class Refiner:
    """Serves one tracker. While it is off, it loads nothing and changes nothing."""

    def __init__(
        self,
        settings: RefinerSettings | None = None,
        kind: Literal["plots", "points"] = "plots",
        inference: InferenceSettings | None = None,
    ) -> None:
        settings = settings or RefinerSettings()
        self.enabled = settings.bundle is not None if settings.enabled is None else settings.enabled
        if not self.enabled:
            return
        from noctule.edge.inference._refiner import Windows
        from noctule.edge.inference._window import FEATURE_COUNT
        from noctule.edge.inference.model import load_model

        source = settings.bundle or SHIPPED_FILTERS[kind]
        self._model = load_model(source, "filter", inference)
        self._model.require(inputs={"window": (None, FEATURE_COUNT)}, outputs={"correction": (None, 2)})
        properties = self._model.properties(FilterProperties)
        try:
            self._windows = Windows(self._model, properties)
        except ValueError as error:
            raise NoctuleError(f"{source} is no usable filter: {error}") from None

    def step(self, t: float, table: TrackTable, sensor_position_m: Floats) -> TrackTable:
        """The table with corrected positions, from measurements up to `t` alone. `table` is left as it is."""
        rows = self.enabled and self._windows.gather(t, table, sensor_position_m)
        if not rows:
            return table
        self._model.run(rows)
        states, covariances = table.states.copy(), table.covariances.copy()
        self._windows.apply(states, covariances)
        return TrackTable(table.ids, states, covariances, table.measured_m, table.coasting_s, table.existence)

    @property
    def yielded(self) -> bool:
        """Whether the stage is on, but fell back to the filter for its latest window."""
        return self.enabled and self._windows.guard.health.fallback is not None

    @property
    def health(self) -> RefinerHealth:
        if not self.enabled:
            return RefinerHealth()
        counts = self._windows.guard.health
        return RefinerHealth(self._model.runtime, counts.used, counts.out_of_distribution, counts.less_accurate)
