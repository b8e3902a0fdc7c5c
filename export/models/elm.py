"""The extreme learning machine that corrects the forecasts of the filter bank."""

import math
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
import torch
from torch import nn

from noctule.edge.dsp.settings import IsvmdSettings
from noctule.edge.forecasting.elm import MAX_HIDDEN, ElmProperties, feature_count, make_corrector
from noctule.edge.forecasting.forecaster import make_engine
from noctule.edge.forecasting.settings import ForecastSettings
from noctule.edge.inference.bundle import Arrays
from noctule.edge.inference.model import Model
from noctule.export.recipe import THIS_FOLDER, Recipe
from noctule.export.runs import load_trained
from noctule.export.training import VALIDATION_SHARE, Count, Samples, Schedule, simulating, train
from noctule.export.tuning import lessons, ridge
from noctule.export.tuning.lessons import Lessons
from noctule.export.tuning.objective import Candidate
from noctule.export.tuning.series import Series, read_series, simulate
from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.settings import Positive

ACTIVATIONS = {"sigmoid": torch.sigmoid, "tanh": torch.tanh, "relu": torch.relu}
# Rates in Hz, and steps. Their number shares no factor with the rounds of simulated motion and noise.
CASES = (
    *[(10, 5)] * 6,
    (10, 1),
    (10, 10),
    (10, 20),
    (3, 5),
    (20, 5),
    (20, 10),
    (50, 5),
    (50, 25),
    (100, 5),
    (5, 3),
    (30, 5),
)
THINNING = 3  # neighbouring forecasts say much the same
HELD_OUT_TRACKS = 54
EXAMPLE_ROWS = 50_000


class ElmOptions(Schedule, frozen=True):
    hidden: Annotated[int, msgspec.Meta(ge=1, le=MAX_HIDDEN)] = 48
    activation: ridge.Activation = "relu"
    ridge: Positive = 1000.0
    isvmd: IsvmdSettings | None = None
    tracks: Annotated[int, msgspec.Meta(ge=5, le=20_000)] = 4000  # simulated, of 300 samples each
    refine: bool = True  # whether the hidden weights follow the gradient first, or stay as drawn
    extend: bool = False  # whether it adds to the shipped ELM
    epochs: Count = 12
    learning_rate: Positive = 0.004
    decay_epochs: Count = 2


class Elm(nn.Module):
    """One hidden layer beside a linear path. It may add to a fixed `base`, which takes the first of its features."""

    def __init__(self, features: int, hidden: int, activation: ridge.Activation, base: nn.Module | None) -> None:
        super().__init__()
        self.hidden = nn.Linear(features, hidden)
        self.output = nn.Linear(hidden + features, 3, bias=False)
        self.activation = activation
        self.base = base.requires_grad_(False) if base else None
        nn.init.normal_(self.hidden.weight, std=features**-0.5)
        nn.init.normal_(self.hidden.bias, std=0.5)
        nn.init.zeros_(self.output.weight)

    def forward(self, features: torch.Tensor) -> dict[str, torch.Tensor]:
        hidden = ACTIVATIONS[self.activation](self.hidden(features))
        forecast = self.output(torch.cat((hidden, features), dim=1))
        if self.base:
            base = self.base(features[:, : feature_count(None)])
            forecast, hidden = forecast + base["forecast"], torch.cat((base["hidden"], hidden), dim=1)
        return {"forecast": forecast, "hidden": hidden}


