"""The options that `train` and `export` share."""

import argparse
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import msgspec

from noctule.edge.inference.bundle import Format
from noctule.edge.inference.settings import Precision
from noctule.firmware_bridge.errors import NoctuleError

if TYPE_CHECKING:
    from torch import nn

    from noctule.export.recipe import Job, Recipe

RUNS, BUNDLES = Path("runs"), Path("bundles")


def add_job_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recordings", nargs="*", type=Path, metavar="RECORDING", help="default: simulated data")
    parser.add_argument("--truth", action="append", type=Path, default=[], metavar="F", help="one for each recording")
    parser.add_argument("--config", action="append", type=Path, default=[], metavar="F", help="settings, repeatable")
    parser.add_argument(
        "--set", action="append", type=_assignment, default=[], metavar="KEY=VALUE", help="an option of the model"
    )


def with_job_options(job: "Job", args: argparse.Namespace) -> "Job":
    named = {"recordings": args.recordings, "truth": args.truth, "config": args.config}
    files = {field: tuple(path.resolve(strict=True) for path in paths) for field, paths in named.items() if paths}
    return msgspec.structs.replace(job, options=job.options | dict(args.set), **files)


def add_export_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--format", action="append", choices=get_args(Format), help="repeatable (default: both)")
    parser.add_argument(
        "--precision",
        action="append",
        choices=[*get_args(Precision), "all"],
        help="repeatable; int8 is weight-only (default: float32)",
    )
    parser.add_argument(
        "--tolerance",
        type=_percent,
        default="2",
        metavar="PERCENT",
        help="refuse a variant whose error grows by more (default: 2)",
    )
    parser.add_argument("--force", action="store_true", help="replace an earlier result")


def export_as_asked(
    args: argparse.Namespace, recipe: "Recipe[Any]", network: "nn.Module | Path", figures: dict[str, Any], folder: Path
) -> None:
    from noctule.export.exporting import export_bundle, log

    formats = args.format or (["onnx"] if isinstance(network, Path) else get_args(Format))
    if not args.format and "tflite" in formats and not find_spec("litert_torch"):
        log.info("writing ONNX only; TFLite needs Noctule's [export-tflite] extra")
        formats = ["onnx"]
    named = args.precision or ["float32"]
    precisions = get_args(Precision) if "all" in named else named
    report = export_bundle(recipe, network, folder, formats, precisions, args.tolerance, figures, args.force)
    print(report)
    log.info("wrote %s", folder)
    if missed := [f"{t.format} {t.precision}" for t in report.trials if t.refusal and t.precision in named]:
        raise NoctuleError(f"refused {', '.join(missed)}; {folder} holds the other variants")


def _assignment(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"'{text}' is not KEY=VALUE")
    try:
        return key.strip(), msgspec.toml.decode(f"value = {value}")["value"]
    except msgspec.DecodeError:  # a word needs no quotes
        return key.strip(), value.strip()


def _percent(text: str) -> float:
    try:
        if 0 <= (percent := float(text.removesuffix("%"))) < float("inf"):
            return percent / 100
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"'{text}' is not a percentage, such as 2")
