"""The role "path": past positions in, future ones out. Its own network is an ordinary GRU."""

import logging
import math
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import torch
from msgspec import Meta
from msgspec.structs import replace
from numpy.typing import NDArray
from torch import nn

from noctule.edge.forecasting.history import SAME_TIME_S, Histories
from noctule.edge.forecasting.path_model import FUTURE, PAST
from noctule.edge.inference.bundle import Arrays
from noctule.edge.inference.model import Model
from noctule.edge.pipeline import Pipeline
from noctule.edge.readers.inputs import read_inputs
from noctule.export import path_contract
from noctule.export.path_contract import MAX_PAST, MAX_STEPS, USUAL_PAST
from noctule.export.recipe import THIS_FOLDER, Network, Recipe
from noctule.export.training import TEST, TEST_SHARE, TRAINING, VALIDATION, VALIDATION_SHARE, Count, Schedule, train
from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.settings import Positive

log = logging.getLogger(__name__)

MAX_JUDGED = 5000  # windows, evenly spread


class PathOptions(Schedule, frozen=True):
    step_s: Annotated[float, Meta(ge=1e-3, le=3600)] | None = None  # between positions, past and future
    past: Annotated[int, Meta(ge=2, le=MAX_PAST)] = USUAL_PAST
    steps: Annotated[int, Meta(ge=1, le=MAX_STEPS)] = 5
    dimensions: Literal[2, 3] = 2
    hidden: Count = 32
    epochs: Count = 30
    batch_size: Count = 128
    learning_rate: Positive = 0.01
    decay_epochs: Count = 5


class Windows(NamedTuple):
    """All relative to each window's newest position."""

    past_m: NDArray[np.float32]
    future_m: NDArray[np.float32]
    default_m: NDArray[np.float32]  # what the node forecast by default at that moment


class Gru(nn.Module):
    """Reads the steps between positions, and adds up the steps that it foresees."""

    step_m: torch.Tensor

    def __init__(self, options: PathOptions) -> None:
        super().__init__()
        self.shape = options.steps, options.dimensions
        self.recurrent = nn.GRU(options.dimensions, options.hidden, batch_first=True)
        self.head = nn.Linear(options.hidden, math.prod(self.shape))
        self.register_buffer("step_m", torch.zeros(()))  # a usual step's length; 0 until training sets it

    def forward(self, past: torch.Tensor) -> dict[str, torch.Tensor]:
        states, _ = self.recurrent((past[:, 1:] - past[:, :-1]) / self.step_m)
        return {FUTURE: self.head(states[:, -1]).unflatten(1, self.shape).cumsum(dim=1) * self.step_m}


