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
from torch import Tensor, nn

from noctule.edge.gnss._features import PAST_FEATURES, PRESENT_FEATURES, UNIT_M
from noctule.edge.gnss._lstm import KERNEL_UNITS
from noctule.edge.gnss.refiner import ROLE
from noctule.edge.inference.bundle import LAYERS, Arrays
from noctule.edge.inference.model import Model, load_model
from noctule.edge.sim.gnss import pink_tracks, varied_tracks
from noctule.export.models import gnss_scenes
from noctule.export.models.gnss_scenes import FEATURES, Sequences
from noctule.export.recipe import THIS_FOLDER, Network, Recipe
from noctule.export.training import TEST, TRAINING, VALIDATION, Count, Schedule, split_tracks, train
from noctule.firmware_bridge.frames import Floats
from noctule.firmware_bridge.settings import NonNegative, Positive

FIRST_LOG_SIGMA = -5.5  # of each weight's posterior
# A track that comes near the raw fixes' error, or past it, counts extra.
HARM_FROM, HARM_WEIGHT = 0.95, 3.0
EXAMPLES = 4000


class SlstmOptions(Schedule, frozen=True):
    tracks: Count = 4200  # the paper's: manoeuvring, with 1/f noise of 2 m
    varied_tracks: Annotated[int, Meta(ge=0)] = 4000  # other motion and noise, for training only
    fixes: Annotated[int, Meta(ge=10)] = 100  # in a track; recordings are cut into stretches of so many
    hidden: Count = 32
    dropout: Annotated[float, Meta(ge=0, lt=1)] = 0.2
    prediction_weight: NonNegative = 0.1  # the paper's epsilon
    prior_sigma: Positive = 1.0
    stacked: bool = True  # or else one plain cell with fixed weights, as a baseline
    epochs: Count = 50
    batch_size: Count = 128
    decay_epochs: Count = 10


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


class SlstmRecipe(Recipe[SlstmOptions]):
    role = ROLE
    Options = SlstmOptions

    def network(self) -> Slstm:
        return Slstm(self.options.hidden, self.options.dropout, self.options.stacked)

    def fit(self, network: nn.Module, checkpoint: Path | None) -> dict[str, Any]:
        training, validation = self._training, self._validation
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
        return self._rows(self._training)

    def samples(self) -> Arrays:
        return self._rows(self._validation)

    def score(self, model: Model) -> float:
        """The RMSE along an axis."""
        test = self._test
        state, squares = np.zeros((len(test.features), *model.inputs["state"].shape[1:]), np.float32), []
        for t in range(self.options.fixes):
            answer, active = model(features=test.features[:, t], state=state), test.active[:, t, None]
            state = answer["next_state"] * active
            squares.append((answer["offsets"][:, 4:] * active - test.targets[:, t, 4:]) ** 2)
        return UNIT_M * math.sqrt(np.mean(squares))

    def default_error_m(self) -> float:
        """That of the shipped network."""
        return self.score(load_model("slstm", ROLE))

    def arrays(self, part: int) -> Arrays:
        """One row a track, then one a fix. The state is zero at a track's start and after a fix that is not active."""
        tracks = self._sequences(part)
        return {
            "features": tracks.features,
            "offsets": tracks.targets,
            "active": tracks.active,
            "weights": tracks.weights,
        }

    def switch_on(self) -> dict[str, Any]:
        return {"gnss": {"network": True, "model": THIS_FOLDER}}

    def files(self, network: Network) -> dict[str, bytes]:
        """The node's kernel runs a network of the shipped shape."""
        if type(network) is not Slstm or not network.stacked or network.hidden != KERNEL_UNITS:
            return {}
        means = (layer.mean.detach().numpy() for layer in network.variational_layers().values())
        return {LAYERS: b"".join(mean.astype("<f4").tobytes() for mean in means)}

    def part(self, index: int) -> tuple[Floats, Floats]:
        """The truth and two receivers' fixes of the paper's TRAINING, VALIDATION or TEST tracks."""
        truth_m, fixes_m = self._paper_tracks
        rows = split_tracks(len(truth_m), self.job.seed)[index]
        return truth_m[rows], fixes_m[rows]

    @cached_property
    def _paper_tracks(self) -> tuple[Floats, Floats]:
        return pink_tracks(self.options.tracks, self.options.fixes, seed=self.job.seed)

    @cached_property
    def _recorded(self) -> list[Sequences]:
        return [
            stretch
            for recording, truth in self.with_truth()
            for stretch in gnss_scenes.recorded(recording, truth, self.settings_for(recording), self.options.fixes)
        ]

    @cached_property
    def _training(self) -> Sequences:
        return self._sequences(TRAINING)

    @cached_property
    def _validation(self) -> Sequences:
        return self._sequences(VALIDATION)

    @cached_property
    def _test(self) -> Sequences:
        return self._sequences(TEST)

    def _sequences(self, index: int) -> Sequences:
        if stretches := self._recorded:
            return gnss_scenes.join([stretches[row] for row in split_tracks(len(stretches), self.job.seed)[index]])
        truth_m, both_m = self.part(index)
        fixes_m = both_m[:, 0]
        if index == TRAINING:
            varied = varied_tracks(self.options.varied_tracks, self.options.fixes, seed=self.job.seed + 1)
            truth_m, fixes_m = np.concatenate([truth_m, varied[0]]), np.concatenate([fixes_m, varied[1]])
        return gnss_scenes.join(gnss_scenes.simulated(truth_m, fixes_m))

    def _rows(self, tracks: Sequences) -> Arrays:
        rows = tracks.features[tracks.active > 0]
        rng = np.random.default_rng(self.job.seed)
        extremes = np.concatenate([rows.argmin(0), rows.argmax(0)])
        rows = rows[np.concatenate([extremes, rng.permutation(len(rows))[:EXAMPLES]])]
        state = rng.uniform(-1, 1, (len(rows), 2 * self.options.hidden))
        return {"features": rows, "state": state.astype(np.float32)}
