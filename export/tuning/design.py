"""An ELM's design: the few numbers from which its hidden layer is drawn, and the ridge solution on top of it."""

import math
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from scipy.linalg import blas, cho_factor, cho_solve

from noctule.edge.dsp.settings import IsvmdSettings
from noctule.edge.forecasting._elm import MAX_UNITS, UNITS_STEP
from noctule.edge.forecasting._features import GROUPS
from noctule.edge.forecasting._site import ROUNDING
from noctule.edge.forecasting.elm import FEATURE_COUNT, ElmProperties, Singles, feature_count
from noctule.export.tuning.samples import Samples
from noctule.firmware_bridge.settings import NonNegative, Positive, Section

Activation = Literal["sigmoid", "relu", "tanh"]
ACTIVATIONS: dict[str, Callable[[Any, ModuleType], Any]] = {
    "relu": lambda x, library: x.clip(min=0),
    "sigmoid": lambda x, library: 0.5 + 0.5 * library.tanh(x / 2),
    "tanh": lambda x, library: library.tanh(x),
}
PLACE_SCALES = {"heading": 1.2, "entry": 0.25, "speed": 0.6, "bend": 0.5}
MOTION_SCALES = {"speed": 0.6, "age": 0.3, "spread": 0.7, "bend": 1.2, "past": 0.35, "company": 0.3, "modes": 0.3}
FARTHEST_LOOK = 1.5  # horizons
SWEEPS = 3
TRAINED_UNITS = 48  # that `noctule tune` offers to its search
PLACE_GAIN = 1.6  # of trained units in that output layer, which has more units and so divides each by more


