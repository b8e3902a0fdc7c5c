"""The Conv-BiLSTM that turns a window of RSSI packets into a position and its uncertainty."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from noctule.edge.inference.bundle import Arrays
from noctule.edge.inference.model import Model
from noctule.edge.rssi.locator import INPUTS, OUTPUTS
from noctule.edge.rssi.site import Site
from noctule.edge.rssi.windows import FEATURES, WINDOW
from noctule.export.models.rssi_scenes import draw
from noctule.export.recipe import THIS_FOLDER, Recipe
from noctule.export.training import Count, Schedule, train
from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.settings import Positive

POOLED_PACKETS = 8  # to one step of the recurrent layer
TAIL_DEGREES = 10
VALIDATION, TEST, TRAINING = range(3)  # streams of random numbers


class ConvBiLstmOptions(Schedule, frozen=True):
    epochs: Count = 60
    batch_size: Count = 256
    learning_rate: Positive = 0.004
    decay_epochs: Count = 10
    windows: Count = 32_768  # drawn afresh for each epoch
    held_out_windows: Count = 8192
    channels: Count = 32
    hidden: Count = 20  # in each direction


class ConvBiLstm(nn.Module):
    def __init__(self, channels: int, hidden: int) -> None:
        super().__init__()
        self.packet = nn.Sequential(nn.Linear(FEATURES, channels), nn.ReLU())
        self.convolution = nn.Conv1d(channels, channels, kernel_size=3, padding=1)
        self.recurrent = nn.LSTM(channels, hidden, batch_first=True, bidirectional=True)
        width = 2 * hidden + channels
        self.head = nn.Sequential(nn.Linear(width, 64), nn.ReLU(), nn.Linear(64, 48), nn.ReLU(), nn.Linear(48, 5))

    def forward(self, packets: Tensor) -> dict[str, Tensor]:
        """`fix` is an offset, then the logs of a Cholesky factor's diagonal, and its shear."""
        heard = packets[:, :, :1]
        local = self.convolution(self.packet(packets).transpose(1, 2)).relu().transpose(1, 2) * heard
        steps = local.reshape(-1, WINDOW // POOLED_PACKETS, POOLED_PACKETS, local.shape[2]).mean(dim=2)
        overall = local.sum(dim=1) / heard.sum(dim=1).clamp(min=1)
        return {"fix": self.head(torch.cat([self.recurrent(steps)[0].mean(dim=1), overall], dim=1))}


class ConvBiLstmRecipe(Recipe[ConvBiLstmOptions]):
    """Trains on random sites, or with `--config SITE.toml` on walks through that site's radio map."""

    role = "locator"
    Options = ConvBiLstmOptions

    def network(self) -> nn.Module:
        return ConvBiLstm(self.options.channels, self.options.hidden)

    def fit(self, network: nn.Module, checkpoint: Path | None) -> dict[str, Any]:
        validation = self._draw(self.options.held_out_windows, VALIDATION)[:2]
        return train(
            network,
            _loss,
            lambda epoch: self._draw(self.options.windows, TRAINING + epoch)[:2],
            validation,
            self.options,
            self.job.seed,
            checkpoint,
        )

    def examples(self) -> Arrays:
        return {"packets": self._test[0]}

    def score(self, model: Model) -> float:
        model.require(INPUTS, OUTPUTS)
        features, offsets, scales_m = self._test
        return float(np.linalg.norm((model(packets=features)["fix"][:, :2] - offsets) * scales_m, axis=1).mean())

    def switch_on(self) -> dict[str, Any]:
        return {"rssi": {"method": "conv-bilstm", "model": THIS_FOLDER}}

    @cached_property
    def _site(self) -> Site | None:
        if self.job.recordings or self.job.truth:
            raise NoctuleError(
                "conv-bilstm learns from recordings by way of a radio map: run `noctule calibrate rssi RECORDING "
                "--truth F --anchors A.csv --out site.toml`, then give --config site.toml in their place"
            )
        site = Site(self.settings.rssi)
        if site.anchors and not site.calibrated:
            raise NoctuleError("the site has no path-loss laws to learn from; run `noctule calibrate rssi` on a survey")
        return site if site.anchors else None

    @cached_property
    def _test(self) -> tuple[NDArray[np.float32], ...]:
        return self._draw(self.options.held_out_windows, TEST)

    def _draw(self, count: int, stream: int) -> tuple[NDArray[np.float32], ...]:
        return draw(count, np.random.default_rng([self.job.seed, stream]), self._site)


def _loss(network: nn.Module, features: Tensor, offsets: Tensor) -> Tensor:
    """Minus the log of a Student's t, so that the few windows with a mirror image do not blur all the others."""
    fix = network(features)["fix"]
    east, north = (offsets - fix[:, :2]).unbind(dim=1)
    log_east, log_north, shear = fix[:, 2:].unbind(dim=1)
    distance2 = (east / log_east.exp()) ** 2 + ((north - shear * east) / log_north.exp()) ** 2
    loss: Tensor = log_east + log_north + (TAIL_DEGREES + 2) / 2 * torch.log1p(distance2 / (TAIL_DEGREES - 2))
    return loss.mean()
