"""A network or a user's ONNX file behind the node's interface: what each exported variant is measured against."""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import msgspec
import numpy as np
import torch
from torch import nn

from noctule.edge.inference.bundle import Arrays, Manifest, Tensor
from noctule.edge.inference.model import Model
from noctule.edge.inference.runtimes import CPU_PROVIDER, ORT_FATAL_ONLY, Run, import_onnxruntime
from noctule.export.formats import serves_one_row, single_rows
from noctule.export.recipe import Network, Ranges, Recipe
from noctule.firmware_bridge.errors import NoctuleError

CALIBRATION_ROWS = 256

Predict = Callable[[Arrays], Arrays]


class Original:
    """`expected` holds its answers to `inputs`, some of the recipe's samples."""

    def __init__(self, recipe: Recipe[Any], network: Network, name: str, ranges: Ranges | None = None) -> None:
        self.recipe, self.network = recipe, network
        samples = recipe.samples()
        order = np.random.default_rng(0).permutation(min(map(len, samples.values())))[:CALIBRATION_ROWS]
        self.inputs = {name: np.ascontiguousarray(values[order], np.float32) for name, values in samples.items()}
        try:
            predict = predictor(network)
            self.expected = predict(self.inputs)
        except (NoctuleError, OSError):
            raise
        except Exception as error:  # a user's model can raise anything
            shapes = {name: values.shape[1:] for name, values in samples.items()}
            raise NoctuleError(
                f"a {recipe.role} takes float32 rows of {shapes} and returns tensors by name; this one fails: {error}"
            ) from error
        self.manifest = Manifest(
            name=name,
            role=recipe.role,
            inputs=ranges or recipe.ranges(),
            outputs={name: Tensor(values.shape[1:]) for name, values in self.expected.items()},
            properties=msgspec.to_builtins(recipe.properties(), enc_hook=lambda array: array.tolist()),
        )
        self.model = Model(self.manifest, "original", partial(_bind, predict))

    @cached_property
    def error_m(self) -> float:
        error_m = float(self.recipe.score(self.model))
        if not math.isfinite(error_m):
            raise NoctuleError("the model's error on its task is not a number")
        return error_m


def predictor(network: Network) -> Predict:
    if isinstance(network, bytes):
        return _row_by_row(_onnx_predictor(network))
    return _row_by_row(_torch_predictor(network)) if serves_one_row(network) else _torch_predictor(network)


def _row_by_row(predict: Predict) -> Predict:
    def predict_rows(inputs: Arrays) -> Arrays:
        rows = [predict(feed) for feed in single_rows(inputs)]
        return {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}

    return predict_rows


def _torch_predictor(network: nn.Module) -> Predict:
    network.eval()

    def predict(inputs: Arrays) -> Arrays:
        with torch.no_grad():
            outputs = network(**{name: torch.tensor(values) for name, values in inputs.items()})
        return {name: values.numpy() for name, values in outputs.items()}

    return predict


def _onnx_predictor(content: bytes) -> Predict:
    options = import_onnxruntime().SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, ORT_FATAL_ONLY
    session = import_onnxruntime().InferenceSession(content, options, providers=[CPU_PROVIDER])
    names = [output.name for output in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(names, inputs), strict=True))


def _bind(predict: Predict, inputs: Arrays, outputs: Arrays) -> Run:
    def run(rows: int) -> None:
        for name, values in predict(first_rows(inputs, rows)).items():
            outputs[name][:rows] = values

    return run


def first_rows(arrays: Arrays, rows: int) -> Arrays:
    return {name: values[:rows] for name, values in arrays.items()}
