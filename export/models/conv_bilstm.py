"""The Conv-BiLSTM that turns a tag's latest scans into a distribution over one site."""

from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
from torch import Tensor, nn

from noctule.calibration.rssi.coverage import distances_m
from noctule.calibration.rssi.scans import ASSUMED_PERIOD_S
from noctule.edge.inference import bundle
from noctule.edge.inference.bundle import Arrays
from noctule.edge.inference.model import Model
from noctule.edge.rssi.locator import SCANS
from noctule.edge.rssi.site import Site
from noctule.export.models.rssi_scenes import Scenes, Singles, layout_of
from noctule.export.recipe import THIS_FOLDER, Ranges, Recipe
from noctule.export.training import TEST, TRAINING, VALIDATION, Count, Schedule, train
from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.frames import Floats
from noctule.firmware_bridge.settings import Positive

HEAD_WIDTH = 128
INPUT_GAIN = 2.0  # on levels less their means
HEADROOM = 1.5  # times the strongest level in training: a tag beside an anchor is no stranger


class ConvBiLstmOptions(Schedule, frozen=True):
    epochs: Count = 24
    batch_size: Count = 128
    learning_rate: Positive = 0.007
    decay_epochs: Count = 6
    windows: Count = 4096  # drawn afresh for each epoch
    held_out_windows: Count = 1024
    channels: Count = 64
    hidden: Count = 32  # in each direction
    nodes: Count = 400  # places on the surveyed ground
    period_s: Positive = ASSUMED_PERIOD_S  # between a tag's transmissions


class ConvBiLstm(nn.Module):
    mean: Tensor

    def __init__(self, anchors: int, nodes: int, channels: int, hidden: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(anchors))
        self.scan = nn.Sequential(nn.Linear(anchors, channels), nn.ReLU())
        self.convolution = nn.Conv1d(channels, channels, kernel_size=3, padding=1)
        self.recurrent = nn.LSTM(channels, hidden, batch_first=True, bidirectional=True)
        self.head = nn.Sequential(nn.Linear(2 * hidden + channels, HEAD_WIDTH), nn.ReLU(), nn.Linear(HEAD_WIDTH, nodes))

    def forward(self, levels: Tensor) -> dict[str, Tensor]:
        scans = self.scan(INPUT_GAIN * (levels - self.mean))
        local = scans + self.convolution(scans.transpose(1, 2)).relu().transpose(1, 2)
        return {"logits": self.head(torch.cat([self.recurrent(local)[0][:, -1], local.mean(dim=1)], dim=1))}


class ConvBiLstmRecipe(Recipe[ConvBiLstmOptions]):
    """Trains on walks through the radio map of `--config SITE.toml`. Calibration sets `scenes` from the survey."""

    role = "locator"
    Options = ConvBiLstmOptions

    @cached_property
    def scenes(self) -> Scenes:
        if self.job.recordings or self.job.truth or (site := Site(self.settings.rssi)).map is None:
            raise NoctuleError(
                "conv-bilstm learns one site: `noctule calibrate rssi SURVEY --out site.toml` trains it on the survey, "
                "and --config site.toml then trains one on that site's radio map alone"
            )
        return Scenes(layout_of(site, site.map, self.options.period_s, self.options.nodes), site, site.map, None)

    def network(self) -> nn.Module:
        layout = self.scenes.layout
        network = ConvBiLstm(len(layout.anchors), len(layout.nodes_m), self.options.channels, self.options.hidden)
        network.mean += torch.from_numpy(self._test[0].mean(axis=(0, 1)))
        return network

    def fit(self, network: nn.Module, checkpoint: Path | None) -> dict[str, Any]:
        validation = self._labelled(self.options.held_out_windows, VALIDATION)
        torch.set_flush_denormal(True)  # the chances of far nodes would slow every step
        try:
            return train(network, _loss, self._epoch, validation, self.options, self.job.seed, checkpoint)
        finally:
            torch.set_flush_denormal(False)

    def examples(self) -> Arrays:
        return {"levels": self._test[0]}

    def ranges(self) -> Ranges:
        """One for all anchors, since the examples show little of the rare ones."""
        anchors, highest = len(self.scenes.layout.anchors), HEADROOM * float(self._test[0].max())
        return {"levels": bundle.Tensor((SCANS, anchors), (0.0,) * anchors, (highest,) * anchors)}

    def arrays(self, part: int) -> Arrays:
        count = self.options.windows if part == TRAINING else self.options.held_out_windows
        levels, wanted = self._labelled(count, part)
        return {"levels": levels, "logits": np.log(wanted)}

    def score(self, model: Model) -> float:
        model.require(*self.scenes.layout.shapes)
        levels, places_m = self._test
        found_m = torch.from_numpy(model(levels=levels)["logits"]).double().softmax(dim=1).numpy() @ self._nodes_m
        return float(np.linalg.norm(found_m - places_m, axis=1).mean())

    def properties(self) -> dict[str, Any]:
        return msgspec.structs.asdict(self.scenes.layout)

    def switch_on(self) -> dict[str, Any]:
        return {"rssi": {"method": "conv-bilstm", "model": THIS_FOLDER}}

    @property
    def _nodes_m(self) -> Floats:
        return np.array(self.scenes.layout.nodes_m)

    @cached_property
    def _test(self) -> tuple[Singles, Floats]:
        return self.scenes.draw(self.options.held_out_windows, np.random.default_rng([self.job.seed, TEST]))

    def _epoch(self, epoch: int) -> tuple[Singles, Singles]:
        return self._labelled(self.options.windows, TRAINING, epoch)

    def _labelled(self, count: int, *stream: int) -> tuple[Singles, Singles]:
        """Windows, and the chances that the network should give: a bell about the truth, as wide as the nodes' gaps."""
        levels, places_m = self.scenes.draw(count, np.random.default_rng([self.job.seed, *stream]))
        squares = (distances_m(places_m, self._nodes_m) / np.float32(self.scenes.gap_m)) ** 2
        bells = np.exp(-0.5 * (squares - squares.min(axis=1, keepdims=True)).clip(0, 60))
        return levels, bells / bells.sum(axis=1, keepdims=True)


def _loss(network: nn.Module, levels: Tensor, wanted: Tensor) -> Tensor:
    return nn.functional.cross_entropy(network(levels)["logits"], wanted)
