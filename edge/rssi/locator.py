"""The Conv-BiLSTM's side of the paper's method: one run gives a fix to every tag that has new packets."""

import math

import numpy as np

from noctule.edge.inference.model import load_model
from noctule.edge.inference.settings import InferenceSettings
from noctule.edge.rssi._kalman import Follower
from noctule.edge.rssi.site import Site
from noctule.edge.rssi.windows import COLUMNS, FEATURES, WINDOW, describe

INPUTS, OUTPUTS = {"packets": (WINDOW, FEATURES)}, {"fix": (5,)}
BATCH = 32
STRANGE_SHARE = 0.25  # of a window's packets: with more outside the training's range, the filter goes on alone


class Locator:
    def __init__(self, site: Site, inference: InferenceSettings | None) -> None:
        self.yielded = False  # for some tag, at the latest run
        self._field = site.field
        self._model = load_model(site.settings.model or "conv-bilstm", "locator", inference, BATCH)
        self._model.require(INPUTS, OUTPUTS)
        self._low, self._high = self._model.input_range("packets")

    def new_filter(self, t: float) -> Follower:
        return Follower(self._field, t, np.zeros((WINDOW, len(COLUMNS))))

    def settle(self, followers: list[Follower]) -> None:
        if not (waiting := [follower for follower in followers if follower.pending]):
            return
        field = self._field
        area_m = np.array([field.west, field.south, field.east, field.north])
        windows = describe(np.array([follower.window for follower in waiting]), area_m, field.speed_mps)
        fixes = windows.fixes(self._model(packets=windows.features)["fix"])
        outside = ((windows.features < self._low) | (windows.features > self._high)).any(axis=2)
        strange = outside.sum(axis=1) > STRANGE_SHARE * windows.features[:, :, 0].sum(axis=1)
        fixes[strange] = math.nan
        self.yielded = bool(strange.any())
        for follower, fix in zip(waiting, fixes, strict=True):
            follower.settle(fix)
