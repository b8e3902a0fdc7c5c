"""The stacked LSTM for satellite fixes: a prediction cell and an update cell, trained by Bayes by backprop.

As in a Kalman filter, the two cells pass one state back and forth. Their outputs are offsets from the node's filter.
"""

import math
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import torch
from msgspec import Meta
from numpy.typing import NDArray
from torch import Tensor, nn

from noctule.edge.gnss.refiner import PAST_FEATURES, PRESENT_FEATURES, ROLE, UNIT_M, Features
from noctule.edge.gnss.settings import GnssSettings
from noctule.edge.gnss.tracker import FixTracker
from noctule.edge.inference.bundle import Arrays
from noctule.edge.inference.model import Model
from noctule.edge.sim.gnss import pink_tracks, varied_tracks
from noctule.export.recipe import Recipe
from noctule.export.training import Count, Schedule, split_tracks, train
from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.frames import Floats
from noctule.firmware_bridge.settings import NonNegative, Positive

FEATURES = PAST_FEATURES + PRESENT_FEATURES
FIRST_LOG_SIGMA = -5.5  # of each weight's posterior
PAIRED_EVERY = 5  # one training track in so many has a second receiver
# A track that comes near the raw fixes' error, or past it, counts extra.
HARM_FROM, HARM_WEIGHT = 0.95, 3.0
EXAMPLES = 4000


class SlstmOptions(Schedule, frozen=True):
    tracks: Count = 4200  # the paper's: manoeuvring, with 1/f noise of 2 m
    varied_tracks: Annotated[int, Meta(ge=0)] = 4000  # other motion and noise, for training only
    fixes: Annotated[int, Meta(ge=10)] = 100
    hidden: Count = 32
    dropout: Annotated[float, Meta(ge=0, lt=1)] = 0.2
    prediction_weight: NonNegative = 0.1  # the paper's epsilon
    prior_sigma: Positive = 1.0
    stacked: bool = True  # or else one plain cell with fixed weights, as a baseline
    epochs: Count = 50
    batch_size: Count = 128
    decay_epochs: Count = 10


class Sequences(NamedTuple):
    """One row a track, then one a fix."""

    features: NDArray[np.float32]
    active: NDArray[np.float32]  # 0 where the network rests
    targets: NDArray[np.float32]  # offsets in UNIT_M: of the fix and the truth from the prediction, and of the truth
    weights: NDArray[np.float32]  # one a track, which scales the raw fixes' mean squared error to 1


class Variational(nn.Module):
    """A linear layer with a Gaussian posterior for each weight (Blundell et al., 2015). Evaluation takes the mean."""

    def __init__(self, inputs: int, outputs: int, uncertain: bool) -> None:
        super().__init__()
        self.mean = nn.Parameter(torch.empty(inputs + 1, outputs).uniform_(-1, 1) / math.sqrt(inputs))
        self.log_sigma = nn.Parameter(torch.full_like(self.mean, FIRST_LOG_SIGMA)) if uncertain else None

    def draw(self) -> "Linear":
        weights: Tensor = self.mean
        if self.training and self.log_sigma is not None:
            weights = weights + self.log_sigma.exp() * torch.randn_like(weights)
        return Linear(weights[:-1], weights[-1])

    def divergence(self, prior_sigma: float) -> Tensor:
        """Kullback and Leibler's, from a centred Gaussian prior."""
        if self.log_sigma is None:
            return self.mean.new_zeros(())
        second_moment = (2 * self.log_sigma).exp() + self.mean**2
        return (math.log(prior_sigma) - self.log_sigma + second_moment / (2 * prior_sigma**2) - 0.5).sum()


class Linear(NamedTuple):
    weights: Tensor
    bias: Tensor

    def __call__(self, *inputs: Tensor) -> Tensor:
        return torch.addmm(self.bias, torch.cat(inputs, 1), self.weights)


