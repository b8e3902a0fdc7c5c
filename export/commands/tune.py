"""Tune the forecaster's ELM to a recording or table.

Writes a bundle with a memory of the site, and in its folder a settings file for --config and a plot of the search.
"""

import argparse
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from noctule.edge.cli.options import add_file_flags, add_settings_flags
from noctule.export.bundling import PLOT, check_destination
from noctule.export.commands.options import collect_garbage_rarely, how_to_use, usable_formats, with_job_options
from noctule.export.tuning.swarms import FEWEST_BIRDS, METHODS

if TYPE_CHECKING:
    from noctule.export.tuning.design import Design

MOST_BIRDS, MOST_ITERATIONS, MOST_WORKERS = 1000, 100_000, 60


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recordings", nargs=1, type=Path, metavar="RECORDING", help="of any sensor, or a table")
    parser.add_argument("--out", type=Path, default=Path("tuned"), metavar="DIR", help="default: tuned")
    parser.add_argument("--force", action="store_true", help="replace an earlier result")
    parser.add_argument("--method", choices=METHODS, default="rbmo", help="default: rbmo")
    parser.add_argument("--birds", type=_within(FEWEST_BIRDS, MOST_BIRDS), default=12, metavar="N", help="default: 12")
    parser.add_argument("--iterations", type=_within(1, MOST_ITERATIONS), default=15, metavar="N", help="default: 15")
    parser.add_argument("--seed", type=_within(0, 2**32), default=0, metavar="N", help="default: 0")
    parser.add_argument("--workers", type=_within(1, MOST_WORKERS), metavar="N", help="default: one for each core")
    parser.add_argument(
        "--isvmd", action=argparse.BooleanOptionalAction, default=False, help="give the ELM ISVMD's modes"
    )
    add_settings_flags(parser)
    add_file_flags(parser)
    parser.set_defaults(truth=[], set=[])


def run(args: argparse.Namespace) -> None:
    collect_garbage_rarely()
    check_destination(args.out, args.force)
    from noctule.export.exporting import export_bundle
    from noctule.export.models.elm import ElmRecipe
    from noctule.export.recipe import Job
    from noctule.export.tuning.search import Search, local_executor, tune, usable_cores

    recipe = ElmRecipe(with_job_options(Job("elm", seed=args.seed), args))
    test = recipe.parts[2]  # an unusable recording is refused before any folder exists
    args.out.parent.mkdir(parents=True, exist_ok=True)

    search = Search(args.method, args.birds, args.iterations, args.seed, args.isvmd)
    workers = min(args.workers or usable_cores(), search.birds, MOST_WORKERS)
    training, validation = recipe.search_parts()
    with local_executor(workers) as executor:
        tuned = tune(training, validation, search, executor, workers)

    recipe.options = replace(recipe.options, **msgspec.structs.asdict(tuned.design))
    network = recipe.network()
    figures = {**asdict(search), "cost": tuned.costs[-1], **recipe.fit(network, None)}
    report = export_bundle(recipe, network, args.out, usable_formats(), training=figures, replace=args.force)
    _plot(tuned.costs, search.method, args.out / PLOT)
    errors_m = {
        "without the ELM": test.mean_error_m(),
        "untuned ELM": report.default_error_m,
        "tuned ELM": report.original_error_m,
    }
    print(_summary(tuned.design, errors_m))
    if report.original_error_m < min(errors_m["without the ELM"], 1.02 * report.default_error_m):
        print(how_to_use(args.out))  # its memory saves a node the learning, even where the design gains little
    else:
        print(f"Wrote {args.out}, but tuning did not help here: do without it, or record for longer.")


def _plot(costs: list[float], method: str, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6, 3.5), layout="constrained")
    axes = figure.subplots()
    axes.plot(costs, drawstyle="steps-post")
    axes.set(xlabel="iteration", ylabel="best cost", title=f"Convergence of {method.upper()}")
    axes.grid(alpha=0.3)
    figure.savefig(path, dpi=120)


def _summary(design: "Design", errors_m: dict[str, float]) -> str:
    shortest_m, longest_m = sorted((design.shortest_m, design.longest_m))
    lines = [
        f"ELM: {design.cosine_units} cosine units on scales of {shortest_m:.2g} to {longest_m:.2g} m, "
        f"{design.random_units - design.cosine_units} {design.activation} units, ridge {design.ridge:.3g}"
    ]
    if design.trained:
        lines.append(f"{design.trained} trained units, at a scale of {design.trained_scale:.2g}")
    if isvmd := design.isvmd:
        lines.append(f"ISVMD: alpha {isvmd.alpha:g}, beta {isvmd.beta:g}, {isvmd.max_modes} modes")
    lines.append("Mean error of the last step, on the last fifth of the recording, which the search never saw:")
    lines += [f"  {name:<17}{error_m:.4g} m" for name, error_m in errors_m.items()]
    return "\n".join(lines)


def _within(lowest: int, highest: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if not (text.isdecimal() and lowest <= int(text) <= highest):
            raise argparse.ArgumentTypeError(f"'{text}' is not a whole number from {lowest} to {highest}")
        return int(text)

    return whole_number
