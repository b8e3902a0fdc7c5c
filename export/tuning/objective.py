"""The search space and the objective: ISVMD's settings and an ELM's design, judged together."""

import math
import uuid
from dataclasses import dataclass, field
from functools import lru_cache
from typing import get_args

import numpy as np
from threadpoolctl import threadpool_limits

from noctule.edge.dsp.isvmd import isvmd_batch
from noctule.edge.dsp.settings import IsvmdSettings
from noctule.edge.forecasting._elm import MAX_UNITS
from noctule.edge.forecasting.elm import Singles
from noctule.export.tuning.design import TRAINED_UNITS, Activation, Design
from noctule.export.tuning.samples import Samples
from noctule.firmware_bridge.frames import Floats

# ISVMD's settings lie on a grid, so that each decomposition is made once. The paper's α of 500 to 3000 is very narrow
# for a window this short, hence the lower values.
ALPHAS = (10.0, 45.0, 220.0, 1200.0)
BETAS = (0.1, 1.0)
MODE_COUNTS = (2, 3, 4)
# A coordinate of 0 is the default design. From there to ±1, a number grows or shrinks by its factor.
FACTORS = {"hidden": 1.75, "ridge": 12, "size": 6, "span": 3, "place": 2.5, "motion": 3, "modes": 4}
PLACE_GROUPS = ("heading", "entry", "speed", "bend")
ADDED_GROUPS = ("age", "past")  # which the cosine units see only if their coordinate is positive
MOTION_GROUPS = ("past", "company")
CHOICES = 6  # the share of cosine units, the activation, ISVMD's three, and the scale of trained units
LARGEST_TRAINED_SCALE = 1.5  # at a coordinate of 1; they are left out from 0 down
DIMENSIONS = len(FACTORS) + len(PLACE_GROUPS + ADDED_GROUPS + MOTION_GROUPS) + CHOICES

ENTROPY_WEIGHT = BALANCE_WEIGHT = 0.01  # beside the error as a share of the gate's
JUDGED_WINDOWS = 100


def decode(position: Floats, with_isvmd: bool, trained_units: int = 0) -> Design:
    usual, genes = Design(), iter(position.tolist())
    factor = {name: most ** next(genes) for name, most in FACTORS.items()}
    place = {name: usual.place_scales[name] * factor["place"] * 2 ** next(genes) for name in PLACE_GROUPS}
    place |= {name: 0.7 * max(next(genes), 0) ** 2 for name in ADDED_GROUPS}
    motion = {name: scale * factor["motion"] for name, scale in usual.motion_scales.items()}
    motion |= {name: motion[name] * 3 ** next(genes) for name in MOTION_GROUPS}
    motion["modes"] *= factor["modes"]
    activation, alpha, beta, modes = (
        choices[min(int((next(genes) + 1) / 2 * len(choices)), len(choices) - 1)]
        for choices in (get_args(Activation), ALPHAS, BETAS, MODE_COUNTS)
    )
    trained_scale = LARGEST_TRAINED_SCALE * next(genes)
    return Design(
        hidden=min(round(usual.hidden * factor["hidden"]), MAX_UNITS - 2 * TRAINED_UNITS),
        place_share=round(usual.place_share + 0.2 * next(genes), 3),
        activation=activation,
        ridge=usual.ridge * factor["ridge"],
        shortest_m=usual.shortest_m * factor["size"],
        longest_m=usual.longest_m * factor["size"] * factor["span"],
        place_scales=place,
        motion_scales=motion,
        isvmd=IsvmdSettings(alpha=alpha, beta=beta, max_modes=modes) if with_isvmd else None,
        trained=trained_units if trained_scale > 0 else 0,
        trained_scale=trained_scale if trained_scale > 0 else usual.trained_scale,
    )


@dataclass(frozen=True)
class Objective:
    """Fits on `training` and judges on `validation`. It can be sent to another process."""

    training: Samples = field(compare=False)
    validation: Samples = field(compare=False)
    with_isvmd: bool = field(compare=False)
    seed: int = field(compare=False)
    identity: uuid.UUID = field(default_factory=uuid.uuid4)  # lets a worker know a copy of it again

    def __call__(self, positions: Floats) -> Floats:
        with threadpool_limits(1):  # sums then round alike on any worker
            return np.array([self._cost(self.design(position)) for position in positions])

    def design(self, position: Floats) -> Design:
        return decode(position, self.with_isvmd, self.training.trained.shape[1])

    def _cost(self, design: Design) -> float:
        seen, judged, penalty = _decomposed(self, design.isvmd)
        weights = design.draw(self.seed)
        hidden = [
            design.activations(weights, *each)
            for each in ((seen, self.training.trained), (judged, self.validation.trained))
        ]
        error_m = design.held_out_error_m(hidden, self.training, self.validation, rounds=2)
        return error_m / self.validation.mean_error_m() + penalty


@lru_cache(maxsize=len(ALPHAS) * len(BETAS) * len(MODE_COUNTS))
def _decomposed(objective: Objective, isvmd: IsvmdSettings | None) -> tuple[Singles, Singles, float]:
    """The ELM's inputs for both parts, and the cost of the modes' disorder and imbalance."""
    seen, judged = objective.training.inputs(isvmd), objective.validation.inputs(isvmd)
    if isvmd is None:
        return seen, judged, 0.0
    windows = objective.training.windows[:: 1 + len(seen) // JUDGED_WINDOWS]
    modes = isvmd_batch(windows.reshape(-1, windows.shape[-1]), settings=isvmd).modes.real
    found = modes[np.ptp(modes, axis=-1) > 0]
    return seen, judged, ENTROPY_WEIGHT * permutation_entropy(found) + BALANCE_WEIGHT * (1 - balance(modes))


def permutation_entropy(series: Floats) -> float:
    """The mean over rows of Bandt and Pompe's entropy of order 3: 0 for a steady rise, 1 for white noise."""
    first, second, third = series[:, :-2], series[:, 1:-1], series[:, 2:]
    patterns = (first < second) + 2 * (second < third) + 4 * (first < third)
    return _mean_entropy((patterns[..., None] == np.arange(8)).sum(axis=1)) / math.log(math.factorial(3))


def balance(modes: Floats) -> float:
    """How evenly the modes (series, K, N) share the energy: 1 if equally, 0 if one has it all."""
    return _mean_entropy(np.square(modes).sum(axis=-1)) / math.log(modes.shape[1])


def _mean_entropy(amounts: Floats) -> float:
    amounts = amounts[amounts.any(axis=1)]
    shares = amounts / amounts.sum(axis=1, keepdims=True)
    return float(-(shares * np.log(np.where(shares > 0, shares, 1))).sum() / max(len(shares), 1))
