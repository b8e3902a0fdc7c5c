"""Fits the forecaster's table of filters to simulated motion: `python -m noctule.export.tuning.bank`.

The node's bank has no gradient, so this is a differentiable model of it, for regular samples in level flight.
It starts from the present table and rewrites it. Train the ELM again afterwards.
"""

import argparse
import math
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from tqdm import trange

from noctule.edge.forecasting import _bank, _models, bank_table
from noctule.export.tuning.series import simulate

TRACKS_PER_BATCH = 18  # one of each kind of motion at each level of noise
BATCHES_PER_CASE = 40
SCORED_EVERY = 3  # samples
EARLY_WEIGHT = 0.12  # in the loss, of the first step and of the middle one, beside the last
LOWEST = (-6.0, -6.0, -6.0, -30.0)  # logarithms of rate, damping, lag and density
HIGHEST = (0.7, 0.9, 0.9, 20.0)  # faster models would need a longer series in the kernel
LEARNING_RATES = (0.05, 0.02)  # of the filters, and of what weighs them
LARGEST_GRADIENT = 0.1
SHRINKAGE = 1e-3  # of the filters' priors and exponents towards each other
FLOOR_M2 = 1e-14


@dataclass(frozen=True)
class Case:
    rate_hz: float
    steps: int
    samples: int = 300


CASES = (
    *[Case(10, 5)] * 6,
    Case(10, 10),
    Case(5, 5),
    Case(20, 5),
    Case(20, 10, 400),
    Case(50, 5, 500),
    Case(50, 25, 700),
)


