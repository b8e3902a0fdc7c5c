"""Searches for the ELM, and the ISVMD before it, that suit one site best."""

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

from noctule.export.tuning.design import Design
from noctule.export.tuning.objective import DIMENSIONS, Objective
from noctule.export.tuning.samples import Samples
from noctule.export.tuning.swarms import minimise
from noctule.firmware_bridge.frames import Floats

MOST_SEARCH_ROWS = 5000  # neighbouring forecasts say much the same, so a long recording is thinned for the search


@dataclass(frozen=True, slots=True)
class Search:
    method: str = "rbmo"
    birds: int = 12
    iterations: int = 15
    seed: int = 0
    isvmd: bool = False


@dataclass(frozen=True, slots=True)
class Tuned:
    design: Design
    costs: list[float]  # the best of the first flock, then after each iteration


def tune(
    training: Samples, validation: Samples, search: Search, executor: Executor | None = None, workers: int = 1
) -> Tuned:
    """Each flock goes to `executor` in `workers` parts. The result depends on neither."""
    stride = 1 + len(training) // MOST_SEARCH_ROWS
    thinned = replace(training[::stride], weights=stride * training.weights[::stride])
    judged = validation[:: 1 + len(validation) // MOST_SEARCH_ROWS]
    objective = Objective(thinned, judged, search.isvmd, search.seed)

    def costs_of(positions: Floats) -> Floats:
        parts = np.array_split(positions, min(workers, len(positions)))
        return np.concatenate(list((executor.map if executor else map)(objective, parts)))

    costs = []
    with threadpool_limits(1), tqdm(total=search.iterations + 1, unit="iteration", mininterval=1.0) as progress:
        flight = minimise(costs_of, DIMENSIONS, search.method, search.birds, search.iterations, search.seed, True)
        for best in flight:
            costs.append(best.cost)
            progress.set_postfix(cost=f"{best.cost:.4f}", refresh=False)
            progress.update()
    return Tuned(objective.design(best.position), costs)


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
