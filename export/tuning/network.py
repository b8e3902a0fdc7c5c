"""The network of a forecaster's bundle: the ELM's random units, and any that a site's recording has trained."""

import numpy as np
import torch
from torch import Tensor, nn

from noctule.edge.forecasting._features import GROUPS
from noctule.edge.forecasting._site import CHECK_COUNT, ROUNDING
from noctule.edge.forecasting.elm import FEATURE_COUNT, Singles
from noctule.export.training import Schedule, train
from noctule.export.tuning.design import Design
from noctule.export.tuning.gate import Gate
from noctule.export.tuning.samples import Samples

SPREAD_FEATURE = sum(list(GROUPS.values())[: list(GROUPS).index("spread")])
IN_METRES = (slice(0, 2), slice(2, 4))  # the place and the travel

# A recording holds some hundreds of tracks, which a network would learn by heart without this noise and dropout.
INPUT_NOISE, DROPOUT = 0.12, 0.2
WIDTH = 192
LARGEST_INPUT = 4.0  # so a place far from the recording's cannot swamp the random units
ROWS_PER_EPOCH = 3200
SCHEDULE = Schedule(epochs=80, batch_size=128, learning_rate=0.006, decay_epochs=20, patience_epochs=30)


class TrainedUnits(nn.Module):
    """Two layers, which find what random units miss: sharp rules that join place, time and motion."""

    def __init__(self, units: int) -> None:
        super().__init__()
        self.centre, self.scale = nn.Buffer(torch.zeros(FEATURE_COUNT)), nn.Buffer(torch.ones(FEATURE_COUNT))
        self.gain = nn.Buffer(torch.ones(1))  # to an RMS of 1
        self.layers = nn.Sequential(
            nn.Linear(FEATURE_COUNT, WIDTH), nn.ReLU(), nn.Dropout(DROPOUT), nn.Linear(WIDTH, units), nn.ReLU()
        )
        self.head = nn.Linear(units, 4 * CHECK_COUNT)  # for training only

    def forward(self, features: Tensor) -> Tensor:
        inputs = ((features[:, :FEATURE_COUNT] - self.centre) * self.scale).clamp(-LARGEST_INPUT, LARGEST_INPUT)
        if self.training:
            inputs = inputs + INPUT_NOISE * torch.randn_like(inputs)
        units: Tensor = self.gain * self.layers(inputs)
        return units


class Elm(nn.Module):
    """The node uses `hidden`, with the output weights of its memory. It runs the gate in a kernel."""

    def __init__(self, design: Design, seed: int) -> None:
        super().__init__()
        self.gate, self.design = Gate(), design
        weights = torch.from_numpy(design.draw(seed))
        # Phases in metres must stay exact, so they keep out of the layer that int8 rounds.
        self.place = nn.ParameterList(row.clone() for row in weights[:4])
        self.hidden = nn.Linear(len(weights) - 5, design.random_units)
        self.hidden.load_state_dict({"weight": weights[4:-1].T, "bias": weights[-1]})
        torch.manual_seed(seed)  # so a search's trained units and the bundle's begin alike
        self.trained = TrainedUnits(design.trained) if design.trained else None
        self.output = nn.Linear(design.units, 2 * CHECK_COUNT, bias=False)
        nn.init.zeros_(self.output.weight)
        self.quarter_turn = nn.Buffer(torch.eye(CHECK_COUNT).kron(torch.tensor([[0.0, -1], [1, 0]])))

    def forward(self, features: Tensor) -> dict[str, Tensor]:
        hidden, places = self.units(features), self.design.place_units
        by_place, by_motion = (
            nn.functional.linear(hidden[:, part], self.output.weight[:, part]) * hidden[:, part].shape[1] ** -0.5
            for part in (slice(places), slice(places, None))
        )
        return {"hidden": hidden, "correction": self.correction_m(features, by_place, by_motion)}

    def units(self, features: Tensor) -> Tensor:
        sums = self.hidden(features[:, 4:]) + sum(features[:, i : i + 1] * row for i, row in enumerate(self.place))
        hidden: Tensor = self.design.activate(sums, None if self.trained is None else self.trained(features), torch)
        return hidden

    def correction_m(self, features: Tensor, by_place: Tensor, by_motion: Tensor) -> Tensor:
        """Along and across the path, from the outputs of the two layers."""
        root = (features[:, SPREAD_FEATURE : SPREAD_FEATURE + 1] / 3).exp()
        cosine, sine = (features[:, i : i + 1] for i in (FEATURE_COUNT - 2, FEATURE_COUNT - 1))
        return root * (cosine * by_place + sine * (by_place @ self.quarter_turn) + by_motion)

    @torch.no_grad()
    def activations(self, inputs: Singles) -> Singles:
        return self.eval().units(torch.from_numpy(inputs)).numpy()

    @torch.no_grad()
    def hidden_weights(self) -> Singles:
        """Those of the random units as the kernel takes them, and then any of the trained ones."""
        random = torch.vstack([*self.place, self.hidden.weight.T, self.hidden.bias])
        trained = self.trained.state_dict().values() if self.trained is not None else ()
        return torch.cat([each.flatten() for each in (random, *trained)]).numpy()

    def train_units(self, seen: Samples, seed: int) -> None:
        """Nothing stops it early: a search chooses how much the units count, on samples that they never saw."""
        assert self.trained is not None
        features, rng = torch.from_numpy(seen.features), np.random.default_rng(seed)
        self.trained.centre[:], self.trained.gain[:] = features.mean(0), 1
        for columns in IN_METRES:
            self.trained.scale[columns] = 1 / features[:, columns].std(0).mean().clamp(min=ROUNDING[0])

        def batches(epoch: int) -> list[Singles]:
            rows = rng.permutation(len(seen))[:ROWS_PER_EPOCH]
            return [seen.features[rows], seen.errors_m[rows]]

        train(self, _loss, batches, batches(0), SCHEDULE, seed)
        with torch.no_grad():
            self.trained.gain[:] = (self.trained(features).square().mean() + 1e-12).rsqrt()


def _loss(network: Elm, features: Tensor, errors_m: Tensor) -> Tensor:
    """The mean distance, over the quarters of the horizon."""
    assert network.trained is not None
    misses_m = network.correction_m(features, *network.trained.head(network.trained(features)).chunk(2, 1)) - errors_m
    return (misses_m.view(-1, 2).square().sum(1) + ROUNDING[0] ** 2).sqrt().mean()
