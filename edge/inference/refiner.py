"""The learned stage after a radar's tracker: a filter model corrects each track's level position."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from noctule.edge.inference.settings import FilterProperties, InferenceSettings, RefinerSettings
from noctule.edge.tracks import TrackTable
from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.frames import Floats

if TYPE_CHECKING:
    from noctule.edge.inference._refiner import Windows
    from noctule.edge.inference.model import Model

SHIPPED_FILTERS = {"plots": "tcn-resgru-mha", "points": "tcn-resgru-mha-mmwave"}


@dataclass(frozen=True)
class RefinerHealth:
    """What became of the full windows so far."""

    runtime: str | None = None  # None until a model is loaded
    refined: int = 0
    unfamiliar: int = 0  # left to the filter, being unlike the training data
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
        by_default = kind == "plots" or settings.bundle is not None
        self.enabled = by_default if settings.enabled is None else settings.enabled
        self._source, self._inference = settings.bundle or SHIPPED_FILTERS[kind], inference
        # A user's bundle is refused at once. A shipped one waits, as its source may never call.
        self._stage = self._load() if self.enabled and settings.bundle else None

    def step(self, t: float, table: TrackTable, sensor_position_m: Floats) -> TrackTable:
        """The table with corrected positions, from measurements up to `t` alone. `table` is left as it is."""
        if not self.enabled:
            return table
        model, windows = self._stage = self._stage or self._load()
        rows = windows.gather(t, table, sensor_position_m)
        if not rows:
            return table
        model.run(rows)
        states, covariances = table.states.copy(), table.covariances.copy()
        windows.apply(states, covariances)
        return TrackTable(table.ids, states, covariances, table.measured_m, table.coasting_s)

    @property
    def yielded(self) -> bool:
        """Whether the stage is on, but the filter now has the last word."""
        return self._stage is not None and self._stage[1].yielded

    @property
    def health(self) -> RefinerHealth:
        if self._stage is None:
            return RefinerHealth()
        model, windows = self._stage
        return RefinerHealth(model.runtime, windows.refined, windows.unfamiliar, windows.outdone)

    def _load(self) -> "tuple[Model, Windows]":
        from noctule.edge.inference._refiner import Windows
        from noctule.edge.inference._window import FEATURE_COUNT
        from noctule.edge.inference.model import load_model

        model = load_model(self._source, "filter", self._inference)
        model.require(inputs={"window": (None, FEATURE_COUNT)}, outputs={"correction": (None, 2)})
        properties = model.properties(FilterProperties)
        try:
            return model, Windows(model, properties)
        except ValueError as error:
            raise NoctuleError(f"{self._source} is no usable filter: {error}") from None
