"""Turns a trained network into a bundle: converts, quantizes, and keeps the variants that still do the task."""

import logging
import math
import time
import timeit
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from types import ModuleType
from typing import Any

import msgspec
import numpy as np
import torch
from torch import nn

from noctule.edge.inference.bundle import Arrays, Format, Manifest, Tensor, Variant, deviation
from noctule.edge.inference.model import Model
from noctule.edge.inference.runtimes import CPU_PROVIDER, RUNTIMES, Graph, Run, import_onnxruntime
from noctule.edge.inference.settings import Precision
from noctule.export.bundling import check_destination, write_bundle
from noctule.export.formats import FAITHFUL_DEVIATION, onnx, quiet, single_rows
from noctule.export.recipe import Recipe
from noctule.firmware_bridge.errors import NoctuleError

log = logging.getLogger(__name__)

HOST_RUNTIMES: dict[Format, str] = {"onnx": "onnxruntime", "tflite": "litert"}
DEFAULT_TOLERANCE = 0.02
REFERENCE_ROWS = 16
CALIBRATION_ROWS = 256
# Another runtime or processor rounds differently, so the node's check allows a multiple of what the host measured.
CHECK_FACTOR, CHECK_FLOOR = 3.0, 1e-4
TIMED_CALLS, TIMED_ROUNDS = 50, 5

Predict = Callable[[Arrays], Arrays]


@dataclass
class Trial:
    """What became of one variant."""

    format: Format
    precision: Precision
    content: bytes = field(default=b"", repr=False)
    variant: Variant | None = None
    latency_s: float = math.nan  # for one row, on this host
    deviation: float = math.nan
    refusal: str | None = None


@dataclass
class Report:
    original_error_m: float
    trials: list[Trial]

    def __str__(self) -> str:
        lines = [
            f"{'format':<9}{'precision':<12}{'size kB':>8}{'latency µs':>12}{'deviation':>11}{'error m':>10}  result",
            f"{'original':<52}{self.original_error_m:>10.5g}",
        ]
        for trial in self.trials:
            error_m = trial.variant.error_m if trial.variant else math.nan
            result = f"refused: {trial.refusal}" if trial.refusal else "written"
            lines.append(
                f"{trial.format:<9}{trial.precision:<12}{len(trial.content) / 1e3:>8.1f}{trial.latency_s * 1e6:>12.1f}"
                f"{trial.deviation:>11.1e}{error_m:>10.5g}  {result}"
            )
        return "\n".join(lines)


def export_bundle(
    recipe: Recipe[Any],
    network: nn.Module | Path,
    folder: Path,
    formats: Iterable[Format] = ("onnx", "tflite"),
    precisions: Iterable[Precision] = ("float32",),
    tolerance: float = DEFAULT_TOLERANCE,
    training: Mapping[str, Any] | None = None,
    replace: bool = False,
) -> Report:
    """Exports a network, or repacks an ONNX file. `training` goes into the manifest.

    A variant whose error on the task exceeds the original's by more than the share `tolerance` is left out.
    """
    check_destination(folder, replace)
    import_onnxruntime()  # before a converter does
    with quiet():
        writers = {format: import_module(f"noctule.export.formats.{format}") for format in formats}
    precisions = list(dict.fromkeys(precisions))
    source = _Source(recipe, network, folder.resolve().name)
    report = Report(source.error_m, [])
    for format, writer in writers.items():
        log.info("converting to %s", format)
        exact = source.convert(format, writer)
        report.trials += [source.attempt(format, writer, exact, precision, tolerance) for precision in precisions]
    kept = {trial.variant: trial.content for trial in report.trials if trial.variant and not trial.refusal}
    if not kept:
        raise NoctuleError(f"every variant was refused, and nothing was written\n{report}")
    origin = {
        "job": recipe.record(),
        "training": dict(training or {}),
        "error_m": source.error_m,
        "versions": {package: version(package) for package in ("noctule", "torch")},
    }
    manifest = msgspec.structs.replace(source.manifest, variants=tuple(kept), origin=origin)
    reference = _first(source.inputs, REFERENCE_ROWS), _first(source.expected, REFERENCE_ROWS)
    write_bundle(folder, manifest, {variant.file: content for variant, content in kept.items()}, reference, replace)
    return report


