"""Finds the sizes with which a user's model maps past positions to future ones, and names its tensors for the node."""

from collections.abc import Mapping
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from noctule.edge.forecasting.path_model import FUTURE, PAST, REGION_CHI2
from noctule.edge.inference.bundle import deviation
from noctule.export.formats import FAITHFUL_DEVIATION, onnx, summary
from noctule.export.original import Predict, predictor
from noctule.export.recipe import Network
from noctule.export.user_models import Program, Shape
from noctule.firmware_bridge.errors import NoctuleError

USUAL_PAST, MAX_PAST, MAX_STEPS = 20, 500, 200
CONTRACT = "a path model maps one float32 tensor (rows, past, D) to (rows, steps, D), where D is 2 or 3"
PROBE_ROWS = 3


class Sizes(NamedTuple):
    past: int
    steps: int
    dimensions: int


class Adapter(nn.Module):
    """Gives a network's first answer the bundle's name. One that fixes its number of `rows` serves one track a call."""

    def __init__(self, network: nn.Module, rows: int | None) -> None:
        super().__init__()
        self.network, self.rows, self.single_row = network, rows, rows is not None

    def forward(self, past: torch.Tensor) -> dict[str, torch.Tensor]:
        call = self.network.call if isinstance(self.network, Program) else self.network
        answer = call(past.expand(self.rows, -1, -1).contiguous() if self.rows else past)
        if not isinstance(answer, torch.Tensor):
            answer = next(iter(answer.values() if isinstance(answer, Mapping) else answer))
        return {FUTURE: answer[:1] if self.rows else answer}


def adapt(network: Network, past: int | None, dimensions: int | None) -> tuple[Network, Sizes, bool]:
    """The network behind the bundle's names, its sizes, and whether `past` was a guess among many that would do."""
    rows, *stated = _input_shape(network)
    for name, given, own in zip(("past", "dimensions"), (past, dimensions), stated, strict=True):
        if given and own and given != own:
            raise NoctuleError(f"--set {name}={given}, but the model takes {own}")
    past, dimensions = past or stated[0], dimensions or stated[1]
    lengths = [past] if past else [USUAL_PAST, *range(2, MAX_PAST + 1)]
    problems = []
    # A module does not state its sizes, and may fix its rows at one.
    for fixed in [rows] if isinstance(network, bytes | Program) else [None, 1]:
        adapted = onnx.adapted(network, PAST, FUTURE, fixed) if isinstance(network, bytes) else Adapter(network, fixed)
        predict = predictor(adapted)
        for length, size in product(lengths, [dimensions] if dimensions else REGION_CHI2):
            probe = np.random.default_rng(0).normal(size=(PROBE_ROWS, length, size)).astype(np.float32)
            try:
                answer = predict({PAST: probe})[FUTURE]
            except Exception as error:  # a user's model can raise anything
                problems.append((1, f"given {probe.shape}, this one fails: {summary(error)}"))
                continue
            if answer.ndim != 3 or answer.shape[::2] != (PROBE_ROWS, size) or size not in REGION_CHI2:
                problems.append((0, f"this one maps {probe.shape} to {answer.shape}"))
                continue
            _check_answers(predict, probe, answer)
            return adapted, Sizes(length, answer.shape[1], size), not past and length == USUAL_PAST
    raise NoctuleError(f"{CONTRACT}; {min(problems, key=lambda problem: problem[0])[1]}")


def _input_shape(network: Network) -> Shape:
    if not isinstance(network, bytes | Program):
        return None, None, None
    shapes = onnx.input_shapes(network) if isinstance(network, bytes) else network.shapes
    if len(shapes) != 1 or len(shapes[0]) != 3:
        listed = " and ".join(str(shape).replace("None", "any") for shape in shapes)
        raise NoctuleError(f"{CONTRACT}; this one takes {listed}")
    return shapes[0]


def _check_answers(
    predict: Predict,
    probe: NDArray[np.float32],
    answer: NDArray[np.float32],
) -> None:
    def differs(other: NDArray[np.float32]) -> bool:
        return deviation({FUTURE: other}, {FUTURE: answer}) > FAITHFUL_DEVIATION

    if not np.isfinite(answer).all():
        raise NoctuleError("the model's answers are not numbers; did its training diverge?")
    if probe.shape[1] > MAX_PAST or not 0 < answer.shape[1] <= MAX_STEPS:
        raise NoctuleError(f"a path model may take {MAX_PAST} positions, and give 1 to {MAX_STEPS}")
    if differs(predict({PAST: probe})[FUTURE]):
        raise NoctuleError("the model answers the same input differently each time; call eval() before saving it")
    if differs(predict({PAST: probe[::-1].copy()})[FUTURE][::-1]):
        raise NoctuleError("the model's answer for one track depends on the others; does it lack batch_first=True?")
