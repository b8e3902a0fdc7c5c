"""Write a model as a bundle of ONNX and TFLite files, and report what each costs in size, time and error."""

import argparse
from pathlib import Path

from noctule.export.commands.options import (
    BUNDLES,
    RUNS,
    add_export_options,
    add_job_options,
    export_as_asked,
    with_job_options,
)
from noctule.export.models import ROLES, is_user_code
from noctule.firmware_bridge.errors import NoctuleError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        metavar="SOURCE",
        help=f"a run, a bundle, a model's name (its run in {RUNS}/, or else the shipped bundle), "
        "or your own FILE.onnx or FILE.py:FUNCTION",
    )
    add_job_options(parser)
    parser.add_argument("--role", choices=ROLES, help="what your own model does")
    parser.add_argument("--out", type=Path, metavar="DIR", help=f"the bundle's folder (default: {BUNDLES / 'NAME'})")
    add_export_options(parser)


def run(args: argparse.Namespace) -> None:
    from torch import nn

    from noctule.export.models import load_user_code, make_recipe
    from noctule.export.recipe import Job
    from noctule.export.runs import JOB, load_trained

    source, path = args.source, Path(args.source)
    network: nn.Module | Path
    if is_user_code(source) or path.suffix.lower() == ".onnx":
        if not args.role:
            raise NoctuleError(f"say what your model does with --role: {', '.join(ROLES)}")
        network = load_user_code(source)() if is_user_code(source) else path
        if not isinstance(network, nn.Module | Path):
            raise NoctuleError(f"{source} must return a torch.nn.Module, not {type(network).__name__}")
        job, figures, name = Job(model=ROLES[args.role]), {"elsewhere": path.name}, path.stem
    else:
        if source == path.name and not path.is_dir() and (RUNS / source / JOB).is_file():
            source = str(RUNS / source)
        trained = load_trained(source)
        if args.role not in (None, trained.recipe.role):
            raise NoctuleError(f"{source} is a {trained.recipe.role}, not a {args.role}")
        job, network, figures, name = trained.recipe.job, trained.network, trained.figures, path.resolve().name
    recipe = make_recipe(with_job_options(job, args))
    export_as_asked(args, recipe, network, figures, args.out or BUNDLES / name)
