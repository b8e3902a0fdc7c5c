"""The stacked LSTM as a stage of the node: a correction to the filter's position, where the fixes suit it."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

from noctule.edge.gnss._features import PAST_FEATURES, PRESENT_FEATURES, UNIT_M, Features
from noctule.edge.gnss._filter import FixFilter
from noctule.edge.inference._guard import Guard
from noctule.edge.inference.guard import GuardHealth

if TYPE_CHECKING:
    from noctule.edge.inference.model import Model

ROLE = "fix-refiner"
LOADING_FIXES = 10  # jittery ones in a row; the first few of any receiver seem so, until its noise is known
RECOVERY_FIXES = 20  # for which an out-of-distribution input stays in the network's recurrent state


class FixRefiner:
    """Runs the network a step for each fix, and guards it by how well it predicts them."""

    def __init__(self, load: Callable[[], "Model"]) -> None:
        self.correction = 0j
        self._features = Features()
        self._load = load
        self._model: Model | None = None  # most receivers never need it
        self._guard: Guard
        self._suitable_fixes = 0  # in a row
        self._recovery_fixes = 0

    @property
    def health(self) -> GuardHealth:
        return self._guard.health if self._model else GuardHealth()

    def step(self, fix_filter: FixFilter) -> None:
        self.correction = 0j
        row = self._features.read(fix_filter)
        self._suitable_fixes = 0 if row is None else self._suitable_fixes + 1
        if row is None or fix_filter.measured is None or not (self._model or self._suitable_fixes >= LOADING_FIXES):
            return
        goes_on = self._model and self._suitable_fixes > 1
        model = self._model or self.prepare()
        features, state, next_state, offsets = self._rows
        features[0] = row
        state[:] = next_state if goes_on else 0
        model.run(1)
        [[fix_ahead, fix_left, _, _, ahead, left]] = offsets.tolist()
        to_world = UNIT_M * self._features.heading
        miss = fix_filter.measured - fix_filter.expected_fix
        self._guard.compare(abs(miss - complex(fix_ahead, fix_left) * to_world) ** 2, abs(miss) ** 2)
        in_range = self._guard.in_range(features) and math.isfinite(ahead + left)
        self._recovery_fixes = max(self._recovery_fixes - 1, 0) if in_range else RECOVERY_FIXES
        if self._guard.accept(not self._recovery_fixes):
            self.correction = complex(ahead, left) * to_world

    def prepare(self) -> "Model":
        """Loads and checks the model."""
        model = self._load()
        state = model.inputs["state"].shape[1:] if "state" in model.inputs else (None,)
        model.require(
            inputs={"features": (PAST_FEATURES + PRESENT_FEATURES,), "state": state},
            outputs={"offsets": (6,), "next_state": state},
        )
        self._guard = Guard(*model.input_range("features"))
        buffers = model.inputs | model.outputs
        self._model, self._rows = model, [buffers[name][:1] for name in ("features", "state", "next_state", "offsets")]
        return model
