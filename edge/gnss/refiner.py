"""The stacked LSTM as a stage of the node: a correction to the filter's position, where the fixes suit it."""

import math
from functools import partial
from pathlib import Path

from noctule.edge.gnss._features import PAST_FEATURES, PRESENT_FEATURES, UNIT_M, Features
from noctule.edge.gnss._filter import FixFilter
from noctule.edge.gnss._lstm import StackedLstm
from noctule.edge.inference._guard import Guard
from noctule.edge.inference.bundle import LAYERS, open_bundle
from noctule.edge.inference.model import Model, load_model
from noctule.edge.inference.settings import InferenceSettings
from noctule.firmware_bridge.errors import NoctuleError

SHIPPED, ROLE = "slstm", "fix-refiner"
STARTING_FIXES = 10  # jittery ones in a row; the first few of any receiver seem so, until its noise is known
RECOVERY_FIXES = 20  # for which an out-of-distribution input stays in the network's recurrent state


def load_lstm(folder: Path | None, inference: InferenceSettings | None) -> Model:
    """The bundle in a folder, or the shipped one. A network of the shipped shape loads no runtime."""
    bundle = open_bundle(folder or SHIPPED, ROLE)
    if LAYERS not in bundle.manifest.crc32:
        return load_model(bundle.folder, ROLE, inference, max_rows=1)
    try:
        return Model(bundle.manifest, "kernel", partial(StackedLstm, bundle.read(LAYERS)), max_rows=1)
    except (KeyError, ValueError):
        raise NoctuleError(f"{bundle.folder / LAYERS} does not fit the bundle's tensors; export it again") from None


class FixRefiner:
    """Runs the network a step for each fix, and guards it by how well it predicts them."""

    def __init__(self, model: Model) -> None:
        state = model.inputs["state"].shape[1:] if "state" in model.inputs else (None,)
        model.require(
            inputs={"features": (PAST_FEATURES + PRESENT_FEATURES,), "state": state},
            outputs={"offsets": (6,), "next_state": state},
        )
        self.correction = 0j
        self.guard = Guard(*model.input_range("features"))
        self._features, self._model = Features(), model
        buffers = model.inputs | model.outputs
        self._rows = [buffers[name][:1] for name in ("features", "state", "next_state", "offsets")]
        self._started = False
        self._suitable_fixes = 0  # in a row
        self._recovery_fixes = 0

    def step(self, fix_filter: FixFilter) -> None:
        self.correction = 0j
        row = self._features.read(fix_filter)
        self._suitable_fixes = 0 if row is None else self._suitable_fixes + 1
        goes_on = self._started and self._suitable_fixes > 1
        self._started |= self._suitable_fixes >= STARTING_FIXES
        if row is None or fix_filter.measured is None or not self._started:
            return
        features, state, next_state, offsets = self._rows
        features[0] = row
        state[:] = next_state if goes_on else 0
        self._model.run(1)
        [[fix_ahead, fix_left, _, _, ahead, left]] = offsets.tolist()
        to_world = UNIT_M * self._features.heading
        miss = fix_filter.measured - fix_filter.expected_fix
        self.guard.compare(abs(miss - complex(fix_ahead, fix_left) * to_world) ** 2, abs(miss) ** 2)
        in_range = self.guard.in_range(features) and math.isfinite(ahead + left)
        self._recovery_fixes = max(self._recovery_fixes - 1, 0) if in_range else RECOVERY_FIXES
        if self.guard.accept(not self._recovery_fixes):
            self.correction = complex(ahead, left) * to_world
