"""Turns a trained network into a bundle: converts, quantizes, and keeps the variants that still do the task."""

import logging
import math
import time
import timeit
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from types import ModuleType
from typing import Any

import msgspec
from torch import nn

from noctule.edge.config import BUNDLE_SETTINGS, write_settings
from noctule.edge.inference.bundle import MEMORY, Format, Variant, deviation
from noctule.edge.inference.model import Model
from noctule.edge.inference.runtimes import RUNTIMES, Graph, import_onnxruntime
from noctule.edge.inference.settings import Precision
from noctule.export.bundling import check_destination, write_bundle
from noctule.export.formats import FAITHFUL_DEVIATION, onnx, quiet, summary
from noctule.export.original import Original, first_rows
from noctule.export.recipe import Network, Ranges, Recipe
from noctule.firmware_bridge.errors import NoctuleError

log = logging.getLogger(__name__)

HOST_RUNTIMES: dict[Format, str] = {"onnx": "onnxruntime", "tflite": "litert"}
ELSEWHERE = "elsewhere"  # among the figures of a training that was not Noctule's: the model's file
DEFAULT_TOLERANCE = 0.02
REFERENCE_ROWS = 16
# Another runtime or processor rounds differently, so the node's check allows a multiple of what the host measured.
CHECK_FACTOR, CHECK_FLOOR = 3.0, 1e-4
GARBLED_DEVIATION = 0.25  # past this, that multiple would let the check pass garbage
TIMED_CALLS, TIMED_ROUNDS = 50, 5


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
    default_error_m: float  # of what the node does without the model; NaN if unknown
    trials: list[Trial]

    def __str__(self) -> str:
        lines = [
            f"{'format':<9}{'precision':<12}{'size kB':>8}{'latency µs':>12}{'deviation':>11}{'error m':>10}  result",
            f"{'original':<52}{self.original_error_m:>10.5g}",
        ]
        if math.isfinite(self.default_error_m):
            lines.insert(1, f"{'the default, on the same held-out tracks':<52}{self.default_error_m:>10.5g}")
        for trial in self.trials:
            if not trial.content:
                lines.append(f"{trial.format:<9}{trial.precision:<53}  refused: {trial.refusal}")
                continue
            error_m = trial.variant.error_m if trial.variant else math.nan
            result = f"refused: {trial.refusal}" if trial.refusal else "written"
            lines.append(
                f"{trial.format:<9}{trial.precision:<12}{len(trial.content) / 1e3:>8.1f}{trial.latency_s * 1e6:>12.1f}"
                f"{trial.deviation:>11.1e}{error_m:>10.5g}  {result}"
            )
        return "\n".join(lines)


def export_bundle(
    recipe: Recipe[Any],
    network: Network,
    folder: Path,
    formats: Iterable[Format] = ("onnx", "tflite"),
    precisions: Iterable[Precision] = ("float32",),
    tolerance: float = DEFAULT_TOLERANCE,
    training: Mapping[str, Any] | None = None,
    replace: bool = False,
    ranges: Ranges | None = None,
) -> Report:
    """Exports a network, or repacks an ONNX file. `training` goes into the manifest, as do `ranges` if known.

    A variant whose error on the task exceeds the original's by more than the share `tolerance` is left out.
    """
    check_destination(folder, replace)
    import_onnxruntime()  # before a converter does
    with quiet():
        writers = {format: import_module(f"noctule.export.formats.{format}") for format in formats}
    precisions = list(dict.fromkeys(precisions))
    source = Original(recipe, network, folder.resolve().name, ranges)
    report = Report(source.error_m, float(recipe.default_error_m()), [])
    for format, writer in writers.items():
        log.info("converting to %s", format)
        try:
            exact = _convert(source, format, writer)
        except NoctuleError as error:
            report.trials += [Trial(format, precision, refusal=str(error)) for precision in precisions]
            continue
        if format == "onnx" and isinstance(network, nn.Module) and ELSEWHERE not in (training or {}):
            exact = onnx.with_weights(exact, network.state_dict())
        report.trials += [_attempt(source, format, writer, exact, precision, tolerance) for precision in precisions]
    kept = {trial.variant: trial.content for trial in report.trials if trial.variant and not trial.refusal}
    if not kept:
        raise NoctuleError(f"every variant was refused, and nothing was written\n{report}")
    origin = {
        "job": recipe.record(),
        "training": dict(training or {}),
        "error_m": source.error_m,
        "default_error_m": report.default_error_m,
        "versions": {package: version(package) for package in ("noctule", "torch")},
    }
    manifest = msgspec.structs.replace(source.manifest, variants=tuple(kept), origin=origin)
    reference = first_rows(source.inputs, REFERENCE_ROWS), first_rows(source.expected, REFERENCE_ROWS)
    files = {variant.file: content for variant, content in kept.items()} | recipe.files(network)
    write_bundle(folder, manifest, files, reference, replace)
    memory = {"memory": {"initial": MEMORY}} if MEMORY in files else {}
    write_settings(folder / BUNDLE_SETTINGS, recipe.switch_on() | memory)
    return report