def _cell(gates: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
    size = memory.shape[1]
    keep, write, show = gates[:, : 3 * size].sigmoid().chunk(3, 1)
    memory = keep * memory + write * gates[:, 3 * size :].tanh()
    return show * memory.tanh(), memory


class Slstm(nn.Module):
    """`forward` is one streaming step. Its offsets are of the expected fix, the prediction and the update."""

    def __init__(self, hidden: int, dropout: float, stacked: bool) -> None:
        super().__init__()
        self.hidden, self.stacked = hidden, stacked
        self.dropout = nn.Dropout(dropout)
        sizes = {
            "predictor": (PAST_FEATURES + hidden, 4 * hidden),
            "prediction": (hidden, 4),
            "updater": (PRESENT_FEATURES + hidden if stacked else FEATURES + hidden, 4 * hidden),
            "correction": (hidden, 2),
        }
        used = {name: size for name, size in sizes.items() if stacked or name != "predictor"}
        self.layers = nn.ModuleDict({name: Variational(*size, uncertain=stacked) for name, size in used.items()})

    def variational_layers(self) -> dict[str, Variational]:
        return {name: layer for name, layer in self.layers.items() if isinstance(layer, Variational)}

    def forward(self, features: Tensor, state: Tensor) -> dict[str, Tensor]:
        offsets, hidden, memory = self._step(self._draw(), features, state[:, : self.hidden], state[:, self.hidden :])
        return {"offsets": offsets, "next_state": torch.cat([hidden, memory], 1)}

    def unroll(self, features: Tensor, active: Tensor) -> Tensor:
        """Whole tracks, with one draw of the weights."""
        layers, steps = self._draw(), []
        hidden = memory = features.new_zeros(len(features), self.hidden)
        for row, awake in zip(features.unbind(1), active[..., None].unbind(1), strict=True):
            offsets, hidden, memory = self._step(layers, row, hidden, memory)
            hidden, memory = hidden * awake, memory * awake
            steps.append(offsets)
        return torch.stack(steps, 1)

    def _draw(self) -> dict[str, Linear]:
        return {name: layer.draw() for name, layer in self.variational_layers().items()}

    def _step(
        self, layers: dict[str, Linear], row: Tensor, hidden: Tensor, memory: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        if self.stacked:
            hidden, memory = _cell(layers["predictor"](row[:, :PAST_FEATURES], hidden), memory)
        prediction = layers["prediction"](self.dropout(hidden))
        if self.stacked:  # the update cell sees what its partner did not foresee
            present = row[:, PAST_FEATURES:]
            row = torch.cat(
                [present[:, :2] - prediction[:, :2], present[:, 2:4] + prediction[:, 2:], present[:, 4:]], 1
            )
        hidden, memory = _cell(layers["updater"](row, hidden), memory)
        return torch.cat([prediction, layers["correction"](self.dropout(hidden))], 1), hidden, memory


def describe(truth_m: Floats, fixes_m: Floats, paired_every: int = PAIRED_EVERY) -> Sequences:
    """Runs the node's filter over tracks (N, T, 2) with two receivers' fixes (N, 2, T, 2)."""
    count, length = truth_m.shape[:2]
    features, active = np.zeros((count, length, FEATURES), np.float32), np.zeros((count, length), np.float32)
    targets = np.zeros((count, length, 3), np.complex64)
    for track, (truth, fixes) in enumerate(zip((truth_m @ [1, 1j]).tolist(), fixes_m.tolist(), strict=True)):
        tracker, reader = FixTracker(GnssSettings(network=False)), Features()
        paired, lag = track % paired_every == paired_every - 1, track // paired_every % 2
        for t in range(length):
            if paired and t >= lag:  # the second receiver's fix of an epoch may come before or after the first's
                tracker.add(t - lag, (*fixes[1][t - lag], math.nan), receiver=1)
            first = tracker.add(t, (*fixes[0][t], math.nan)).level
            fused = tracker.level_at(t)
            row = reader.read(first, tracker.second, fused)
            if row is not None:
                features[track, t], active[track, t] = row, 1
            offsets = complex(*fixes[0][t]) - first.expected_fix, truth[t] - first.predicted, truth[t] - fused.position
            targets[track, t] = [offset / (UNIT_M * reader.heading) for offset in offsets]
    noise = np.mean((fixes_m[:, 0] - truth_m) ** 2, axis=(1, 2)) / UNIT_M**2
    return Sequences(features, active, targets.view(np.float32), (1 / noise).astype(np.float32))


class SlstmRecipe(Recipe[SlstmOptions]):
    role = ROLE
    Options = SlstmOptions

    def network(self) -> Slstm:
        return Slstm(self.options.hidden, self.options.dropout, self.options.stacked)

    def fit(self, network: nn.Module, checkpoint: Path | None) -> dict[str, Any]:
        training, validation = self._training, self._sequences(1)
        fixes = float(training.active.sum())

        def loss(network: Slstm, features: Tensor, active: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
            squares = (network.unroll(features, active) - targets) ** 2 * (active * weights[:, None])[..., None]
            filtered = squares[..., 4:].mean((1, 2))
            error = (
                filtered + HARM_WEIGHT * (filtered - HARM_FROM).relu()
            ).mean() + self.options.prediction_weight * squares[..., :4].mean()
            layers = network.variational_layers().values()
            divergence = torch.stack([layer.divergence(self.options.prior_sigma) for layer in layers]).sum()
            return error + network.training * divergence / fixes

        return train(network, loss, training, validation, self.options, self.job.seed, checkpoint)

    def examples(self) -> Arrays:
        training = self._training
        rows = training.features[training.active > 0]
        rng = np.random.default_rng(self.job.seed)
        extremes = np.concatenate([rows.argmin(0), rows.argmax(0)])
        rows = rows[np.concatenate([extremes, rng.permutation(len(rows))[:EXAMPLES]])]
        state = rng.uniform(-1, 1, (len(rows), 2 * self.options.hidden))
        return {"features": rows, "state": state.astype(np.float32)}

    def score(self, model: Model) -> float:
        """The RMSE along an axis, with one receiver."""
        test = self._test
        state, squares = np.zeros((len(test.features), 2 * self.options.hidden), np.float32), []
        for t in range(self.options.fixes):
            answer, active = model(features=test.features[:, t], state=state), test.active[:, t, None]
            state = answer["next_state"] * active
            squares.append((answer["offsets"][:, 4:] * active - test.targets[:, t, 4:]) ** 2)
        return UNIT_M * math.sqrt(np.mean(squares))

    def part(self, index: int) -> tuple[Floats, Floats]:
        """The truth and the fixes of the training (0), validation (1) or test (2) tracks."""
        if self.job.recordings:
            raise NoctuleError("slstm trains on simulated tracks only; `noctule calibrate noise` adapts to a receiver")
        truth_m, fixes_m = self._tracks
        rows = split_tracks(len(truth_m), self.job.seed)[index]
        return truth_m[rows], fixes_m[rows]

    def _sequences(self, index: int) -> Sequences:
        return describe(*self.part(index))

    @cached_property
    def _tracks(self) -> tuple[Floats, Floats]:
        return pink_tracks(self.options.tracks, self.options.fixes, seed=self.job.seed)

    @cached_property
    def _training(self) -> Sequences:
        own = self.part(0)
        varied = varied_tracks(self.options.varied_tracks, self.options.fixes, seed=self.job.seed + 1)
        truth_m, fixes_m = (np.concatenate(pair) for pair in zip(own, varied, strict=True))
        return describe(truth_m, fixes_m)

    @cached_property
    def _test(self) -> Sequences:
        truth_m, fixes_m = self.part(2)
        return describe(truth_m, fixes_m, paired_every=len(truth_m) + 1)
