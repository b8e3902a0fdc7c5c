"""The learned track filter, for a surveillance radar's plots and for an mmWave radar's tracks."""

import math
from abc import abstractmethod
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np
from torch import Tensor, nn

from noctule.edge.core.schema import convert
from noctule.edge.inference.bundle import Arrays
from noctule.edge.inference.model import Model
from noctule.edge.inference.settings import FilterProperties
from noctule.edge.sim import surveillance
from noctule.edge.tracking.filter import TargetFilter
from noctule.export.recipe import THIS_FOLDER, Recipe
from noctule.export.track_filter import scenes
from noctule.export.track_filter.networks import NetworkOptions, TrackFilter
from noctule.export.track_filter.windows import FILTERED, MEASURED, TIME, TRUTH, Windows, cut, paper_metrics
from noctule.export.training import TEST, TRAINING, VALIDATION, Count, Samples, simulating, split_tracks, train
from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.frames import Floats
from noctule.firmware_bridge.settings import NonNegative, Positive

FEWER_AIRCRAFT = {TRAINING: 1, VALIDATION: 8, TEST: 2}
MAX_EXAMPLES = 50_000
SPREAD_WEIGHT = 0.01  # its layer learns alone, so this only keeps it from swaying early stopping


class PlotOptions(NetworkOptions, frozen=True):
    epochs: Count = 100
    batch_size: Count = 256
    learning_rate: Positive = 0.004  # the paper's 0.01 stalls on these features
    decay_epochs: Count = 25
    scenes: Count = 2400  # simulated aircraft, drawn afresh for each epoch
    period_s: Positive = surveillance.SCAN_PERIOD_S
    range_sigma_m: NonNegative = surveillance.RANGE_SIGMA_M
    azimuth_sigma_deg: NonNegative = surveillance.AZIMUTH_SIGMA_DEG
    extent_m: Positive = 10.0
    sees_filter: bool = False
    same_target_m: Positive = 5000.0  # a track further from every truth is not learned from


class PointOptions(PlotOptions, frozen=True):
    """The Squeeze-Excitation variant, narrow enough to serve many tracks at 20 Hz."""

    attention: Literal["mha", "se", "none"] = "se"
    width: Count = 16
    tcn: tuple[Count, ...] = (16, 8, 4)
    epochs: Count = 12
    decay_epochs: Count = 2
    scenes: Count = 120  # simulated halls
    period_s: Positive = 0.07
    range_sigma_m: NonNegative = 0.02
    azimuth_sigma_deg: NonNegative = 0.6  # of a cluster's centre, not of one point
    extent_m: Positive = 0.06
    sees_filter: bool = True
    same_target_m: Positive = 0.5
    spread: bool = False  # the tracker knows how many points it had, and the network does not