class PathRecipe(Recipe[PathOptions]):
    role = "path"
    Options = PathOptions

    def network(self) -> nn.Module:
        return Gru(self.options)

    def adapt(self, network: Network) -> Network:
        given = self.job.options
        network, sizes, guessed = path_contract.adapt(network, given.get("past"), given.get("dimensions"))
        if given.get("steps", sizes.steps) != sizes.steps:
            raise NoctuleError(f"--set steps={given['steps']}, but the model gives {sizes.steps}")
        self.options = replace(self.options, **sizes._asdict())
        advice = "; if it was trained on another number, add --set past=N" if guessed else ""
        log.info("the model gets %d positions of %d coordinates%s", sizes.past, sizes.dimensions, advice)
        return network

    def fit(self, network: nn.Module, checkpoint: Path | None) -> dict[str, Any]:
        training, validation = self._needed(TRAINING), self._needed(VALIDATION)
        if isinstance(network, Gru) and not network.step_m:
            network.step_m.fill_(max(float(np.diff(training.past_m, axis=1).std()), 1e-6))
        return train(network, _loss, training[:2], validation[:2], self.options, self.job.seed, checkpoint)

    def arrays(self, part: int) -> Arrays:
        windows = self._needed(part)
        return {PAST: windows.past_m, FUTURE: windows.future_m}

    def examples(self) -> Arrays:
        return {PAST: np.concatenate([windows.past_m for windows in self._parts])}

    def score(self, model: Model) -> float:
        model.require({PAST: self._judged.past_m.shape[1:]}, {FUTURE: self._judged.future_m.shape[1:]})
        return self._error_m(model(**{PAST: self._judged.past_m})[FUTURE])

    def default_error_m(self) -> float:
        return self._error_m(self._judged.default_m)

    def switch_on(self) -> dict[str, Any]:
        return {"forecast": {"model": THIS_FOLDER, "steps": self.options.steps, "step_s": self._step_s}}

    def properties(self) -> dict[str, Any]:
        return {"step_s": self._step_s}

    def _error_m(self, forecasts_m: NDArray[np.float32]) -> float:
        return float(np.linalg.norm(forecasts_m - self._judged.future_m, axis=2).mean(dtype=float))

    @property
    def _step_s(self) -> float:
        if self.options.step_s is None:
            raise NoctuleError("say how many seconds lie between the model's positions, as in --set step_s=0.2")
        return self.options.step_s

    @cached_property
    def _judged(self) -> Windows:
        test = self._parts[TEST]
        return Windows(*(each[:: math.ceil(len(each) / MAX_JUDGED)] for each in test))

    def _needed(self, part: int) -> Windows:
        if not len(self._parts[part].past_m):
            raise NoctuleError("the tracks are too short to hold some of them out; record for longer")
        return self._parts[part]

    @cached_property
    def _parts(self) -> list[Windows]:
        """For TRAINING, VALIDATION and TEST."""
        if not self.job.recordings:
            raise NoctuleError("a path model needs a recording, or a table of t, id, x, y, on which it can be judged")
        if self.job.truth:
            raise NoctuleError("a path model is judged by its tracks' own later positions; leave out --truth")
        parts = zip(*(self._split(*self._read(path)) for path in self.job.recordings), strict=True)
        return [Windows(*map(np.concatenate, zip(*part, strict=True))) for part in parts]

    def _split(self, times_s: NDArray[np.float64], windows: Windows) -> list[Windows]:
        """In time, since the default learns from all that came before. No future reaches into the next part."""
        ends_s = times_s + self.options.steps * self._step_s - SAME_TIME_S
        validation_s, test_s = np.quantile(times_s, [1 - TEST_SHARE - VALIDATION_SHARE, 1 - TEST_SHARE])
        chosen = ends_s <= validation_s, (times_s >= validation_s) & (ends_s <= test_s), times_s >= test_s
        return [Windows(*(each[rows] for each in windows)) for rows in chosen]

    def _read(self, path: Path) -> tuple[NDArray[np.float64], Windows]:
        """The windows that the node would give the model, where the track goes on for the whole forecast."""
        options, step_s, settings = self.options, self._step_s, self.settings_for(path)
        forecast = replace(settings.forecast, steps=options.steps, step_s=step_s, model=None)
        histories, size, seen = Histories(options.past, step_s, math.inf), options.dimensions, []
        for prediction in Pipeline(replace(settings, forecast=forecast)).run(read_inputs(path, settings)):
            tracks, whole = histories.update(prediction.t, prediction.tracks)
            default_m = prediction.forecasts.positions[whole, :, :size]
            seen += [(prediction.t, tracks[row], each) for row, each in zip(whole, default_m, strict=True)]
        seen = [each for each in seen if each[0] + options.steps * step_s <= each[1].newest_s + SAME_TIME_S]
        offsets_s = step_s * np.arange(1.0 - options.past, options.steps + 1)
        if not seen:
            raise NoctuleError(
                f"no track of {path} lasts {np.ptp(offsets_s):g} s with no gap over {histories.max_gap_s:g} s, "
                f"as {options.past} past and {options.steps} future positions {step_s:g} s apart need"
            )
        paths_m = np.array([np.vstack([history.at(t + offsets_s, size), default_m]) for t, history, default_m in seen])
        relative_m = (paths_m - paths_m[:, options.past - 1, None]).astype(np.float32)
        return np.array([t for t, *_ in seen]), Windows(*np.split(relative_m, [options.past, len(offsets_s)], axis=1))


def _loss(network: nn.Module, past: torch.Tensor, future: torch.Tensor) -> torch.Tensor:
    distances: torch.Tensor = torch.linalg.vector_norm(network(past=past)[FUTURE] - future, dim=2)
    return distances.mean()
