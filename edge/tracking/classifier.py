"""The weights of the network that tells targets from ghosts, as a JSON file."""

from functools import cache
from pathlib import Path

import msgspec
import numpy as np

from noctule.firmware_bridge.errors import NoctuleError

SHIPPED = Path(__file__).with_name("classifier.json")
WIDTH = 32
MAX_BYTES = 1 << 20
MAX_WEIGHT = 1e6


class Weights(msgspec.Struct, forbid_unknown_fields=True):
    """A feature is clipped to `low` and `high`, less `low` is v, and enters as v / (v + `knee`)."""

    features: tuple[str, ...]
    low: list[float]
    high: list[float]
    knee: list[float]
    layers: list[list[list[float]]]  # a row for each input, then one of biases
    trained_on: str = ""


def read_weights(path: Path) -> Weights:
    from noctule.edge.tracking._features import FEATURES

    try:
        with path.open("rb") as file:
            weights = msgspec.json.decode(file.read(MAX_BYTES), type=Weights)
        arrays = [np.array(each) for each in (weights.low, weights.high, weights.knee, *weights.layers)]
    except (OSError, ValueError, msgspec.DecodeError) as error:
        raise NoctuleError(f"{path} is no track classifier: {error}") from None
    count = len(FEATURES)
    shapes = [*[(count,)] * 3, (count + 1, WIDTH), (WIDTH + 1, WIDTH), (WIDTH + 1, 1)]
    if weights.features != FEATURES or [each.shape for each in arrays] != shapes:
        raise NoctuleError(f"{path} was made for other features or layers than this Noctule's; train it again")
    low, high, knee = arrays[:3]
    if max(abs(each).max() for each in arrays) > MAX_WEIGHT or (high < low).any() or (knee < 1 / MAX_WEIGHT).any():
        raise NoctuleError(f"{path} is no track classifier: it holds impossible values")
    return weights


def packed_weights(path: Path | None) -> bytes:
    """As the kernel's struct has them."""
    return _shipped() if path is None else _pack(read_weights(path))


@cache
def _shipped() -> bytes:
    return _pack(read_weights(SHIPPED))


def _pack(weights: Weights) -> bytes:
    parts = weights.low, weights.high, weights.knee, *weights.layers
    return b"".join(np.array(each, np.float32).tobytes() for each in parts)