class ElmRecipe(Recipe[ElmOptions]):
    role = "forecaster"
    Options = ElmOptions

    def network(self) -> Elm:
        base = load_trained("elm").network if self.options.extend else None
        return Elm(feature_count(self.options.isvmd), self.options.hidden, self.options.activation, base)

    def fit(self, network: nn.Module, checkpoint: Path | None) -> dict[str, Any]:
        training, validation = self._training, self._validation
        inputs, figures = training.inputs(self.options.isvmd), {}
        if self.options.refine:
            held_out = _samples(validation.inputs(self.options.isvmd), validation)
            figures = train(
                network, _loss, _samples(inputs, training), held_out, self.options, self.job.seed, checkpoint
            )
        # What the output weights hold already is the ridge's centre, so a short recording changes them little.
        state = {name: tensor.numpy() for name, tensor in network.state_dict().items()}
        rows = ridge.regressors(inputs, state["hidden.weight"], state["hidden.bias"], self.options.activation)
        missing = training.wanted - network(torch.from_numpy(inputs))["forecast"].detach().numpy()
        state["output.weight"] += ridge.solve(rows, missing, self.options.ridge)
        return {"forecasts": len(training), **figures}

    def examples(self) -> Arrays:
        return self._features(lessons.join([self._training, self._validation]))

    def samples(self) -> Arrays:
        return self._features(self._validation)

    def score(self, model: Model) -> float:
        errors_m = [
            lessons.errors_m(make_engine(self.settings.forecast, make_corrector(model, learn=True)), series)[
                series.times_s >= from_s
            ]
            for series, from_s in self._tests
        ]
        return float(np.nanmean(np.concatenate(errors_m)))

    def switch_on(self) -> dict[str, Any]:
        forecast = self.settings.forecast
        horizon = {"steps": forecast.steps, "step_s": forecast.step_s} if self.job.recordings else {}
        return {"forecast": {"elm": True, "model": THIS_FOLDER, **horizon}}

    def properties(self) -> dict[str, Any]:
        return msgspec.structs.asdict(ElmProperties(isvmd=self.options.isvmd))

    def adopt(self, found: Candidate, output_weights: ridge.Matrix) -> Elm:
        """The network that tuning found, whose options become this recipe's."""
        shape = {"hidden": len(found.biases), "activation": found.activation, "isvmd": found.isvmd}
        self.options = msgspec.structs.replace(self.options, ridge=found.ridge, extend=True, **shape)
        network = self.network()
        weights = {"hidden.weight": found.weights, "hidden.bias": found.biases, "output.weight": output_weights}
        network.load_state_dict({name: torch.tensor(values) for name, values in weights.items()}, strict=False)
        return network

    @cached_property
    def taught(self) -> list[Lessons]:
        """By each recording."""
        forecast = self.settings.forecast
        return [lessons.join([lessons.gather(series, forecast) for series in tracks]) for tracks in self._recorded]

    @cached_property
    def _recorded(self) -> list[list[Series]]:
        """The tracks of each recording."""
        if self.job.truth:
            raise NoctuleError("the ELM learns from a recording's own later positions; leave out --truth")
        return [read_series(path, self.settings_for(path)) for path in self.job.recordings]

    @cached_property
    def _splits(self) -> list[tuple[Lessons, Lessons, Lessons]]:
        return [lessons.split_in_time(each) for each in self.taught]

    @cached_property
    def _training(self) -> Lessons:
        simulated = range(self._validation_tracks, self.options.tracks)
        return lessons.join([training for training, _, _ in self._splits] or self._simulated(simulated))

    @cached_property
    def _validation(self) -> Lessons:
        simulated = range(self._validation_tracks)
        return lessons.join([validation for _, validation, _ in self._splits] or self._simulated(simulated))

    @cached_property
    def _tests(self) -> list[tuple[Series, float]]:
        """Series, and the times from which training never saw them. The filters need all that comes before."""
        if self._splits:
            parts = zip(self._recorded, (test.times_s.min() for *_, test in self._splits), strict=True)
            return [(series, from_s) for tracks, from_s in parts for series in tracks if series.times_s[-1] >= from_s]
        first = self.options.tracks
        return [(simulate(index, self.job.seed), 0) for index in range(first, first + min(HELD_OUT_TRACKS, first))]

    @property
    def _validation_tracks(self) -> int:
        return math.ceil(VALIDATION_SHARE * self.options.tracks)

    def _simulated(self, indices: range) -> list[Lessons]:
        parts = []
        for index in simulating(indices):
            rate_hz, steps = CASES[index % len(CASES)]
            gathered = lessons.gather(simulate(index, self.job.seed, rate_hz=rate_hz), ForecastSettings(steps=steps))
            parts.append(gathered[np.arange(0, len(gathered), THINNING)])  # a copy, which lets the rest go
        return parts

    def _features(self, seen: Lessons) -> Arrays:
        return {"features": seen[:: 1 + len(seen) // EXAMPLE_ROWS].inputs(self.options.isvmd)}


def _samples(inputs: ridge.Matrix, taught: Lessons) -> Samples:
    size_m = np.linalg.norm(taught.scales_m, axis=1, keepdims=True)
    return inputs, (taught.errors_m / size_m).astype(np.float32), (taught.scales_m / size_m).astype(np.float32)


def _loss(network: nn.Module, features: torch.Tensor, errors: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
    distances: torch.Tensor = torch.linalg.vector_norm(errors - scales * network(features)["forecast"], dim=1)
    return distances.mean()
