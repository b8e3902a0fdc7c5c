"""The forecaster's bundle: the gating network, trained on simulation, and the ELM that learns a site."""

import dataclasses
import math
import zlib
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
import torch
from torch import nn

from noctule.edge.core.memory import SiteMemory
from noctule.edge.forecasting import elm
from noctule.edge.forecasting._site import CHECK_COUNT
from noctule.edge.inference.bundle import GATE, HIDDEN, MEMORY, Arrays, Tensor
from noctule.edge.inference.model import Model
from noctule.edge.learning import FORECASTER
from noctule.export.recipe import THIS_FOLDER, Network, Ranges, Recipe
from noctule.export.runs import load_trained
from noctule.export.training import Count, Schedule
from noctule.export.tuning import samples
from noctule.export.tuning.design import TRAINED_UNITS, Design
from noctule.export.tuning.gate import train_gate
from noctule.export.tuning.network import Elm
from noctule.export.tuning.samples import Reports, Samples
from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.settings import Positive

MOST_SAMPLES = 30_000  # the latest; the node remembers about as many
CHECKING_PATHS = 6


class ElmOptions(Design, frozen=True):
    tracks: Annotated[int, msgspec.Meta(ge=5, le=20_000)] = 4000  # simulated paths, each seen by eight sensors
    epochs: Count = 20
    batch_size: Count = 40  # sequences
    learning_rate: Positive = 0.007
    decay: Annotated[float, msgspec.Meta(gt=0, le=1)] = 0.82  # of the learning rate, each epoch

    @property
    def schedule(self) -> Schedule:
        return Schedule(
            epochs=self.epochs,
            batch_size=self.batch_size,
            learning_rate=self.learning_rate,
            decay=self.decay,
            decay_epochs=1,
        )


