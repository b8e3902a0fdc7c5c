"""Tunes ISVMD and the ELM together on one recording."""

import os
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from multiprocessing import get_context
from signal import SIG_IGN, SIGINT, signal

import numpy as np
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from noctule.edge.inference.model import load_model
from noctule.export.tuning.lessons import Lessons, join, split_in_time
from noctule.export.tuning.objective import DIMENSIONS, Candidate, Objective, decode
from noctule.export.tuning.ridge import Matrix, solve
from noctule.export.tuning.swarms import minimise
from noctule.firmware_bridge.frames import Floats

MOST_SEARCH_ROWS = 1500  # neighbouring forecasts say much the same, so a long recording is thinned for the search


@dataclass(frozen=True, slots=True)
class Search:
    method: str = "rbmo"
    birds: int = 30
    iterations: int = 200
    seed: int = 0
    isvmd: bool = True


@dataclass(frozen=True, slots=True)
class Tuned:
    candidate: Candidate
    output_weights: Matrix
    costs: list[float]  # the best of the first flock, then after each iteration
    test_errors_m: dict[str, float]  # on the end of the recording, which the search never saw


def tune(lessons: Lessons, search: Search, executor: Executor | None = None, workers: int = 1) -> Tuned:
    """Finds units to add to the shipped ELM: a recording is too short to replace what that has learnt.

    Each flock goes to `executor` in `workers` parts. The result depends on neither.
    """
    shipped_m = lessons.scales_m * load_model("elm")(features=lessons.features)["forecast"]
    training, validation, test = split_in_time(replace(lessons, errors_m=lessons.errors_m - shipped_m))
    stride = 1 + (len(training) + len(validation)) // MOST_SEARCH_ROWS
    searched = join([training[::stride], validation[::stride]])
    objective = Objective(searched, len(training[::stride]), search.isvmd)

    def costs_of(positions: Floats) -> Floats:
        parts = np.array_split(positions.astype(np.float32), min(workers, len(positions)))
        return np.concatenate(list((executor.map if executor else map)(objective, parts)))

    costs = []
    with threadpool_limits(1), tqdm(total=search.iterations + 1, unit="iteration", mininterval=1.0) as progress:
        for best in minimise(costs_of, DIMENSIONS, search.method, search.birds, search.iterations, search.seed):
            costs.append(best.cost)
            progress.set_postfix(cost=f"{best.cost:.4f}", refresh=False)
            progress.update()

    candidate, seen = decode(best.position.astype(np.float32), search.isvmd), join([training, validation])
    output = solve(candidate.regressors(seen.inputs(candidate.isvmd)), seen.wanted, candidate.ridge)
    errors_m = {
        "filters alone": split_in_time(lessons)[-1].mean_error_m(0.0),
        "shipped ELM": test.mean_error_m(0.0),
        "tuned ELM": test.mean_error_m(candidate.regressors(test.inputs(candidate.isvmd)) @ output.T),
    }
    return Tuned(candidate, output, costs, errors_m)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def local_executor(workers: int) -> Iterator[Executor | None]:
    """Processes on this machine, or none if one worker is wanted."""
    if workers == 1:
        yield None
    else:
        with ProcessPoolExecutor(workers, get_context("spawn"), _begin_work) as executor:
            yield executor


def _begin_work() -> None:
    threadpool_limits(1)
    signal(SIGINT, SIG_IGN)  # the parent reports an interruption