class Bank(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        table = torch.tensor(bank_table.FILTERS, dtype=torch.float64)
        self.dynamics = torch.nn.Parameter(torch.cat((table[:, :3].log(), table[:, 3:4] * math.log(10)), dim=1))
        self.votes = torch.nn.Parameter(table[:, 4:].float())

    def table(self) -> Tensor:
        return torch.cat((self.dynamics[:, :3].exp(), self.dynamics[:, 3:] / math.log(10), self.votes), dim=1).detach()

    def forward(self, measured: Tensor, truth: Tensor, case: Case) -> Tensor:
        """Mean errors (3, tracks) of the first, middle and last steps. Positions are (samples, tracks, 3)."""
        span = 1 / case.rate_hz / _models.unit_for(1 / case.rate_hz)
        aheads = (1, (case.steps + 1) // 2, case.steps)
        innovations, forecasts = self._filter(measured, span, aheads)
        turn = _turns(innovations.detach(), forecasts[-1].detach(), span)
        moved = (measured[case.steps :] - measured[: -case.steps]).float()[:, :, None]
        misses = (moved - forecasts[-1][: -case.steps]) @ turn[: -case.steps]
        rows = torch.arange(1, len(measured) - case.steps, SCORED_EVERY)
        far, near = self._weigh(innovations @ turn, torch.cat((0 * misses[: case.steps], misses)), rows, span, case)
        errors = []
        for ahead, forecast in zip(aheads, forecasts, strict=True):
            weights = far.lerp(near, _bank.nearness(ahead, case.steps))
            wanted = (truth[rows + ahead] - measured[rows]).float()[:, :, None]
            errors.append((weights * ((forecast[rows] - wanted) @ turn[rows])).sum(2).norm(dim=-1).mean(0))
        return torch.stack(errors)

    def _filter(self, measured: Tensor, span: float, aheads: tuple[int, ...]) -> tuple[Tensor, list[Tensor]]:
        """Innovations, and forecasts from the latest measurement, each (samples, tracks, filters, 3)."""
        rate, damping, lag, density = self.dynamics.exp().T
        A = torch.diag(torch.ones(3, dtype=torch.float64), 1).repeat(len(rate), 1, 1)
        A[:, 3, 1:] = -torch.stack((lag * rate**2, rate**2 + lag * damping, lag + damping), dim=1)
        drive = torch.zeros_like(A)
        drive[:, 3, 3] = 1
        both = torch.matrix_exp(span * torch.cat((torch.cat((-A, drive), 2), torch.cat((0 * A, A.mT), 2)), 1))
        F = both[:, 4:, 4:].mT.contiguous()  # Van Loan's method
        Q = F @ both[:, :4, 4:] * density[:, None, None]
        starts = (1 + 0 * lag, 1e8 + 0 * lag, 3 * density / (1 + 3 * lag**2), density / (1 + lag))
        P = torch.diag_embed(torch.stack(starts, dim=1))
        outlook = torch.cat([torch.linalg.matrix_power(F, ahead)[:, :1] for ahead in aheads], dim=1)

        z = (measured - measured[0]).flatten(1)
        x = z.new_zeros(len(F), 4, z.shape[1])
        innovations, forecasts = [x[:, :1]], [outlook @ x]
        for sample in range(1, len(z)):
            if sample * span <= _bank.SETTLED_UNITS:
                P = torch.baddbmm(Q, F @ P, F.mT)
                gain = P[:, :, :1] / (P[:, :1, :1] + 1)
                P = P - gain * P[:, :1]
                P = (P + P.mT) / 2
            x = torch.bmm(F, x)
            innovations.append(z[sample] - x[:, :1])
            x = torch.addcmul(x, gain, innovations[-1])
            forecasts.append(torch.bmm(outlook, x))
        stacked = torch.cat((torch.stack(innovations), torch.stack(forecasts) - z[:, None, None]), dim=2).float()
        first, *others = stacked.reshape(*stacked.shape[:3], -1, 3).permute(2, 0, 3, 1, 4).contiguous()
        return first, others

    def _weigh(self, innovations: Tensor, misses: Tensor, rows: Tensor, span: float, case: Case) -> list[Tensor]:
        """The weights of the last step and of the first."""
        next_sample, last_step, lasting = _bank.MEMORIES
        recent, long = _remember(innovations**2, 2, next_sample / span, lasting / span, rows)
        thinning = math.ceil(case.steps / 8)  # the node judges about eight forecasts in a lead
        recent_miss, long_miss = _remember(misses**2, 2 + case.steps, last_step * thinning, lasting * thinning, rows)
        totals = [errors.sum(-1, keepdim=True) for errors in (recent, long, long_miss)]
        evidence = [
            (errors / errors.amin(2, keepdim=True)).log() for errors in (*totals, recent, recent_miss, long_miss)
        ]
        seen = (rows - 1.0)[:, None, None, None]
        trust = seen / (seen + _bank.DOUBTED_SAMPLES)
        return [
            (votes[:, :3] - trust * sum(votes[:, 3 + i, None] * each for i, each in enumerate(evidence))).softmax(2)
            for votes in self.votes.chunk(2, dim=1)
        ]


@lru_cache
def _fading(samples: int, first: int, memory: float) -> Tensor:
    """The matrix that takes a series to its fading means, counted from sample `first`."""
    matrix = torch.zeros(samples, samples)
    for row in range(first, samples):
        rate = 1 / min(row - first + 1, memory)
        matrix[row] = (1 - rate) * matrix[row - 1]
        matrix[row, row] = rate
    return matrix


def _mean(matrix: Tensor, squares: Tensor) -> Tensor:
    return (matrix @ squares.flatten(1)).reshape(-1, *squares.shape[1:]) + FLOOR_M2


def _remember(squares: Tensor, first: int, short: float, long: float, rows: Tensor) -> tuple[Tensor, Tensor]:
    recent = _mean(_fading(len(squares), first, short), squares)
    calming = recent.detach().sum(-1, keepdim=True).amin(2, keepdim=True) ** -0.25
    return recent[rows], _mean(_fading(len(squares), first, long)[rows], calming * squares)


def _turns(innovations: Tensor, forecasts: Tensor, span: float) -> Tensor:
    """Matrices that take a row vector to along, across and above the path."""
    errors = _mean(_fading(len(innovations), 2, 20 / span), (innovations**2).sum(-1, keepdim=True))
    east, north, _ = ((-6 * errors.log()).softmax(2) * forecasts).sum(2).unbind(-1)
    angle, zero = torch.atan2(north, east), torch.zeros_like(east)
    cells = (angle.cos(), -angle.sin(), zero, angle.sin(), angle.cos(), zero, zero, zero, zero + 1)
    return torch.stack(cells, dim=-1).reshape(*angle.shape, 3, 3)


@lru_cache(maxsize=len(CASES) * BATCHES_PER_CASE)
def batch(case: Case, number: int, seed: int) -> tuple[Tensor, Tensor]:
    indices = range(number * TRACKS_PER_BATCH, (number + 1) * TRACKS_PER_BATCH)
    tracks = [simulate(index, seed, case.samples, case.rate_hz, gaps=False) for index in indices]
    measured, truth = (
        np.stack(part, axis=1) for part in zip(*((t.measured_m, t.truth_m) for t in tracks), strict=True)
    )
    return torch.tensor(measured), torch.tensor(truth)


def fit(bank: Bank, rounds: int, seed: int) -> None:
    rng = np.random.default_rng(seed)
    optimiser = torch.optim.Adam([{"params": [bank.dynamics]}, {"params": [bank.votes]}], betas=(0.9, 0.98))
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, list(LEARNING_RATES), total_steps=rounds, pct_start=0.1, cycle_momentum=False
    )
    for turn in trange(rounds, disable=None):
        place = turn * 5 % len(CASES)  # visits every case, the rarer ones apart
        number = place * BATCHES_PER_CASE + int(rng.integers(BATCHES_PER_CASE))
        first, middle, last = bank(*batch(CASES[place], number, seed), CASES[place]).log().mean(1)
        optimiser.zero_grad()
        (last + EARLY_WEIGHT * (first + middle) + SHRINKAGE * bank.votes.var(0).mean()).backward()
        torch.nn.utils.clip_grad_norm_(bank.parameters(), LARGEST_GRADIENT, error_if_nonfinite=True)
        optimiser.step()
        schedule.step()
        bank.dynamics.data.clamp_(torch.tensor(LOWEST).double(), torch.tensor(HIGHEST).double())


def write_table(table: Tensor, path: Path) -> None:
    """Replaces the rows of the table's module."""
    rows = [
        "    ("
        + ", ".join(f"{value:.4f}" for value in row[:3])
        + "".join(f",{value:6.2f}" for value in row[3:])
        + "),\n"
        for row in sorted(table.tolist())
    ]
    heading, opening, _ = path.read_text(encoding="utf-8").partition("FILTERS = (\n")
    path.write_text(f"{heading}{opening}{''.join(rows)})\n", encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=2400)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    torch.set_flush_denormal(True)
    bank = Bank()
    fit(bank, args.rounds, args.seed)
    write_table(bank.table(), Path(bank_table.__file__))


if __name__ == "__main__":
    main()
