"""What a bird's position means, and what it costs: ISVMD's settings and an ELM, judged together."""

import math
import uuid
from dataclasses import dataclass, field
from functools import lru_cache
from typing import get_args

import numpy as np

from noctule.edge.dsp.isvmd import isvmd_batch
from noctule.edge.dsp.settings import IsvmdSettings
from noctule.edge.forecasting.elm import feature_count
from noctule.export.tuning import ridge
from noctule.export.tuning.lessons import Lessons
from noctule.export.tuning.ridge import Matrix
from noctule.firmware_bridge.frames import Floats

# ISVMD's settings lie on a grid, so that each decomposition is made once. The paper's α of 500 to 3000 is very narrow
# for a window this short, hence the lower values.
ALPHAS = (10.0, 20.0, 45.0, 100.0, 220.0, 500.0, 1200.0, 3000.0)
BETAS = (0.1, 0.4, 0.7, 1.0)
MODE_COUNTS = (2, 3, 4)
HIDDEN_SIZES = range(8, 49)
RIDGE_DECADES = (2.0, 4.0)  # a weaker ridge lets the search fit the noise of a short validation
SETTING_GENES = 6
WIDEST_ROW = feature_count(IsvmdSettings(max_modes=max(MODE_COUNTS))) + 1  # with the bias
DIMENSIONS = SETTING_GENES + max(HIDDEN_SIZES) * WIDEST_ROW

ENTROPY_WEIGHT = BALANCE_WEIGHT = 0.01  # beside the error as a share of that before tuning
JUDGED_WINDOWS = 100


@dataclass(frozen=True, slots=True)
class Candidate:
    isvmd: IsvmdSettings | None
    activation: ridge.Activation
    ridge: float
    weights: Matrix  # (hidden, features)
    biases: Matrix

    def regressors(self, inputs: Matrix) -> Matrix:
        return ridge.regressors(inputs, self.weights, self.biases, self.activation)


def decode(position: Matrix, with_isvmd: bool) -> Candidate:
    shares = ((position[:SETTING_GENES] + 1) / 2).tolist()
    alpha, beta, modes, hidden, activation = (
        choices[min(int(share * len(choices)), len(choices) - 1)]
        for share, choices in zip(
            shares, (ALPHAS, BETAS, MODE_COUNTS, HIDDEN_SIZES, get_args(ridge.Activation)), strict=False
        )
    )
    isvmd = IsvmdSettings(alpha=alpha, beta=beta, max_modes=int(modes)) if with_isvmd else None
    features = feature_count(isvmd)
    rows = position[SETTING_GENES:].reshape(-1, WIDEST_ROW)[: int(hidden)].astype(np.float32)
    penalty = 10 ** float(np.interp(shares[5], (0, 1), RIDGE_DECADES))
    weights = rows[:, :features] * math.sqrt(3 / features)  # each unit's input then has about unit variance
    return Candidate(isvmd, activation, penalty, weights, rows[:, -1])


@dataclass(frozen=True)
class Objective:
    """Fits on the first `training_rows` of `lessons`, and judges on the rest. It can be sent to another process."""

    lessons: Lessons = field(compare=False)
    training_rows: int = field(compare=False)
    with_isvmd: bool = field(compare=False)
    identity: uuid.UUID = field(default_factory=uuid.uuid4)  # lets a worker know a copy of it again

    def __call__(self, positions: Matrix) -> Floats:
        split, judged = self.training_rows, self.lessons[self.training_rows :]
        wanted, before_m = self.lessons.wanted[:split].astype(np.float32), judged.mean_error_m(0.0)
        costs = np.empty(len(positions))
        for bird, position in enumerate(positions):
            candidate = decode(position, self.with_isvmd)
            inputs, penalty = _decomposed(self, candidate.isvmd)
            regressors = candidate.regressors(inputs)
            output = ridge.solve(regressors[:split], wanted, candidate.ridge)
            costs[bird] = judged.mean_error_m(regressors[split:] @ output.T) / before_m + penalty
        return costs


@lru_cache(maxsize=len(ALPHAS) * len(BETAS) * len(MODE_COUNTS))
def _decomposed(objective: Objective, isvmd: IsvmdSettings | None) -> tuple[Matrix, float]:
    """The ELM's inputs, and the cost of the modes' disorder and imbalance."""
    inputs = objective.lessons.inputs(isvmd)
    if isvmd is None:
        return inputs, 0.0
    windows = objective.lessons.windows[: objective.training_rows : 1 + objective.training_rows // JUDGED_WINDOWS]
    modes = isvmd_batch(windows.reshape(-1, windows.shape[-1]), settings=isvmd).modes.real
    found = modes[np.ptp(modes, axis=-1) > 0]
    return inputs, ENTROPY_WEIGHT * permutation_entropy(found) + BALANCE_WEIGHT * (1 - balance(modes))


def permutation_entropy(series: Floats) -> float:
    """The mean over rows of Bandt and Pompe's entropy of order 3: 0 for a steady rise, 1 for white noise."""
    first, second, third = series[:, :-2], series[:, 1:-1], series[:, 2:]
    patterns = (first < second) + 2 * (second < third) + 4 * (first < third)
    return _mean_entropy((patterns[..., None] == np.arange(8)).sum(axis=1)) / math.log(math.factorial(3))


def balance(modes: Floats) -> float:
    """How evenly the modes (series, K, N) share the energy: 1 if equally, 0 if one has it all."""
    return _mean_entropy(np.square(modes).sum(axis=-1)) / math.log(modes.shape[1])


def _mean_entropy(amounts: Matrix) -> float:
    amounts = amounts[amounts.any(axis=1)]
    shares = amounts / amounts.sum(axis=1, keepdims=True)
    return float(-(shares * np.log(np.where(shares > 0, shares, 1))).sum() / max(len(shares), 1))
