"""The extreme learning machine that corrects the forecasts of the filter bank."""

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
from noctule.export.recipe import Recipe
from noctule.export.tuning import lessons, ridge
from noctule.export.tuning.series import Series, simulate
from noctule.firmware_bridge.settings import Positive, Section

ACTIVATIONS = {"sigmoid": torch.sigmoid, "tanh": torch.tanh, "relu": torch.relu}
STEP_CHOICES = (5, 5, 5, 5, 5, 1, 2, 3, 10, 10, 25)  # its length shares no factor with the round of simulated tracks
HELD_OUT_TRACKS = 54
EXAMPLE_ROWS = 50_000


class ElmOptions(Section, frozen=True):
    hidden: Annotated[int, msgspec.Meta(ge=1, le=MAX_HIDDEN)] = 48
    activation: ridge.Activation = "relu"
    ridge: Positive = 300.0
    isvmd: IsvmdSettings | None = None
    tracks: Annotated[int, msgspec.Meta(ge=1, le=10_000)] = 1800  # simulated, of 300 samples each


class Elm(nn.Module):
    """One hidden layer, which keeps the weights it is given, beside a linear path."""

    def __init__(self, features: int, hidden: int, activation: ridge.Activation) -> None:
        super().__init__()
        self.hidden = nn.Linear(features, hidden)
        self.output = nn.Linear(hidden + features, 3, bias=False)
        self.activation = activation
        nn.init.normal_(self.hidden.weight, std=features**-0.5)
        nn.init.normal_(self.hidden.bias, std=0.5)
        nn.init.zeros_(self.output.weight)

    def forward(self, features: torch.Tensor) -> dict[str, torch.Tensor]:
        hidden = ACTIVATIONS[self.activation](self.hidden(features))
        return {"forecast": self.output(torch.cat((hidden, features), dim=1)), "hidden": hidden}


class ElmRecipe(Recipe[ElmOptions]):
    role = "forecaster"
    Options = ElmOptions

    def network(self) -> Elm:
        return Elm(feature_count(self.options.isvmd), self.options.hidden, self.options.activation)

    def fit(self, network: nn.Module, checkpoint: Path | None) -> dict[str, Any]:
        state = {name: tensor.numpy() for name, tensor in network.state_dict().items()}
        rows = ridge.regressors(self._inputs, state["hidden.weight"], state["hidden.bias"], self.options.activation)
        state["output.weight"][:] = ridge.solve(rows, self._lessons.wanted, self.options.ridge)
        return {"forecasts": len(rows)}

    def examples(self) -> Arrays:
        return {"features": self._inputs[:: 1 + len(self._inputs) // EXAMPLE_ROWS]}

    def score(self, model: Model) -> float:
        errors_m = [
            lessons.mean_error_m(make_engine(self.settings.forecast, make_corrector(model, learn=True)), series)
            for series in self._held_out
        ]
        return float(np.mean(errors_m))

    def properties(self) -> dict[str, Any]:
        return msgspec.structs.asdict(ElmProperties(isvmd=self.options.isvmd))

    @cached_property
    def _lessons(self) -> lessons.Lessons:
        parts = [
            lessons.gather(
                simulate(index, self.job.seed), ForecastSettings(steps=STEP_CHOICES[index % len(STEP_CHOICES)])
            )[::2]
            for index in range(self.options.tracks)
        ]
        return lessons.join(parts)

    @cached_property
    def _inputs(self) -> ridge.Matrix:
        return self._lessons.inputs(self.options.isvmd)

    @cached_property
    def _held_out(self) -> list[Series]:
        first = self.options.tracks
        return [simulate(index, self.job.seed) for index in range(first, first + min(HELD_OUT_TRACKS, first))]
