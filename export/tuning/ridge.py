"""The ELM's arithmetic on the host: a fixed hidden layer, and output weights by ridge regression."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Activation = Literal["sigmoid", "tanh", "relu"]
Matrix = NDArray[Any]

ACTIVATIONS: dict[Activation, Callable[[Matrix], Matrix]] = {
    "sigmoid": lambda x: 0.5 + 0.5 * np.tanh(0.5 * x),
    "tanh": np.tanh,
    "relu": lambda x: np.maximum(x, 0),
}
TYPICAL_SQUARE = 3.0  # of an error; a larger one counts for less than its square, as forecasts are judged by distance


def regressors(inputs: Matrix, weights: Matrix, biases: Matrix, activation: Activation) -> Matrix:
    """The hidden activations, then the inputs themselves as a linear path."""
    return np.hstack((ACTIVATIONS[activation](inputs @ weights.T + biases), inputs))


def solve(regressors: Matrix, wanted: Matrix, ridge: float) -> Matrix:
    """Output weights (outputs, regressors)."""
    root = (1 + np.square(wanted).sum(axis=1, keepdims=True) / TYPICAL_SQUARE) ** -0.25
    scaled = regressors * root
    gram = scaled.T @ scaled
    gram.flat[:: len(gram) + 1] += ridge
    return np.linalg.solve(gram, scaled.T @ (wanted * root)).T