class FilterRecipe(Recipe[PlotOptions]):
    role = "filter"

    @abstractmethod
    def simulated(self, part: int) -> list[Floats]:
        """The tracks for TRAINING, VALIDATION or TEST."""

    def network(self) -> nn.Module:
        return TrackFilter(self.options)

    def fit(self, network: nn.Module, checkpoint: Path | None) -> dict[str, Any]:
        return train(network, loss, self.epoch, self._validation, self.options, self.job.seed, checkpoint)

    def epoch(self, number: int) -> Samples:
        return self._training

    def examples(self) -> Arrays:
        features = self._training[0]
        return {"window": features[:: 1 + len(features) // MAX_EXAMPLES]}

    def samples(self) -> Arrays:
        return {"window": self._validation[0]}

    def score(self, model: Model) -> float:
        """Of each window's newest estimate, the one that the node uses."""
        model.require(inputs={"window": (self.options.window, None)}, outputs={"correction": (self.options.window, 2)})
        return paper_metrics(self._test.errors_m(model)[:, -1])["distance_m"]

    def default_error_m(self) -> float:
        newest = self._test.rows[:, -1]
        return paper_metrics(newest[:, FILTERED] - newest[:, TRUTH])["distance_m"]

    def arrays(self, part: int) -> Arrays:
        windows = self.windows(self.tracks(part)).for_training()
        return dict(zip(("window", "correction", "weights"), windows, strict=True))

    def switch_on(self) -> dict[str, Any]:
        return {"refiner": {"enabled": True, "bundle": THIS_FOLDER}}

    def properties(self) -> dict[str, Any]:
        return {field.name: getattr(self.options, field.name) for field in msgspec.structs.fields(FilterProperties)}

    def windows(self, tracks: list[Floats], stride: int = 1) -> Windows:
        return cut(tracks, self.options.window, self.radar, stride)

    def seed(self, *purpose: int) -> int:
        return int(np.random.SeedSequence([self.job.seed, *purpose]).generate_state(1)[0])

    @cached_property
    def radar(self) -> FilterProperties:
        return convert(self.properties(), FilterProperties)

    def tracks(self, part: int) -> list[Floats]:
        return self._recorded[part] if self.with_truth() else self.simulated(part)

    @cached_property
    def _recorded(self) -> list[list[Floats]]:
        tracks = [track for files in self.with_truth() for track in self._read(*files)]
        return [[tracks[index] for index in part] for part in split_tracks(len(tracks), self.job.seed)]

    def _read(self, recording: Path, truth: Path) -> list[Floats]:
        window, same_target_m = self.options.window, self.options.same_target_m
        tracks = scenes.follow(scenes.recorded(recording, truth, self.settings_for(recording)), same_target_m)
        tracks = [track for track in tracks if len(track) >= window]
        if not tracks:
            raise NoctuleError(
                f"no track of {recording} has {window} measurements within {same_target_m:g} m of {truth}; "
                "check that they share a clock and a frame"
            )
        return tracks

    @cached_property
    def _training(self) -> Samples:
        return self.windows(self.tracks(TRAINING)).for_training()

    @cached_property
    def _validation(self) -> Samples:
        return self.windows(self.tracks(VALIDATION)).for_training()

    @cached_property
    def _test(self) -> Windows:
        return self.windows(self.tracks(TEST), stride=1 if self.job.recordings else self.options.window)


class PlotFilterRecipe(FilterRecipe):
    Options = PlotOptions

    def simulated(self, part: int) -> list[Floats]:
        if self.options.sees_filter:
            raise NoctuleError("sees_filter needs recordings: the simulated aircraft come without a tracker")
        tracks = self._aircraft(max(1, self.options.scenes // FEWER_AIRCRAFT[part]), part)
        for track in tracks if part == TEST else ():  # for `default_error_m`
            plot_filter = TargetFilter(self.settings.filter)
            for row, t, (east_m, north_m) in zip(track, track[:, TIME], track[:, MEASURED].tolist(), strict=True):
                table = plot_filter.update_plot(t, math.hypot(east_m, north_m), math.atan2(east_m, north_m))
                row[FILTERED] = table.states[0, :2]
        return tracks

    def epoch(self, number: int) -> Samples:
        if self.job.recordings:
            return super().epoch(number)
        return self.windows(self._aircraft(self.options.scenes, TRAINING, number), self.options.window).for_training()

    def _aircraft(self, count: int, *purpose: int) -> list[Floats]:
        return scenes.aircraft(count, self.seed(*purpose), self.radar)


class PointFilterRecipe(FilterRecipe):
    Options = PointOptions

    def simulated(self, part: int) -> list[Floats]:
        numbers = simulating(split_tracks(self.options.scenes, self.job.seed)[part])
        halls = (scenes.hall(self.seed(number), self.settings.tracker) for number in numbers)
        return [track for hall in halls for track in scenes.follow(hall, self.options.same_target_m)]


def loss(network: nn.Module, features: Tensor, corrections: Tensor, shares: Tensor) -> Tensor:
    """The squared distance over the measurement's variance, so that far tracks do not drown near ones."""
    outputs: dict[str, Tensor] = network(window=features)
    squares = (outputs["correction"] - corrections).square()
    total = (squares * shares).sum(dim=2).mean()
    if "spread" not in outputs:
        return total
    spread = outputs["spread"]
    return total + SPREAD_WEIGHT * (spread.log() + squares[:, -1].detach() / (2 * spread.square())).mean()
