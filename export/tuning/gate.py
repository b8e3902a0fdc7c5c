"""The gating network that weighs a track's experts, as `edge/forecasting/_gate.pyx` runs it, and its training."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from noctule.edge.forecasting import _bank, _gate
from noctule.export.training import VALIDATION_SHARE, Schedule, simulating, train
from noctule.export.tuning.simulation import Observed, simulate

EXPERTS, STRAIGHT, MOVING, RECORDS, AXIS_FEATURES, SHARED_FEATURES = _bank.SIZES
FIRST, SECOND = _gate.LAYERS
LEADS, BENDS, TURNS = _gate.LEAD_TABLE
LONGEST_LEAD_S, STILL_SHARE, STILL_M, SPREAD_SHARE, SPREAD_M, DRIFT_SIGMAS = _gate.CONSTANTS
BENDING = MOVING - STRAIGHT
ANSWERS = EXPERTS + BENDING + 2

ROWS_PER_TRACK = (20, 48)  # the fewest and the most; neighbouring samples say much the same
LEAD_WEIGHTS = (0.5, 0.7, 0.8, 1.4, 1.2, 0.9, 0.9, 0.3)
CHI_SQUARED_95 = (5.991, 7.815)  # in two and three dimensions
MISS_RATE = 0.05
REGION_WEIGHT = 0.25


class Whitening(nn.Module):
    """The experts nearly agree, and their differences tell the most, so training needs decorrelated inputs."""

    mean: Tensor
    matrix: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("matrix", torch.eye(size))

    def fit(self, rows: Tensor) -> None:
        variances, axes = torch.linalg.eigh(rows.T.cov())
        self.mean, self.matrix = rows.mean(0), axes * (variances + 0.003).rsqrt() @ axes.T

    def forward(self, rows: Tensor) -> Tensor:
        return (rows - self.mean) @ self.matrix


class Gate(nn.Module):
    """Serves each axis alike. For each lead it gives the experts' weights, their gains, a drift and the spread."""

    def __init__(self) -> None:
        super().__init__()
        self.shared = nn.Linear(SHARED_FEATURES, FIRST, bias=False)
        self.own = nn.Linear(AXIS_FEATURES, FIRST, bias=False)
        self.axis = nn.Parameter(torch.zeros(3, FIRST))
        self.second = nn.Linear(FIRST, SECOND)
        self.answers = nn.Linear(SECOND, ANSWERS * len(LEADS))
        self.direct = nn.Parameter(torch.tensor([-2.5, -0.5, -1.0, -3.0, 0.5])[:, None].repeat(1, len(LEADS)))
        nn.init.normal_(self.answers.weight, std=0.02)
        nn.init.zeros_(self.answers.bias)
        self.whiten_own, self.whiten_shared = Whitening(AXIS_FEATURES), Whitening(SHARED_FEATURES)

    def standardise(self, features: Tensor) -> None:
        own, shared = _blocks(features)
        self.whiten_own.fit(own.flatten(0, 1))
        self.whiten_shared.fit(shared[:, 0])

    def forward(self, features: Tensor, experts: Tensor) -> tuple[Tensor, Tensor]:
        """Displacements and the logarithms of their standard deviations, each (rows, 3, leads)."""
        own, shared = _blocks(features)
        first = self.own(self.whiten_own(own)) + self.shared(self.whiten_shared(shared)) + self.axis
        hidden = self.second(first.relu()).relu()
        # Rows go last, which makes the many small steps below several times quicker.
        answers = torch.addmm(self.answers.bias[:, None], self.answers.weight, hidden.transpose(0, 1).flatten(0, 1).T)
        logits, gains, drift, spread = torch.split(answers.view(ANSWERS, len(LEADS), 3, -1), [EXPERTS, BENDING, 1, 1])
        records = own[..., : (RECORDS + 1) * MOVING].permute(2, 1, 0).reshape(RECORDS + 1, MOVING, 3, -1)
        direct = (
            (self.direct[:RECORDS].T @ records[:RECORDS].flatten(1)).view(len(LEADS), MOVING, 3, -1).transpose(0, 1)
        )
        gains = gains + self.direct[RECORDS, :, None, None] * records[RECORDS, STRAIGHT:, None]
        offset, velocity, acceleration, jerk = experts.T[:-2].reshape(4, 1, 3, EXPERTS, -1).movedim(3, 1).contiguous()
        scale, speed = experts.T[-2:].contiguous()
        leads = torch.tensor(LEADS)[:, None, None]
        # A steady straight line is continued exactly: the experts that stand still lose their say on it.
        unsteady = scale / (scale + STILL_SHARE * speed + STILL_M)
        weights = (logits + torch.cat([direct, unsteady.log().expand_as(logits[MOVING:])])).softmax(0)
        pushes = acceleration[STRAIGHT:MOVING] + torch.tensor(TURNS)[:, None, None] * jerk[STRAIGHT:MOVING]
        bend = (weights[STRAIGHT:MOVING] * (1 + gains) * pushes).sum(0)
        log_sigma = spread[0] + ((scale + SPREAD_SHARE * speed + SPREAD_M) * (1 + leads)).log()
        mean = (weights * (offset + leads * velocity)).sum(0) + bend * torch.tensor(BENDS)[:, None, None]
        mean = mean + drift[0] * (DRIFT_SIGMAS * unsteady * log_sigma.detach().exp())
        return mean.permute(2, 1, 0), log_sigma.permute(2, 1, 0)

    @torch.no_grad()
    def packed(self) -> NDArray[np.float32]:
        """The kernel's `Weights`, with the whitening folded into the first layer."""
        shared, own = self.whiten_shared.matrix @ self.shared.weight.T, self.whiten_own.matrix @ self.own.weight.T
        axis = self.axis - self.whiten_shared.mean @ shared - self.whiten_own.mean @ own
        layers = self.second.weight.T, self.second.bias, self.answers.weight.T, self.answers.bias, self.direct
        return torch.cat([each.flatten() for each in (shared, own, axis, *layers)]).numpy()