def original_model(recipe: Recipe[Any], network: nn.Module) -> Model:
    """A network behind the node's interface, as `Recipe.score` takes it."""
    return Original(recipe, network, recipe.job.model).model


def _convert(source: Original, format: Format, writer: ModuleType) -> bytes:
    if isinstance(source.network, bytes):
        if format != "onnx":
            raise NoctuleError(
                "an ONNX file cannot be converted to TFLite reliably; export its PyTorch module or torch.export file"
            )
        return source.network
    try:
        with quiet():
            content: bytes = writer.convert(source.network, source.inputs, source.expected)
    except Exception as error:  # the converters' errors share no narrower base
        cause = summary(error)
        if "data-dependent" in cause:
            cause = "the model branches on a tensor's value; use torch.where in place of `if`"
        raise NoctuleError(f"the conversion to {format} failed: {cause}") from error
    return content


def _attempt(
    source: Original, format: Format, writer: ModuleType, exact: bytes, precision: Precision, tolerance: float
) -> Trial:
    trial = Trial(format, precision)
    try:
        with quiet():
            content = exact if precision == "float32" else writer.quantize(exact, precision, source.inputs)
            model, graph = _load(source, format, writer.batched(content))
            trial.content = graph.content
            answers = model(**source.inputs)
    except Exception as error:  # likewise the quantizers' and the runtimes'
        trial.refusal = summary(error)
        return trial
    trial.deviation = deviation(answers, source.expected)
    checked = deviation(first_rows(answers, REFERENCE_ROWS), first_rows(source.expected, REFERENCE_ROWS))
    worst = max(trial.deviation, checked)
    timer = timeit.Timer(partial(model.run, 1), timer=time.process_time)
    trial.latency_s = min(timer.repeat(TIMED_ROUNDS, TIMED_CALLS)) / TIMED_CALLS
    trial.variant = Variant(
        file=f"model.{format}" if precision == "float32" else f"model.{precision}.{format}",
        format=format,
        precision=precision,
        batched=graph.batched,
        row_offsets=graph.row_offsets,
        tolerance=float(f"{CHECK_FACTOR * worst + CHECK_FLOOR:.2g}"),
        error_m=float(source.recipe.score(model)),
    )
    if not worst <= (FAITHFUL_DEVIATION if precision == "float32" else GARBLED_DEVIATION):
        trial.refusal = "its answers differ from the original's"
    elif not trial.variant.error_m <= source.error_m * (1 + tolerance):
        trial.refusal = f"its error is over {tolerance:.2%} above the original's"
    return trial


def _load(source: Original, format: Format, graph: Graph) -> tuple[Model, Graph]:
    """The file on the host's runtime: serving many rows a call if it answers the same that way, or else one."""
    runtime, plain = HOST_RUNTIMES[format], Graph(graph.content, batched=False)
    single = Model(source.manifest, runtime, partial(RUNTIMES[runtime].bind, plain))
    expected = single(**source.inputs)
    with suppress(Exception):  # the file fixes its number of rows
        model = Model(source.manifest, runtime, partial(RUNTIMES[runtime].bind, graph))
        if deviation(model(**source.inputs), expected) <= deviation(expected, source.expected) + CHECK_FLOOR:
            return model, graph
    return single, plain
