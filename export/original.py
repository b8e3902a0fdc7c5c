"""A network or a user's ONNX file behind the node's interface: what each exported variant is measured against."""

import math
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
from torch import nn

from noctule.edge.inference.bundle import Arrays, Manifest, Tensor
from noctule.edge.inference.model import Model
from noctule.edge.inference.runtimes import CPU_PROVIDER, Run, import_onnxruntime
from noctule.export.formats import onnx, single_rows
from noctule.export.recipe import Recipe
from noctule.firmware_bridge.errors import NoctuleError

CALIBRATION_ROWS = 256

Predict = Callable[[Arrays], Arrays]


class Original:
    """`expected` holds its answers to `inputs`, a sample of the recipe's examples."""

    def __init__(self, recipe: Recipe[Any], network: nn.Module | Path, name: str) -> None:
        self.recipe, self.network = recipe, network
        examples = {name: np.ascontiguousarray(values, np.float32) for name, values in recipe.examples().items()}
        order = np.random.default_rng(0).permutation(min(map(len, examples.values())))[:CALIBRATION_ROWS]
        self.inputs = {name: values[order] for name, values in examples.items()}
        try:
            if isinstance(network, Path):
                predict = _onnx_predictor(onnx.read(network))
            else:
                self.graph = recipe.graph(network.eval()).eval()
                predict = partial(_torch_predict, self.graph)
            self.expected = predict(self.inputs)
        except (NoctuleError, OSError):
            raise
        except Exception as error:  # a user's model can raise anything
            shapes = {name: values.shape[1:] for name, values in examples.items()}
            raise NoctuleError(
                f"a {recipe.role} takes float32 rows of {shapes} and returns tensors by name; this one fails: {error}"
            ) from error
        self.manifest = Manifest(
            name=name,
            role=recipe.role,
            inputs={name: _with_range(values) for name, values in examples.items()},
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


def _torch_predict(graph: nn.Module, inputs: Arrays) -> Arrays:
    with torch.no_grad():
        outputs = graph(**{name: torch.tensor(values) for name, values in inputs.items()})
    return {name: values.numpy() for name, values in outputs.items()}


def _onnx_predictor(content: bytes) -> Predict:
    session = import_onnxruntime().InferenceSession(content, providers=[CPU_PROVIDER])
    names = [output.name for output in session.get_outputs()]

    def predict(inputs: Arrays) -> Arrays:
        rows = [session.run(names, feed) for feed in single_rows(inputs)]
        return {name: np.concatenate(parts) for name, parts in zip(names, zip(*rows, strict=True), strict=True)}

    return predict


def _bind(predict: Predict, inputs: Arrays, outputs: Arrays) -> Run:
    def run(rows: int) -> None:
        for name, values in predict(first_rows(inputs, rows)).items():
            outputs[name][:rows] = values

    return run


def _with_range(values: np.ndarray[Any, Any]) -> Tensor:
    columns = values.reshape(-1, values.shape[-1] if values.ndim > 1 else 1)
    return Tensor(values.shape[1:], tuple(columns.min(0).tolist()), tuple(columns.max(0).tolist()))


def first_rows(arrays: Arrays, rows: int) -> Arrays:
    return {name: values[:rows] for name, values in arrays.items()}