class Design(Section, frozen=True):
    """Cosine units see where a track is and where it heads; the others see how it moves.

    A scale is the standard deviation of the weights on a group of features.
    """

    hidden: Annotated[int, msgspec.Meta(ge=1, le=MAX_UNITS)] = 552  # rounded up to a multiple of 24
    place_share: Annotated[float, msgspec.Meta(gt=0, lt=1)] = 0.75  # of the units
    activation: Activation = "relu"  # of the others
    ridge: Positive = 1.6
    shortest_m: Positive = 1.8  # the cosine units' length scales lie between these
    longest_m: Positive = 4.5
    place_scales: dict[str, NonNegative] = msgspec.field(default_factory=PLACE_SCALES.copy)
    motion_scales: dict[str, NonNegative] = msgspec.field(default_factory=MOTION_SCALES.copy)
    isvmd: IsvmdSettings | None = None
    trained: Annotated[int, msgspec.Meta(ge=0, multiple_of=UNITS_STEP)] = 0  # further units, which count twice
    trained_scale: Positive = 0.7  # their RMS; a cosine's is 0.7

    def __post_init__(self) -> None:
        if unknown := {*self.place_scales, *self.motion_scales} - {*list(GROUPS)[2:], "modes"}:
            raise ValueError(f"'{min(unknown)}' is no group of features; choose from {', '.join(list(GROUPS)[2:])}")
        if self.units > MAX_UNITS:
            raise ValueError(f"hidden and twice trained come to {self.units} units, and the most is {MAX_UNITS}")

    @property
    def units(self) -> int:
        return self.random_units + 2 * self.trained

    @property
    def place_units(self) -> int:
        return self.cosine_units + self.trained

    @property
    def random_units(self) -> int:
        return UNITS_STEP * max(math.ceil(self.hidden / UNITS_STEP), 2)

    @property
    def cosine_units(self) -> int:
        steps = self.random_units // UNITS_STEP
        return UNITS_STEP * min(max(round(self.place_share * steps), 1), steps - 1)

    @property
    def trained_gains(self) -> tuple[float, float]:
        """Trained units lie between the two kinds of random ones, once for each output layer."""
        return PLACE_GAIN * self.trained_scale, self.trained_scale

    def properties(self) -> ElmProperties:
        cell_m = max(self.shortest_m, self.longest_m)
        return ElmProperties(isvmd=self.isvmd, place_units=self.place_units, ridge=self.ridge, cell_m=cell_m)

    def draw(self, seed: int) -> Singles:
        """The random weights (features + 1, units), with the biases last. Designs of one seed share their draws."""
        waves, features = self.cosine_units, feature_count(self.isvmd)
        sizes = [*GROUPS.values(), features - FEATURE_COUNT]
        blocks = []
        kinds = (waves, self.place_scales), (self.random_units - waves, self.motion_scales)
        for kind, (units, scales) in enumerate(kinds):
            rows = [np.random.default_rng([seed, kind, row]).standard_normal(units) for row in range(features + 1)]
            factors = np.repeat([scales.get(group, 0.0) for group in (*GROUPS, "modes")], sizes)
            blocks.append(np.array(rows[1:] + rows[:1]) * np.append(factors, 1.0)[:, None])
        size, lead, phase, turn, length = np.random.default_rng([seed, 2]).random((waves, 5)).T
        rates = np.sqrt(-2 * np.log1p(-length)) / (self.shortest_m * (self.longest_m / self.shortest_m) ** size)
        blocks[0][:2] = rates * [np.cos(2 * np.pi * turn), np.sin(2 * np.pi * turn)]
        blocks[0][2:4] = FARTHEST_LOOK * lead * blocks[0][:2]  # each unit looks at one point of the way ahead
        blocks[0][-1] = 2 * np.pi * phase
        return np.hstack(blocks, dtype=np.float32)

    def activations(self, weights: Singles, inputs: Singles, trained: Singles | None = None) -> Singles:
        hidden: Singles = self.activate(inputs @ weights[:-1] + weights[-1], trained, np)
        return hidden

    def activate(self, sums: Any, trained: Any, library: ModuleType) -> Any:
        """All units, from the random ones' sums and any trained ones' activations at an RMS of 1.

        `library` is PyTorch for the bundle's graph, and NumPy for a search's workers, which do without PyTorch.
        """
        waves, others = sums[:, : self.cosine_units], sums[:, self.cosine_units :]
        middle = [] if trained is None else [gain * trained[:, : self.trained] for gain in self.trained_gains]
        return library.concatenate([library.cos(waves), *middle, ACTIVATIONS[self.activation](others, library)], 1)

    def solve(self, hidden: Singles, samples: Samples, rounds: int = 3) -> Singles:
        """Output weights (units, 8) of least mean distance at the horizon, by iteratively reweighted ridge regression.

        The two kinds of unit correct in different frames, so each in turn is fitted to what the other leaves.
        """
        layers = self._layers(hidden, samples)
        weights = [np.zeros((rows.shape[1], samples.errors_m.shape[1]), np.float32) for rows, _ in layers]
        floor_m, left_m = ROUNDING[0] + ROUNDING[1] * samples.spreads_m, samples.errors_m
        for _ in range(rounds):
            roots = np.sqrt(samples.weights / (np.linalg.norm(left_m[:, -2:], axis=1) + floor_m))[:, None]
            factors = [_factorised(rows * roots, self.ridge) for rows, _ in layers]
            for (rows, turn), factor, output in [*zip(layers, factors, weights, strict=True)] * SWEEPS:
                slope = rows.T @ _turned(left_m * roots**2, turn) - self.ridge * output
                output += (step := cho_solve(factor, slope, check_finite=False))
                left_m = left_m - _turned(rows @ step, np.conj(turn))
        return np.vstack(weights)

    def corrections_m(self, hidden: Singles, samples: Samples, weights: Singles) -> Singles:
        (by_place, facing), (by_motion, _) = self._layers(hidden, samples)
        place_weights, motion_weights = np.split(weights, [self.place_units])
        total: Singles = _turned(by_place @ place_weights, np.conj(facing)) + by_motion @ motion_weights
        return total

    def held_out_error_m(self, hidden: Sequence[Singles], seen: Samples, unseen: Samples, rounds: int = 3) -> float:
        """`hidden` holds the activations of each part."""
        return unseen.mean_error_m(self.corrections_m(hidden[1], unseen, self.solve(hidden[0], seen, rounds)))

    def _layers(self, hidden: Singles, samples: Samples) -> list[tuple[Singles, Any]]:
        """Each kind's activations, as the node scales them, and the turn from the path's frame into that kind's."""
        parts, roots = np.hsplit(hidden, [self.place_units]), np.cbrt(samples.spreads_m)[:, None]
        by_place, by_motion = (part * (roots * part.shape[1] ** -0.5) for part in parts)
        return [(by_place, samples.facing), (by_motion, np.complex64(1))]


def _turned(pairs: Singles, turn: Any) -> Singles:
    turned: Singles = (np.ascontiguousarray(pairs).view(np.complex64) * turn).view(np.float32)
    return turned


def _factorised(rows: Singles, ridge: float) -> Any:
    gram = blas.ssyrk(1.0, rows.T)
    gram[np.diag_indices_from(gram)] += ridge + 1e-6 * np.trace(gram)  # which outweighs the rounding
    return cho_factor(gram, overwrite_a=True, check_finite=False)
