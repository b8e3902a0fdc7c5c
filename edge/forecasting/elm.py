"""Loads a forecaster's bundle: the gating network's weights, and the ELM that learns the site."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from noctule.edge.core.schema import convert
from noctule.edge.dsp.settings import IsvmdSettings
from noctule.edge.forecasting._elm import UNITS_STEP, HiddenLayer
from noctule.edge.forecasting._features import GROUPS, WINDOW_SAMPLES
from noctule.edge.forecasting._gate import Gate
from noctule.edge.forecasting._site import Site
from noctule.edge.inference._guard import Guard
from noctule.edge.inference.bundle import GATE, HIDDEN, REFERENCE, Bundle, open_bundle
from noctule.edge.inference.bundle import SHIPPED as SHIPPED_FOLDERS
from noctule.edge.inference.settings import InferenceSettings
from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.settings import Positive, Section

if TYPE_CHECKING:
    from noctule.edge.inference.model import Model

log = logging.getLogger(__name__)

SHIPPED, ROLE = "elm", "forecaster"
FEATURES_VERSION = 2
FEATURE_COUNT = sum(GROUPS.values())
FEATURES_PER_MODE = 4  # its latest value and slope, along and across the path
ROWS_PER_RUN = 32
# The place and the travel are in metres. Past these, a float32 phase is too coarse, or the target is none of a site.
LIMITS = np.array([1e5] * 2 + [1e3] * 2 + [4] * (FEATURE_COUNT - 4))

Singles = NDArray[np.float32]


class ElmProperties(Section, frozen=True):
    features_version: int = FEATURES_VERSION
    isvmd: IsvmdSettings | None = None  # if set, the modes of the track's history are further features
    place_units: int = UNITS_STEP  # they come first, and correct east and north
    ridge: Positive = 1.0
    cell_m: Positive = 4.0  # the ELM is used only in squares of this size that tracks have crossed


def feature_count(isvmd: IsvmdSettings | None) -> int:
    return FEATURE_COUNT + (FEATURES_PER_MODE * isvmd.max_modes if isvmd else 0)


def open_elm(folder: Path | None) -> Bundle:
    """The bundle in a folder, or the shipped one."""
    bundle = open_bundle(folder or SHIPPED, ROLE)
    version = bundle.manifest.properties.get("features_version")
    if version == 1:
        log.warning("%s is of Noctule 0.1 and cannot learn a site, so the shipped ELM serves; tune it again", folder)
        return open_bundle(SHIPPED)
    if version != FEATURES_VERSION:
        raise NoctuleError(f"{folder} was made for another version's features; train or tune it again")
    return bundle


def gate_weights(bundle: Bundle) -> Singles:
    return _singles(bundle if GATE in bundle.manifest.crc32 else open_bundle(SHIPPED), GATE)


def load_gate(bundle: Bundle) -> Gate:
    try:
        return Gate(gate_weights(bundle))
    except ValueError as error:
        raise NoctuleError(f"{bundle.folder / GATE}: {error}") from None


def identity(checksums: dict[str, int]) -> NDArray[np.int64]:
    """What a site memory must have been learnt with. It is the same for every format and precision of one network."""
    return np.array([checksums.get(GATE, 0), checksums.get(HIDDEN, checksums.get(REFERENCE, 0))], np.int64)


def load_site(bundle: Bundle, inference: InferenceSettings | None, learns: bool) -> Site:
    """The shipped ELM runs in a kernel, so only a bundle that the settings name loads a runtime."""
    if bundle.folder != SHIPPED_FOLDERS / SHIPPED:
        from noctule.edge.inference.model import load_model

        return site_on(load_model(bundle.folder, ROLE, inference, ROWS_PER_RUN), learns)
    properties = convert(bundle.manifest.properties, ElmProperties)
    weights = _singles(bundle, HIDDEN).reshape(FEATURE_COUNT + 1, -1)
    features, hidden = (np.zeros((ROWS_PER_RUN, width), np.float32) for width in (FEATURE_COUNT, weights.shape[1]))
    return make_site(
        HiddenLayer(weights, properties.place_units, features, hidden), features, hidden, properties, learns
    )


def site_on(model: "Model", learns: bool) -> Site:
    properties = model.properties(ElmProperties)
    model.require({"features": (feature_count(properties.isvmd),)}, {"hidden": (None,)})
    try:
        return make_site(model.run, model.inputs["features"], model.outputs["hidden"], properties, learns)
    except ValueError as error:
        raise NoctuleError(f"{model.manifest.name} does not suit: {error}") from None


def make_site(
    run: Callable[[int], None], features: Singles, hidden: Singles, properties: ElmProperties, learns: bool
) -> Site:
    """`run(rows)` fills rows of `hidden` from those of `features`."""
    learning = new_guard(), properties.place_units, properties.ridge, properties.cell_m, learns
    if not (isvmd := properties.isvmd):
        return Site(run, features, hidden, None, *learning)
    from noctule.edge.forecasting.modes import mode_features

    windows = np.zeros((len(features), 2, WINDOW_SAMPLES))

    def run_with_modes(rows: int) -> None:
        features[:rows, FEATURE_COUNT:] = mode_features(windows[:rows], isvmd)
        run(rows)

    return Site(run_with_modes, features, hidden, windows, *learning)


def new_guard() -> Guard:
    """A site's ELM starts with nothing, so it must earn its trust."""
    return Guard(-LIMITS, LIMITS, trusted=False, memory=400)


def _singles(bundle: Bundle, name: str) -> NDArray[Any]:
    return np.frombuffer(bundle.read(name), "<f4")
