"""Truth tables: where each target really was."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from noctule.edge.pose.placement import Placement
from noctule.edge.rssi.names import radio_key
from noctule.edge.tables import Table
from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.frames import Floats

LONGEST_GAP = 5.0  # in a target's usual intervals; across a longer one it is unknown
SAME_TIME_S = 1e-3


class TruthTable:
    """Called with a time, gives the (K, 3) world positions of the targets known then. An absent height is NaN."""

    def __init__(self, path: Path, placement: Placement, tag: str | None = None) -> None:
        """If the table names `tag`, its other targets are left out."""
        table = Table(path)
        geodetic = table.has("lat") and not table.has("x", "y")
        if geodetic and placement.world is None:
            raise NoctuleError(f"{path}: truth in lat and lon needs the sensor's own, as the setting 'pose.origin'")
        first, second, height = ("lat", "lon", "alt") if geodetic else ("x", "y", "z")
        targets: defaultdict[str, dict[float, list[float]]] = defaultdict(dict)
        for t, *place, target in table.rows("t", first, second, optional=(height, "target")):
            if geodetic:
                place = (placement.to_local(*place) + np.array([0, 0, 0 * place[2]])).tolist()
            if targets[radio_key(target)].setdefault(t, place)[:2] != place[:2]:
                raise table.error(f"two positions at t = {t:g}; several targets need an 'id' column")
        chosen = [targets[radio_key(tag)]] if tag and radio_key(tag) in targets else targets.values()
        self._targets = [_Target(rows) for rows in chosen]

    @property
    def target_count(self) -> int:
        return len(self._targets)

    def __call__(self, t: float) -> Floats:
        return np.reshape([place for target in self._targets if (place := target.at(t)) is not None], (-1, 3))


class _Target:
    def __init__(self, rows: dict[float, list[float]]) -> None:
        self._times_s = np.array(sorted(rows))
        self._positions_m = np.array([rows[t] for t in self._times_s])
        self._longest_gap_s = LONGEST_GAP * np.median(np.diff(self._times_s)) if len(rows) > 1 else 0.0

    def at(self, t: float) -> Floats | None:
        times_s, positions_m = self._times_s, self._positions_m
        after = int(times_s.searchsorted(t - SAME_TIME_S))
        if after == len(times_s):
            return None
        if times_s[after] <= t + SAME_TIME_S:
            return np.asarray(positions_m[after])
        gap_s = times_s[after] - times_s[after - 1]
        if after == 0 or gap_s > self._longest_gap_s:
            return None
        share = (times_s[after] - t) / gap_s
        return np.asarray(share * positions_m[after - 1] + (1 - share) * positions_m[after])
