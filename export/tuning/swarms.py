"""Optimisers that need no gradient. Each proposes a whole flock at a time, within the cube from -1 to 1.

A method is a generator that yields positions (birds, dimensions), and is sent them back, clipped, with their costs.
"""

from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass

import numpy as np

from noctule.firmware_bridge.frames import Floats

Flight = Generator[Floats, tuple[Floats, Floats], None]
SWEEPS_PER_ITERATION = 2  # RBMO's; the other methods get as many evaluations
FEWEST_BIRDS = 5

SMALL_GROUP_CHANCE = 0.7
SMALL_GROUP, LARGE_GROUP_FROM = (2, 5), 10

INERTIA, PULL, TOP_SPEED = 0.7298, 1.49618, 0.4  # Clerc and Kennedy's constriction

PRODUCER_SHARE, SCOUT_SHARE, SAFETY = 0.2, 0.1, 0.8


@dataclass(frozen=True, slots=True)
class Best:
    position: Floats
    cost: float


class _Flock:
    """Each bird's best place so far."""

    def __init__(self, positions: Floats, costs: Floats) -> None:
        self.positions, self.costs = positions.copy(), costs.copy()

    @property
    def leader(self) -> Floats:
        leader: Floats = self.positions[self.costs.argmin()]
        return leader

    def keep_better(self, positions: Floats, costs: Floats) -> None:
        better = costs < self.costs
        self.positions[better], self.costs[better] = positions[better], costs[better]


def rbmo(start: Floats, sweeps: int, rng: np.random.Generator) -> Flight:
    """The red-billed blue magpie optimiser (Fu et al., 2024): birds search in groups, then close in on the best."""
    flock, birds = _Flock(*(yield start)), len(start)
    iterations = sweeps // SWEEPS_PER_ITERATION
    for iteration in range(1, iterations + 1):
        x = flock.positions
        search = (_group_means(x, rng) - x[rng.integers(birds, size=birds)]) * rng.random((birds, 1))
        flock.keep_better(*(yield x + search))
        closeness = (1 - iteration / iterations) ** (2 * iteration / iterations)
        attack = closeness * (_group_means(x, rng) - x) * rng.standard_normal(x.shape)
        flock.keep_better(*(yield flock.leader + attack))


def _group_means(positions: Floats, rng: np.random.Generator) -> Floats:
    birds = len(positions)
    small = rng.integers(*SMALL_GROUP, birds, endpoint=True)
    large = rng.integers(min(LARGE_GROUP_FROM, birds), birds, birds, endpoint=True)
    sizes = np.where(rng.random(birds) < SMALL_GROUP_CHANCE, small, large)[:, None]
    members = rng.random((birds, birds)).argsort(axis=1) < sizes
    means: Floats = members / sizes @ positions
    return means


def pso(start: Floats, sweeps: int, rng: np.random.Generator) -> Flight:
    """Particle swarm optimisation (Kennedy and Eberhart, 1995)."""
    x, costs = yield start
    flock, velocity = _Flock(x, costs), np.zeros_like(x)
    for _ in range(sweeps):
        pull = rng.random(x.shape) * (flock.positions - x) + rng.random(x.shape) * (flock.leader - x)
        velocity = (INERTIA * velocity + PULL * pull).clip(-TOP_SPEED, TOP_SPEED)
        x, costs = yield x + velocity
        flock.keep_better(x, costs)


def ssa(start: Floats, sweeps: int, rng: np.random.Generator) -> Flight:
    """Sparrow search (Xue and Shen, 2020): producers roam, scroungers follow them, and scouts flee."""
    flock, (birds, dimensions) = _Flock(*(yield start)), start.shape
    producers, hungry = max(1, round(PRODUCER_SHARE * birds)), birds // 2
    ranks = np.arange(1, birds + 1)[:, None]
    for _ in range(sweeps):
        order = flock.costs.argsort(kind="stable")
        flock = _Flock(flock.positions[order], flock.costs[order])
        x, normal = flock.positions, rng.standard_normal((birds, 1))
        shrunk = x * np.exp(-ranks / (sweeps * (1 - rng.random((birds, 1)))))
        moved = (shrunk if rng.random() < SAFETY else x + normal).clip(-1, 1)
        followed = moved[0] + (np.abs(x - moved[0]) * rng.choice([-1, 1], x.shape)).mean(axis=1, keepdims=True)
        moved[producers:hungry] = followed[producers:hungry]
        moved[hungry:] = (normal * np.exp((x[-1] - x) / ranks**2))[hungry:]
        for scout in rng.choice(birds, max(1, round(SCOUT_SHARE * birds)), replace=False):
            if scout:
                moved[scout] = x[0] + rng.standard_normal(dimensions) * np.abs(x[scout] - x[0])
            else:
                moved[0] = x[0] + rng.uniform(-1, 1) * np.abs(x[0] - x[-1]) / (np.ptp(flock.costs) + 1e-12)
        flock.keep_better(*(yield moved))


def random_search(start: Floats, sweeps: int, rng: np.random.Generator) -> Flight:
    yield start
    for _ in range(sweeps):
        yield rng.uniform(-1, 1, start.shape)


METHODS: dict[str, Callable[[Floats, int, np.random.Generator], Flight]] = {
    "rbmo": rbmo,
    "pso": pso,
    "ssa": ssa,
    "random": random_search,
}


def minimise(
    costs_of: Callable[[Floats], Floats],
    dimensions: int,
    method: str,
    birds: int,
    iterations: int,
    seed: int,
    centred: bool = False,
) -> Iterator[Best]:
    """The best so far: of the first flock, then after each iteration. A seed gives all methods the same first flock.

    If `centred`, one bird starts in the middle, where the caller has put its best guess.
    """
    rng = np.random.default_rng(seed)
    sweeps = SWEEPS_PER_ITERATION * iterations
    start = rng.uniform(-1, 1, (birds, dimensions))
    start[0] *= not centred
    flight = METHODS[method](start, sweeps, rng)
    positions = next(flight)
    best = Best(positions[0], np.inf)
    for sweep in range(sweeps + 1):
        positions = positions.clip(-1, 1)
        costs = costs_of(positions)
        if costs.min() < best.cost:
            best = Best(positions[costs.argmin()].copy(), float(costs.min()))
        if sweep % SWEEPS_PER_ITERATION == 0:
            yield best
        if sweep < sweeps:
            positions = flight.send((positions, costs))
