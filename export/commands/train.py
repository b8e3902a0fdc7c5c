"""Train a model on simulated data or on recordings, or write its training data."""

import argparse
import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from noctule.export.bundling import check_destination
from noctule.export.commands.options import (
    RUNS,
    add_export_options,
    add_job_options,
    collect_garbage_rarely,
    export_as_asked,
    usable_formats,
    verdict,
    with_job_options,
)
from noctule.export.models import RECIPES, ROLES, is_user_code, make_recipe
from noctule.firmware_bridge.errors import NoctuleError

if TYPE_CHECKING:
    from noctule.export.recipe import Job

FINE_TUNING_RATE = 0.1  # of the first training's learning rate, unless one is set
PARTS = ("training", "validation", "test")
RESUMABLE = ("epochs", "patience_epochs", "min_gain", "learning_rate", "decay", "decay_epochs")

log = logging.getLogger(__name__)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model",
        metavar="MODEL",
        help=f"{', '.join(RECIPES)}; a role ({', '.join(ROLES)}); or your recipe as FILE.py:CLASS",
    )
    add_job_options(parser)
    parser.add_argument("--seed", type=int, metavar="N", help="default: 0")
    parser.add_argument("--from", dest="start_from", metavar="BUNDLE", help="fine-tune this bundle or run")
    parser.add_argument("--out", type=Path, metavar="DIR", help=f"the run's folder (default: {RUNS / 'MODEL'})")
    parser.add_argument("--resume", action="store_true", help="go on from the run's last checkpoint")
    parser.add_argument("--export", type=Path, metavar="DIR", help="also write a bundle, as `noctule export` does")
    parser.add_argument("--arrays", type=Path, metavar="F.npz", help="only write the training data, to train elsewhere")
    add_export_options(parser)


def run(args: argparse.Namespace) -> None:
    collect_garbage_rarely()
    args.model = ROLES.get(args.model, args.model)
    folder = args.out or RUNS / args.model.rpartition(":")[2]
    if args.arrays:
        _write_arrays(args, folder)
        return
    if args.export:
        formats = usable_formats(args.format)
        if folder.resolve().is_relative_to(args.export.resolve()):
            raise NoctuleError("the run and the bundle need separate folders")
        check_destination(args.export, args.force)
    elif args.format or args.precision:
        raise NoctuleError("--format and --precision are for a bundle; name its folder with --export")
    from noctule.export import runs
    from noctule.export.exporting import original_model

    recipe = make_recipe(_job(args, folder))
    earlier = [folder / name for name in (runs.CHECKPOINT, runs.WEIGHTS) if (folder / name).exists()]
    if earlier and not args.resume:
        if not args.force:
            raise NoctuleError(f"{folder} holds an earlier run; add --resume or --force, or name another with --out")
        if recipe.job.start_from == str(folder.resolve()):
            raise NoctuleError(f"fine-tuning would replace its own start, {folder}; name another folder with --out")
        recipe.examples()  # unusable data must not cost the earlier run
        for path in earlier:
            path.unlink()

    trained = runs.train_run(recipe, folder)
    log.info("wrote %s", folder)
    if args.export:
        export_as_asked(args, formats, args.export, recipe, trained.network, trained.figures, trained.ranges)
    else:
        error_m = recipe.score(original_model(recipe, trained.network))
        print(verdict(recipe, error_m, recipe.default_error_m(), "`noctule export` makes a bundle of the run."))
        print(f"error on held-out tracks: {error_m:.5g} m")


def _write_arrays(args: argparse.Namespace, folder: Path) -> None:
    if args.export or args.out or args.format or args.precision:
        raise NoctuleError("--arrays trains nothing, so it goes without --out, --export, --format and --precision")
    if args.arrays.suffix != ".npz":
        raise NoctuleError(f"--arrays names a NumPy archive, such as {args.arrays.stem}.npz")
    if args.arrays.exists() and not args.force:
        raise NoctuleError(f"{args.arrays} exists; name another file, or add --force to replace it")
    import numpy as np

    from noctule.edge.core.files import replacing

    recipe = make_recipe(_job(args, folder))
    arrays: dict[str, Any] = {
        f"{part}_{name}": values for number, part in enumerate(PARTS) for name, values in recipe.arrays(number).items()
    }
    with replacing(args.arrays) as file:
        np.savez(file, **arrays)
    for name, values in arrays.items():
        print(f"{name:<24}{values.shape}")
    print(f"Wrote {args.arrays}")


def _job(args: argparse.Namespace, folder: Path) -> "Job":
    from noctule.export.recipe import Job
    from noctule.export.runs import JOB, read_job

    model = args.model
    if is_user_code(model):
        path, _, name = model.rpartition(":")
        model = f"{Path(path).resolve()}:{name}"
    if args.seed is not None and args.seed < 0:
        raise NoctuleError("--seed must be 0 or more")
    if not args.resume:
        return _as_asked(_fine_tuning(model, args.start_from) if args.start_from else Job(model), args)
    if not (folder / JOB).is_file():
        raise NoctuleError(f"{folder} holds no run to resume")
    earlier = read_job(folder)
    job = _as_asked(replace(earlier, model=model), args)
    if replace(job, options=job.options | {k: v for k, v in earlier.options.items() if k in RESUMABLE}) != earlier:
        raise NoctuleError(f"this would change the run in {folder}; --resume can set only {', '.join(RESUMABLE)}")
    return job


def _fine_tuning(model: str, start_from: str) -> "Job":
    from noctule.export.recipe import Job
    from noctule.export.runs import load_trained

    start = load_trained(start_from).recipe
    if start.role != (role := make_recipe(Job(model)).role):
        raise NoctuleError(f"{start_from} is a {start.role}, and {model} a {role}")
    options = start.record()["options"]
    if "learning_rate" in options:
        options["learning_rate"] *= FINE_TUNING_RATE
    return Job(model, options, start_from=str(Path(start_from).resolve()) if Path(start_from).is_dir() else start_from)


def _as_asked(job: "Job", args: argparse.Namespace) -> "Job":
    return with_job_options(job if args.seed is None else replace(job, seed=args.seed), args)
