"""Tune the forecaster's ISVMD and ELM to a recording or table.

Writes a bundle, a settings file for --config, and a plot of the search's convergence.
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from noctule.edge.cli.options import add_rate_flag, add_settings_flags, settings_from
from noctule.export.tuning.swarms import FEWEST_BIRDS, METHODS
from noctule.firmware_bridge.errors import NoctuleError

if TYPE_CHECKING:
    from noctule.edge.config import Settings
    from noctule.export.tuning.search import Search, Tuned
    from noctule.export.tuning.series import Series

BUNDLE, SETTINGS, PLOT = "elm", "settings.toml", "convergence.png"
MOST_BIRDS, MOST_ITERATIONS, MOST_WORKERS = 1000, 100_000, 60


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="RECORDING", help="anything that `noctule track` takes")
    parser.add_argument("--out", type=Path, default=Path("tuned"), metavar="DIR", help="default: tuned")
    parser.add_argument("--force", action="store_true", help="replace an earlier result")
    parser.add_argument("--method", choices=METHODS, default="rbmo", help="default: rbmo")
    parser.add_argument("--birds", type=_within(FEWEST_BIRDS, MOST_BIRDS), default=30, metavar="N", help="default: 30")
    parser.add_argument("--iterations", type=_within(1, MOST_ITERATIONS), default=200, metavar="N", help="default: 200")
    parser.add_argument("--seed", type=_within(0, 2**32), default=0, metavar="N", help="default: 0")
    parser.add_argument("--workers", type=_within(1, MOST_WORKERS), metavar="N", help="default: one for each core")
    parser.add_argument("--no-isvmd", dest="isvmd", action="store_false", help="tune an ELM that does without ISVMD")
    add_settings_flags(parser)
    add_rate_flag(parser)


def run(args: argparse.Namespace) -> None:
    from noctule.edge.config import write_settings
    from noctule.export.bundling import check_destination
    from noctule.export.tuning import lessons
    from noctule.export.tuning.search import Search, local_executor, tune, usable_cores
    from noctule.export.tuning.series import read_series

    settings, folder = settings_from(args), args.out
    check_destination(folder / BUNDLE, args.force)
    for path in (folder / SETTINGS, folder / PLOT):
        if path.exists() and not args.force:
            raise NoctuleError(f"{path} exists; name another folder with --out, or add --force to replace it")
    tracks = read_series(args.file, settings)
    taught = lessons.join([lessons.gather(series, settings.forecast) for series in tracks])
    lessons.split_in_time(taught)  # an unusable recording is refused before the folder exists
    folder.mkdir(parents=True, exist_ok=True)

    search = Search(args.method, args.birds, args.iterations, args.seed, args.isvmd)
    workers = min(args.workers or usable_cores(), search.birds, MOST_WORKERS)
    with local_executor(workers) as executor:
        tuned = tune(taught, search, executor, workers)

    _write_bundle(args, settings, tracks, search, tuned)
    horizon = {"steps": settings.forecast.steps} | ({"step_s": step_s} if (step_s := settings.forecast.step_s) else {})
    write_settings(folder / SETTINGS, {"forecast": {"elm": True, "model": BUNDLE, **horizon}})
    _plot(tuned.costs, search.method, folder / PLOT)
    print(_summary(tuned))
    print(f"To use it: --config {folder / SETTINGS}")


def _write_bundle(
    args: argparse.Namespace, settings: "Settings", tracks: "list[Series]", search: "Search", tuned: "Tuned"
) -> None:
    from dataclasses import asdict

    import torch

    from noctule.export.exporting import export_bundle
    from noctule.export.models.elm import ElmRecipe
    from noctule.export.recipe import Job

    found = tuned.candidate
    options = {"hidden": len(found.biases), "activation": found.activation, "ridge": found.ridge, "isvmd": found.isvmd}
    config = tuple(path.resolve() for path in args.config)
    recipe = ElmRecipe(
        Job(model="elm", options=options | {"extend": True}, recordings=(args.file.resolve(),), config=config)
    )
    recipe.settings, recipe.recorded = settings, [tracks]  # as the flags made them
    network = recipe.network()
    weights = {"hidden.weight": found.weights, "hidden.bias": found.biases, "output.weight": tuned.output_weights}
    network.load_state_dict({name: torch.tensor(values) for name, values in weights.items()}, strict=False)
    figures = {**asdict(search), "cost": tuned.costs[-1], "test_errors_m": tuned.test_errors_m}
    export_bundle(recipe, network, args.out / BUNDLE, ("onnx",), training=figures, replace=args.force)


def _plot(costs: list[float], method: str, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6, 3.5), layout="constrained")
    axes = figure.subplots()
    axes.plot(costs, drawstyle="steps-post")
    axes.set(xlabel="iteration", ylabel="best cost", title=f"Convergence of {method.upper()}")
    axes.grid(alpha=0.3)
    figure.savefig(path, dpi=120)


def _summary(tuned: "Tuned") -> str:
    found = tuned.candidate
    lines = [f"ELM: {len(found.biases)} more {found.activation} units, ridge {found.ridge:.3g}"]
    if found.isvmd:
        lines.append(f"ISVMD: alpha {found.isvmd.alpha:g}, beta {found.isvmd.beta:g}, {found.isvmd.max_modes} modes")
    lines.append("Mean error of the last step, on the last fifth of the recording, which tuning never saw:")
    lines += [f"  {name:<14}{error_m:.4g} m" for name, error_m in tuned.test_errors_m.items()]
    if tuned.test_errors_m["tuned ELM"] >= tuned.test_errors_m["shipped ELM"]:
        lines.append("Tuning did not help here: keep the shipped ELM, or record for longer.")
    return "\n".join(lines)


def _within(lowest: int, highest: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if not (text.isdecimal() and lowest <= int(text) <= highest):
            raise argparse.ArgumentTypeError(f"'{text}' is not a whole number from {lowest} to {highest}")
        return int(text)

    return whole_number