class ElmRecipe(Recipe[ElmOptions]):
    role = elm.ROLE
    Options = ElmOptions

    def network(self) -> Elm:
        network = Elm(self.options, self.job.seed)
        if self.job.recordings:
            network.gate = load_trained(elm.SHIPPED).network.get_submodule("gate")  # type: ignore[assignment]
        return network

    def fit(self, network: nn.Module, checkpoint: Path | None) -> dict[str, Any]:
        """Simulation trains the gate, and recordings the ELM."""
        assert isinstance(network, Elm)
        if not self.job.recordings:
            if self.options.trained:
                raise NoctuleError("trained units learn a site, so they need a recording")
            return train_gate(network.gate, self.options.tracks, self.options.schedule, self.job.seed, checkpoint)
        design, seen = self.options, samples.join(self.gathered[0])[-MOST_SAMPLES:]
        if design.trained:  # they never see the last fifth, so that `score` stays honest
            network.train_units(samples.join(self.parts[:2])[-MOST_SAMPLES:], self.job.seed)
        hidden = network.activations(seen.inputs(design.isvmd))
        network.output.load_state_dict({"weight": torch.from_numpy(design.solve(hidden, seen, rounds=6).T)})
        return {"forecasts": len(seen)}

    def search_parts(self) -> list[Samples]:
        """The training and validation parts, with the activations of units that were trained on the first."""
        network = Elm(Design(trained=TRAINED_UNITS), self.job.seed)
        network.train_units(self.parts[0][-MOST_SAMPLES:], self.job.seed)
        assert network.trained is not None
        with torch.no_grad():
            found = [network.trained(torch.from_numpy(part.features)).numpy() for part in self.parts[:2]]
        return [dataclasses.replace(part, trained=each) for part, each in zip(self.parts, found, strict=False)]

    def ranges(self) -> Ranges:
        """The features are bounded by their making."""
        if self.job.recordings:
            self.examples()  # which refuses an unusable one
        count = elm.feature_count(self.options.isvmd)
        limits = np.pad(elm.LIMITS, (0, count - elm.FEATURE_COUNT), "edge")
        return {"features": Tensor((count,), tuple((-limits).tolist()), tuple(limits.tolist()))}

    def examples(self) -> Arrays:
        return {"features": self.parts[0][:2000].inputs(self.options.isvmd)}

    def arrays(self, part: int) -> Arrays:
        chosen = self.parts[part]
        return {"features": chosen.inputs(self.options.isvmd), "correction": chosen.errors_m}

    def score(self, model: Model) -> float:
        """With output weights that have learnt from all but the last fifth."""
        seen, unseen = samples.join(self.parts[:2])[-MOST_SAMPLES:], self.parts[2]
        model.require({"features": (None,)}, {"hidden": (None,)})
        first, second = (model(features=each.inputs(self.options.isvmd))["hidden"] for each in (seen, unseen))
        return self.options.held_out_error_m((first, second), seen, unseen)

    def default_error_m(self) -> float:
        if not self.job.recordings:  # `score` judges an ELM, and says nothing of a new gate
            return math.nan
        seen, unseen, design = samples.join(self.parts[:2])[-MOST_SAMPLES:], self.parts[2], Design()
        first, second = (design.activations(design.draw(0), each.features) for each in (seen, unseen))
        return design.held_out_error_m((first, second), seen, unseen)

    def switch_on(self) -> dict[str, Any]:
        forecast = self.settings.forecast
        horizon = {"steps": forecast.steps, "step_s": forecast.step_s} if self.job.recordings else {}
        return {"forecast": {"elm": True, "model": THIS_FOLDER, **horizon}}

    def properties(self) -> dict[str, Any]:
        return msgspec.structs.asdict(self.options.properties())

    def files(self, network: Network) -> dict[str, bytes]:
        if not isinstance(network, Elm):
            return {}
        weights = {GATE: network.gate.packed(), HIDDEN: network.hidden_weights()}
        files = {name: values.astype("<f4").tobytes() for name, values in weights.items()}
        if self.job.recordings and (memory := self._recorded[1]):
            checksums = {name: zlib.crc32(content) for name, content in files.items()}
            memory.stages[FORECASTER] = {**self._learn(network), "model": elm.identity(checksums)}
            files[MEMORY] = memory.to_bytes()
        return files

    @cached_property
    def gathered(self) -> tuple[list[Samples], float]:
        """Each recording's samples, and their horizon in seconds."""
        gate = elm.gate_weights(elm.open_elm(None))
        return samples.gather(self._recorded[0], gate, self.settings.forecast)

    @cached_property
    def parts(self) -> list[Samples]:
        """For training, validation and test."""
        splits = [samples.split_in_time(each, self.gathered[1]) for each in self.gathered[0]]
        return [samples.join(part) for part in zip(*splits, strict=True)]

    @cached_property
    def _recorded(self) -> tuple[list[Reports], SiteMemory | None]:
        if self.job.truth:
            raise NoctuleError("the ELM learns from a recording's own later positions; leave out --truth")
        if not self.job.recordings:
            first = self.options.tracks
            return [samples.simulated_reports(range(first, first + CHECKING_PATHS), self.job.seed)], None
        recordings, site = [], None
        for path in self.job.recordings:
            reports, site = samples.read_reports(path, self.settings_for(path), site)
            recordings.append(reports)
        return recordings, site

    def _learn(self, network: Elm) -> dict[str, Any]:
        """A node's memory after the recordings. Its output weights are those that `fit` refined."""
        design = self.options
        features, hidden = (
            np.zeros((elm.ROWS_PER_RUN, width), np.float32) for width in (elm.feature_count(design.isvmd), design.units)
        )

        def run(rows: int) -> None:
            hidden[:rows] = network.activations(features[:rows])

        site = elm.make_site(run, features, hidden, design.properties(), learns=True)
        for reports in self._recorded[0]:
            samples.replay(reports, network.gate.packed(), site, self.settings.forecast)
        arrays = site.remember()
        arrays["place_weights"][: 2 * CHECK_COUNT], arrays["motion_weights"][: 2 * CHECK_COUNT] = np.hsplit(
            network.output.weight.detach().numpy(), [design.place_units]
        )
        return arrays
