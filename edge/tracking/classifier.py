"""Loads the model that tells a radar's targets from its ghosts."""

from functools import cache
from pathlib import Path

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from noctule.edge.core.schema import convert
from noctule.edge.inference._guard import Guard
from noctule.edge.inference.bundle import LAYERS, Tensor, open_bundle
from noctule.edge.inference.settings import InferenceSettings
from noctule.edge.tracking._classifier import MAX_ROWS, Classifier
from noctule.edge.tracking._features import FEATURES
from noctule.edge.tracking.settings import ClassifierProperties, TrackerSettings
from noctule.firmware_bridge.errors import NoctuleError

ROLE = "classifier"
MAX_WINDOW = 32
Windows = tuple[int, float]  # their length, and the seconds between their rows
NEWEST: Windows = 1, 1.0


def load_classifier(settings: TrackerSettings, inference: InferenceSettings, windows: Windows = NEWEST) -> Classifier:
    """A perceptron loads no runtime, and can keep other `windows` than its own, for training."""
    if not settings.reject_ghosts:
        return Classifier(None, None, None, *windows)
    source = settings.bundle or f"{ROLE}-{settings.classifier}"
    try:
        window, step_s, layers = _read(source) if settings.bundle else _read_shipped(source)
        guard = Guard(window.low, window.high)
        if layers is not None:
            return Classifier(guard, layers, None, *windows)
        from noctule.edge.inference.model import load_model

        model = load_model(source, ROLE, replace(inference, precision=inference.precision or "int8"), MAX_ROWS)
        model.require(inputs={"window": window.shape}, outputs={"log_odds": (1,)})
        return Classifier(guard, None, model, window.shape[0], step_s)
    except NoctuleError:
        raise
    except ValueError as error:
        raise NoctuleError(f"{source} is no usable track classifier: {error}") from None


def _read(source: str | Path) -> tuple[Tensor, float, NDArray[np.float32] | None]:
    bundle = open_bundle(source, ROLE)
    manifest = bundle.manifest
    properties, window = convert(manifest.properties, ClassifierProperties), manifest.inputs.get("window", Tensor(()))
    if properties.features != tuple(FEATURES):
        raise NoctuleError(f"{source} was made for other features than this Noctule's; train it again")
    if window.shape[1:] != (len(FEATURES),) or window.shape[0] > MAX_WINDOW:
        raise ValueError(f"it must take a window of up to {MAX_WINDOW} rows of {len(FEATURES)} features")
    return window, properties.step_s, np.frombuffer(bundle.read(LAYERS), "<f4") if LAYERS in manifest.crc32 else None


_read_shipped = cache(_read)