def original_model(recipe: Recipe[Any], network: nn.Module) -> Model:
    """A network behind the node's interface, as `Recipe.score` takes it."""
    return _Source(recipe, network, recipe.job.model).original


class _Source:
    """The original model, against which each variant is measured."""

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
        self.original = Model(self.manifest, "original", partial(_bind, predict))

    @cached_property
    def error_m(self) -> float:
        error_m = float(self.recipe.score(self.original))
        if not math.isfinite(error_m):
            raise NoctuleError("the model's error on its task is not a number")
        return error_m

    def convert(self, format: Format, writer: ModuleType) -> bytes:
        if isinstance(self.network, Path):
            if format != "onnx":
                raise NoctuleError("an ONNX file cannot be converted to TFLite reliably; export its PyTorch module")
            return onnx.read(self.network)
        try:
            with quiet():
                content: bytes = writer.convert(self.graph, self.inputs, self.expected)
        except Exception as error:  # the converters' errors share no narrower base
            raise NoctuleError(f"the conversion to {format} failed: {_summary(error)}") from error
        return onnx.with_weights(content, self.network.state_dict()) if format == "onnx" else content

    def attempt(
        self, format: Format, writer: ModuleType, exact: bytes, precision: Precision, tolerance: float
    ) -> Trial:
        trial = Trial(format, precision)
        try:
            with quiet():
                content = exact if precision == "float32" else writer.quantize(exact, precision, self.inputs)
                model, graph = self._load(format, writer.batched(content))
                trial.content = graph.content
                answers = model(**self.inputs)
        except Exception as error:  # likewise the quantizers' and the runtimes'
            trial.refusal = _summary(error)
            return trial
        trial.deviation = deviation(answers, self.expected)
        checked = deviation(_first(answers, REFERENCE_ROWS), _first(self.expected, REFERENCE_ROWS))
        timer = timeit.Timer(partial(model.run, 1), timer=time.process_time)
        trial.latency_s = min(timer.repeat(TIMED_ROUNDS, TIMED_CALLS)) / TIMED_CALLS
        trial.variant = Variant(
            file=f"model.{format}" if precision == "float32" else f"model.{precision}.{format}",
            format=format,
            precision=precision,
            batched=graph.batched,
            row_offsets=graph.row_offsets,
            tolerance=float(f"{CHECK_FACTOR * max(trial.deviation, checked) + CHECK_FLOOR:.2g}"),
            error_m=float(self.recipe.score(model)),
        )
        if precision == "float32" and trial.deviation > FAITHFUL_DEVIATION:
            trial.refusal = "its answers differ from the original's"
        elif not trial.variant.error_m <= self.error_m * (1 + tolerance):
            trial.refusal = f"its error is over {tolerance:.2%} above the original's"
        return trial

    def _load(self, format: Format, graph: Graph) -> tuple[Model, Graph]:
        """The file on the host's runtime: serving many rows a call if it answers the same that way, or else one."""
        runtime, plain = HOST_RUNTIMES[format], Graph(graph.content, batched=False)
        single = Model(self.manifest, runtime, partial(RUNTIMES[runtime].bind, plain))
        expected = single(**self.inputs)
        with suppress(Exception):  # the file fixes its number of rows
            model = Model(self.manifest, runtime, partial(RUNTIMES[runtime].bind, graph))
            if deviation(model(**self.inputs), expected) <= deviation(expected, self.expected) + CHECK_FLOOR:
                return model, graph
        return single, plain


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
        for name, values in predict(_first(inputs, rows)).items():
            outputs[name][:rows] = values

    return run


def _with_range(values: np.ndarray[Any, Any]) -> Tensor:
    columns = values.reshape(-1, values.shape[-1] if values.ndim > 1 else 1)
    return Tensor(values.shape[1:], tuple(columns.min(0).tolist()), tuple(columns.max(0).tolist()))


def _first(arrays: Arrays, rows: int) -> Arrays:
    return {name: values[:rows] for name, values in arrays.items()}


def _summary(error: BaseException) -> str:
    """The first line of the innermost cause."""
    while error.__cause__:
        error = error.__cause__
    return str(error).strip().partition("\n")[0] or type(error).__name__
