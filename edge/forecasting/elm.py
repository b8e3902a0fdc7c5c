"""Loads an ELM bundle as the forecaster's corrector."""

import numpy as np

from noctule.edge.dsp.settings import IsvmdSettings
from noctule.edge.forecasting import _features
from noctule.edge.forecasting._corrector import Corrector
from noctule.edge.forecasting._learner import Learner
from noctule.edge.inference.model import Model
from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.settings import Section

FEATURES_VERSION = 1
MAX_HIDDEN = 256
FAMILIAR_MARGIN = 0.5  # beyond the range of each feature in training; features are of order 1
PRIOR_VARIANCE = 1.0  # of what online learning may add to an answer
LEARNING_MEMORY = 5000  # lessons


class ElmProperties(Section, frozen=True):
    features_version: int = FEATURES_VERSION
    isvmd: IsvmdSettings | None = None  # if set, the modes of the track's history are further features


def feature_count(isvmd: IsvmdSettings | None) -> int:
    if isvmd is None:
        return _features.COUNT
    from noctule.edge.forecasting.modes import FEATURES_PER_MODE

    return _features.COUNT + FEATURES_PER_MODE * isvmd.max_modes


def make_corrector(model: Model, learn: bool) -> Corrector:
    properties = model.properties(ElmProperties)
    if properties.features_version != FEATURES_VERSION:
        raise NoctuleError(f"{model.manifest.name} was made for another version's features; train or tune it again")
    model.require({"features": (feature_count(properties.isvmd),)}, {"forecast": (3,), "hidden": (None,)})
    features, hidden = model.inputs["features"], model.outputs["hidden"]
    units = hidden.shape[1]
    if not 0 < units <= MAX_HIDDEN:
        raise NoctuleError(f"{model.manifest.name} has {units} hidden units; a forecaster may have 1 to {MAX_HIDDEN}")

    def run_with_modes(rows: int) -> None:
        from noctule.edge.forecasting.modes import mode_features

        assert properties.isvmd
        features[:rows, _features.COUNT :] = mode_features(np.asarray(corrector.windows)[:rows], properties.isvmd)
        model.run(rows)

    low, high = model.input_range("features")
    corrector = Corrector(
        run_with_modes if properties.isvmd else model.run,
        features,
        model.outputs["forecast"],
        hidden,
        low - FAMILIAR_MARGIN,
        high + FAMILIAR_MARGIN,
        Learner(units, PRIOR_VARIANCE / units, LEARNING_MEMORY) if learn else None,
    )
    return corrector
