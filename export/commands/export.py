"""Write a model as a bundle of ONNX and TFLite files, and report what each costs in size, time and error."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from noctule.export.bundling import check_destination
from noctule.export.commands.options import (
    BUNDLES,
    RUNS,
    add_export_options,
    add_job_options,
    collect_garbage_rarely,
    export_as_asked,
    usable_formats,
    with_job_options,
)
from noctule.export.models import ROLES, is_user_code, make_recipe
from noctule.firmware_bridge.errors import NoctuleError

if TYPE_CHECKING:
    from noctule.export.recipe import Network, Ranges, Recipe

    Source = tuple[Recipe[Any], Network, dict[str, Any], Ranges]  # the dict holds the training's figures

OWN_SUFFIXES = (".onnx", ".pt2", ".py", ".pt", ".pth", ".ckpt", ".pkl")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        metavar="SOURCE",
        help=f"a run, a bundle, a model's name (its run in {RUNS}/, or else the shipped bundle), "
        "or your own FILE.onnx, FILE.pt2 or FILE.py:NAME",
    )
    add_job_options(parser)
    parser.add_argument("--role", choices=ROLES, help="what your own model does")
    parser.add_argument("--weights", type=Path, metavar="F", help="a state_dict for FILE.py:NAME")
    parser.add_argument("--out", type=Path, metavar="DIR", help=f"the bundle's folder (default: {BUNDLES / 'NAME'})")
    add_export_options(parser)


def run(args: argparse.Namespace) -> None:
    collect_garbage_rarely()
    path = Path(args.source)
    is_own = is_user_code(args.source) or (path.suffix.lower() in OWN_SUFFIXES and not path.is_dir())
    formats = usable_formats(args.format or (["onnx"] if path.suffix.lower() == ".onnx" else None))
    folder = args.out or BUNDLES / (path.stem if is_own else path.resolve().name)
    keeps_weights = "onnx" in formats and {"float32", "all"} & {*(args.precision or ["float32"])}
    if path.is_dir() and folder.resolve() == path.resolve() and not keeps_weights:
        raise NoctuleError(f"{folder} would lose its float32 weights for good; name another folder with --out")
    check_destination(folder, args.force)
    export_as_asked(args, formats, folder, *(_own_model if is_own else _trained_model)(args))


def _own_model(args: argparse.Namespace) -> "Source":
    if not args.role:
        raise NoctuleError(f"say what your model does with --role: {', '.join(ROLES)}")
    from noctule.export.exporting import ELSEWHERE
    from noctule.export.recipe import Job
    from noctule.export.user_models import load_network

    recipe = make_recipe(with_job_options(Job(ROLES[args.role]), args))
    network = recipe.adapt(load_network(args.source, args.weights))
    return recipe, network, {ELSEWHERE: Path(args.source).name}, {}


def _trained_model(args: argparse.Namespace) -> "Source":
    source, role, path = args.source, args.role, Path(args.source)
    if args.weights:
        raise NoctuleError("--weights is for your own FILE.py:NAME")
    if path.is_file():
        raise NoctuleError(f"{source} is no model; `noctule tune` and `noctule train` make one from a recording")
    from noctule.export.runs import JOB, load_trained

    if source == path.name and not path.is_dir() and (RUNS / source / JOB).is_file():
        source = str(RUNS / source)
    trained = load_trained(source)
    if role not in (None, trained.recipe.role):
        raise NoctuleError(f"{source} is a {trained.recipe.role}, not a {role}")
    return make_recipe(with_job_options(trained.recipe.job, args)), trained.network, trained.figures, trained.ranges