def train_gate(gate: Gate, paths: int, schedule: Schedule, seed: int, checkpoint: Path | None) -> dict[str, Any]:
    """On simulated paths, each seen by several sensors."""
    held_out = math.ceil(VALIDATION_SHARE * paths / 2)
    validation, training = (
        gather((track for index in simulating(indices) for track in simulate(index, seed)), seed)
        for indices in (range(held_out), range(held_out, paths))
    )
    gate.standardise(torch.from_numpy(training[0][::5]))
    return {"forecasts": len(training[0]), **train(gate, loss, training, validation, schedule, seed, checkpoint)}


def _blocks(features: Tensor) -> tuple[Tensor, Tensor]:
    return features[:, : 3 * AXIS_FEATURES].reshape(-1, 3, AXIS_FEATURES), features[:, None, 3 * AXIS_FEATURES :]


def gather(tracks: Iterable[Observed], seed: int) -> list[NDArray[np.float32]]:
    """Rows of features, experts, true displacements (3, leads) and the weight of each lead's error."""
    rng, parts = np.random.default_rng(seed), []
    for track in tracks:
        features, experts, frames = _bank.describe_series(
            track.times_s, track.positions_m, track.states, track.measured
        )
        rows = rng.integers(1, len(features), np.clip(len(features) // 6, *ROWS_PER_TRACK))
        leads_s = frames[rows, :1] * LEADS
        later_m = track.motion.at((track.times_s[rows, None] + leads_s).ravel()).reshape(len(rows), -1, 3)
        true_m = frames[rows, 4:].reshape(-1, 3, 3) @ (later_m - frames[rows, None, 1:4]).swapaxes(1, 2)
        offset, velocity, bend, _ = experts[rows, :-2].reshape(-1, 4, 3, EXPERTS, 1).swapaxes(0, 1)
        errors_m = np.linalg.norm(offset + (velocity + bend / 2 * LEADS) * LEADS - true_m[:, :, None], axis=1)
        # Each track counts by the share of its best expert's error that is saved, whatever its size.
        weights = (leads_s <= LONGEST_LEAD_S) * LEAD_WEIGHTS / (errors_m.mean(0).min(0) + 0.002 + 0.02 * leads_s)
        parts.append([each.astype(np.float32) for each in (features[rows], experts[rows], true_m, weights)])
    return [np.concatenate(column) for column in zip(*parts, strict=True)]


def loss(gate: nn.Module, features: Tensor, experts: Tensor, true_m: Tensor, weights: Tensor) -> Tensor:
    mean, log_sigma = gate(features, experts)
    squares = (mean - true_m).square()
    present = (true_m.abs().sum(2, keepdim=True) > 1e-9).float()  # a flat track has no third axis
    axes = present.sum(1).clamp(min=1)
    distances2 = (present * squares.detach() * (-2 * log_sigma).exp()).sum(1)
    outside = (distances2 / torch.where(axes < 3, *CHI_SQUARED_95)).clamp(min=1).log() / 2
    pinball = MISS_RATE * (present * log_sigma).sum(1) / axes + outside  # least where 5% of the truths lie outside
    total: Tensor = (weights * (squares.sum(1) + 1e-12).sqrt() + REGION_WEIGHT * (weights > 0) * pinball).mean()
    return total
