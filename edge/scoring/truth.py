"""Where each target really was."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from noctule.firmware_bridge.frames import Floats

LONGEST_GAP = 5.0  # in a target's usual intervals; across a longer one its place is unknown
SAME_TIME_S = 1e-3

Indices = NDArray[np.intp]


class Truth:
    """Targets' places at any time, on straight lines between their rows. NaN marks what is unknown.

    Row i says that `names[targets[i]]` was at `positions_m[i]` at `times_s[i]`.
    """

    def __init__(
        self,
        names: Sequence[str],
        targets: ArrayLike,
        times_s: ArrayLike,
        positions_m: ArrayLike,
        longest_gap: float = LONGEST_GAP,
    ) -> None:
        self.names = list(names)
        # Complex numbers sort by target and then by time, so one search serves all targets.
        self._keys, rows = np.unique(np.asarray(targets) + 1j * np.asarray(times_s), return_index=True)
        self.positions_m: Floats = np.reshape(np.asarray(positions_m, float), (-1, 3))[rows]
        self.times_s: Floats = self._keys.imag
        self.first_rows = self._keys.real.searchsorted(np.arange(len(names) + 1))
        self._first_s, self._last_s = self.times_s[self.first_rows[:-1]], self.times_s[self.first_rows[1:] - 1]
        intervals_s = [np.diff(self.times_s[self.rows_of(target)]) for target in range(len(names))]
        self._longest_gap_s = np.array([longest_gap * np.median(each) if len(each) else 0.0 for each in intervals_s])

    @classmethod
    def from_frames(
        cls, frames: Iterable[tuple[float, Mapping[Any, Any]]], longest_gap: float = LONGEST_GAP
    ) -> "Truth":
        """From times, each with the two or three coordinates of its targets by name."""
        numbers: dict[Any, int] = {}
        rows = [
            (numbers.setdefault(name, len(numbers)), t, *(*place, np.nan)[:3])
            for t, places in frames
            for name, place in places.items()
        ]
        table = np.reshape(rows, (-1, 5))
        return cls([str(name) for name in numbers], table[:, 0], table[:, 1], table[:, 2:], longest_gap)

    @property
    def target_count(self) -> int:
        return len(self.names)

    def rows_of(self, target: int) -> slice:
        return slice(self.first_rows[target], self.first_rows[target + 1])

    def __call__(self, t: float) -> Floats:
        """The (K, 3) positions of the targets whose place is known at that time."""
        places_m = self.places(self.spanning(t), t)
        return places_m[~np.isnan(places_m[:, 0])]

    def spanning(self, t: float) -> Indices:
        """The targets whose rows begin by `t` and have not ended."""
        return np.flatnonzero((self._first_s <= t + SAME_TIME_S) & (self._last_s >= t - SAME_TIME_S))

    def places(self, targets: Indices, times_s: Floats | float) -> Floats:
        """(..., 3) for targets and times of one shape."""
        before, after, covered = self._around(targets, times_s)
        gap_s = self.times_s[after] - self.times_s[before]
        share = ((times_s - self.times_s[before]) / np.where(gap_s > 0, gap_s, np.inf))[..., None]
        places_m = (1 - share) * self.positions_m[before] + share * self.positions_m[after]
        return np.where(covered[..., None], places_m, np.nan)

    def covers(self, targets: Indices, t: float) -> NDArray[np.bool_]:
        """Whether each has rows around `t`, blank or not."""
        return self._around(targets, t)[2]

    def _around(self, targets: Indices, times_s: Floats | float) -> tuple[Indices, Indices, NDArray[np.bool_]]:
        first, last = self.first_rows[targets], self.first_rows[targets + 1] - 1
        after = np.minimum(self._keys.searchsorted(targets + 1j * (times_s - SAME_TIME_S)), last)
        ahead_s = self.times_s[after] - times_s
        exact = np.abs(ahead_s) <= SAME_TIME_S
        before = np.where(exact, after, np.maximum(after - 1, first))
        short = self.times_s[after] - self.times_s[before] <= self._longest_gap_s[targets]
        return before, after, exact | (short & (before < after) & (ahead_s > 0))
