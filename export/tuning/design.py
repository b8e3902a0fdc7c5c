"""An ELM's design: the few numbers from which its hidden layer is drawn, and the ridge solution on top of it."""

import math
from collections.abc import Callable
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
ACTIVATIONS: dict[str, Callable[[Any], Any]] = {
    "relu": lambda x: np.maximum(x, 0),
    "sigmoid": lambda x: 0.5 + 0.5 * np.tanh(x / 2),
    "tanh": np.tanh,
}
PLACE_SCALES = {"heading": 1.0, "entry": 0.4, "speed": 0.5}
MOTION_SCALES = {"speed": 1.0, "age": 0.5, "spread": 0.7, "bend": 0.7, "past": 0.5, "company": 0.5, "modes": 0.3}
CELL_WAVELENGTHS = 0.5  # the size of the squares in which visits are counted, in the longest length scales


class Design(Section, frozen=True):
    """Cosine units see where a track is and where it heads; the others see how it moves.

    A scale is the standard deviation of the weights on a group of features.
    """

    hidden: Annotated[int, msgspec.Meta(ge=1, le=MAX_UNITS)] = 512  # rounded up to a multiple of 16
    place_share: Annotated[float, msgspec.Meta(gt=0, lt=1)] = 0.65  # of the units
    activation: Activation = "relu"  # of the others
    ridge: Positive = 0.6
    shortest_m: Positive = 1.2  # the cosine units' length scales lie between these
    longest_m: Positive = 8.0
    place_scales: dict[str, NonNegative] = msgspec.field(default_factory=PLACE_SCALES.copy)
    motion_scales: dict[str, NonNegative] = msgspec.field(default_factory=MOTION_SCALES.copy)
    isvmd: IsvmdSettings | None = None

    def __post_init__(self) -> None:
        if unknown := {*self.place_scales, *self.motion_scales} - {*list(GROUPS)[2:], "modes"}:
            raise ValueError(f"'{min(unknown)}' is no group of features; choose from {', '.join(list(GROUPS)[2:])}")

    @property
    def units(self) -> int:
        return UNITS_STEP * math.ceil(self.hidden / UNITS_STEP)

    @property
    def cosine_units(self) -> int:
        return min(max(round(self.place_share * self.units), 1), self.units - 1)

    def properties(self) -> ElmProperties:
        cell_m = CELL_WAVELENGTHS * max(self.shortest_m, self.longest_m)
        return ElmProperties(isvmd=self.isvmd, cosine_units=self.cosine_units, ridge=self.ridge, cell_m=cell_m)

    def draw(self, seed: int) -> Singles:
        """The hidden weights (features + 1, units), with the biases last. Designs of one seed share their draws."""
        waves, features = self.cosine_units, feature_count(self.isvmd)
        sizes = [*GROUPS.values(), features - FEATURE_COUNT]
        blocks = []
        for kind, (units, scales) in enumerate(((waves, self.place_scales), (self.units - waves, self.motion_scales))):
            rows = [np.random.default_rng([seed, kind, row]).standard_normal(units) for row in range(features + 1)]
            factors = np.repeat([scales.get(group, 0.0) for group in (*GROUPS, "modes")], sizes)
            blocks.append(np.array(rows[1:] + rows[:1]) * np.append(factors, 1.0)[:, None])
        size, lead, phase, turn, length = np.random.default_rng([seed, 2]).random((waves, 5)).T
        rates = np.sqrt(-2 * np.log1p(-length)) / (self.shortest_m * (self.longest_m / self.shortest_m) ** size)
        blocks[0][:2] = rates * [np.cos(2 * np.pi * turn), np.sin(2 * np.pi * turn)]
        blocks[0][2:4] = lead * blocks[0][:2]  # each unit looks at one point of the way ahead
        blocks[0][-1] = 2 * np.pi * phase
        return np.hstack(blocks, dtype=np.float32)

    def activations(self, weights: Singles, inputs: Singles) -> Singles:
        hidden: Singles = inputs @ weights[:-1] + weights[-1]
        waves = self.cosine_units
        hidden[:, :waves], hidden[:, waves:] = (
            np.cos(hidden[:, :waves]),
            ACTIVATIONS[self.activation](hidden[:, waves:]),
        )
        return hidden


def regressors(hidden: Singles, samples: Samples) -> Singles:
    """As the node scales them."""
    scaled: Singles = hidden * np.sqrt(samples.spreads_m / hidden.shape[1])[:, None]
    return scaled


def solve(rows: Singles, samples: Samples, ridge: float, rounds: int = 3) -> Singles:
    """Output weights (units, 8) of least mean distance at the horizon, by iteratively reweighted ridge regression."""
    floor_m, left_m = ROUNDING[0] + ROUNDING[1] * samples.spreads_m, samples.errors_m
    for _ in range(rounds):
        roots = np.sqrt(samples.weights / (np.linalg.norm(left_m[:, -2:], axis=1) + floor_m))[:, None]
        weighted = rows * roots
        gram = blas.ssyrk(1.0, weighted.T)
        gram[np.diag_indices_from(gram)] += ridge + 1e-6 * np.trace(gram)  # which outweighs the rounding
        factor = cho_factor(gram, overwrite_a=True, check_finite=False)
        output: Singles = cho_solve(factor, weighted.T @ (samples.errors_m * roots), check_finite=False)
        left_m = samples.errors_m - rows @ output
    return output


def held_out_error_m(hidden: tuple[Singles, Singles], seen: Samples, unseen: Samples, ridge: float) -> float:
    """`hidden` holds the activations of each part."""
    return unseen.mean_error_m(regressors(hidden[1], unseen) @ solve(regressors(hidden[0], seen), seen, ridge))
