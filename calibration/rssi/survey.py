"""A survey's packets, cleared of outliers and pooled into spots."""

import logging
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from noctule.edge.config import Settings
from noctule.edge.pose.placement import Placement
from noctule.edge.readers.inputs import read_inputs
from noctule.edge.rssi.names import radio_key
from noctule.edge.rssi.settings import MAX_COORDINATE_M, MAX_DBM
from noctule.edge.scoring import read_truth
from noctule.edge.tables import Table
from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.frames import Floats, RssiReading
from noctule.firmware_bridge.recordings import is_mcap

log = logging.getLogger(__name__)

RARE = 0.1  # a larger share of positive levels means a source of uncalibrated power
MAX_SPOTS = 300  # a Gaussian process takes the cube of this
PACKETS_PER_SPOT = 4  # of an anchor, on average: a walk is pooled until scatter can be told from shadow
LEAST_SPOTS = 25  # but no further than this

Indices = NDArray[np.intp]


@dataclass(frozen=True, slots=True)
class Survey:
    """One row a packet."""

    names: tuple[str, ...]
    anchor: Indices  # into `names`
    dbm: Floats
    position_m: Floats  # (N, 3), with NaN for an unknown height
    t: Floats  # NaN if unknown

    def where(self, chosen: NDArray[np.bool_] | Indices) -> "Survey":
        return Survey(self.names, self.anchor[chosen], self.dbm[chosen], self.position_m[chosen], self.t[chosen])

    def spelt_as(self, listed: Iterable[str]) -> "Survey":
        """With each anchor's name as that list spells it."""
        spelling = {radio_key(name): name for name in listed}
        return replace(self, names=tuple(spelling.get(radio_key(name), name) for name in self.names))


def read_survey(paths: list[Path], tag: str | None = None) -> Survey:
    tables = [_read_table(path) for path in paths]
    return _survey(_of_tag({name: np.concatenate([table[name] for table in tables]) for name in tables[0]}, tag))


def _read_table(path: Path) -> dict[str, NDArray[Any]]:
    if is_mcap(path) or ((table := Table(path)).has("t", "rssi") and not table.has("x", "y")):
        raise NoctuleError(f"{path} does not say where the tag was; give its t, x, y with --truth")
    return table.read("anchor", "rssi", "x", "y", optional=("z", "t", "target"))


def read_recorded_survey(paths: list[Path], truths: list[Path], tag: str | None = None) -> Survey:
    """One tag's packets in recordings or logs, each placed by a table of that tag's positions on the same clock."""
    if len(paths) != len(truths):
        raise NoctuleError(f"give one --truth for each recording, not {len(truths)} for {len(paths)}")
    settings, rows = Settings(), []
    for path, truth_path in zip(paths, truths, strict=True):
        truth = read_truth(truth_path, Placement(settings.pose, settings.mount).world, tag)
        if truth.target_count > 1:
            raise NoctuleError(
                f"{truth_path} holds {truth.target_count} targets; name one with --tag, or drop their names"
            )
        for t, frame in read_inputs(path, settings):
            if isinstance(frame, RssiReading) and len(places_m := truth(t)):
                rows.append((frame.anchor, frame.dbm, *places_m[0], t, frame.tag))
    if not rows:
        raise NoctuleError("no packet of the tag came while the truth gives one position; compare their clocks")
    columns = map(np.array, zip(*rows, strict=True))
    return _survey(_of_tag(dict(zip(("anchor", "rssi", "x", "y", "z", "t", "target"), columns, strict=True)), tag))


def _of_tag(columns: dict[str, NDArray[Any]], tag: str | None) -> dict[str, NDArray[Any]]:
    """The packets of the surveying tag. Those that name no tag are taken to be its own."""
    names = _one_spelling(columns["target"])
    heard = sorted(set(names.tolist()) - {""})
    chosen = [name for name in heard if tag is None or radio_key(name) == radio_key(tag)]
    if len(chosen) > 1:
        raise NoctuleError(f"the survey holds {len(heard)} tags, such as {heard[0]!r}; choose one with --tag")
    if heard and not chosen:
        raise NoctuleError(f"no packet of the tag {tag!r} is in the survey; it holds tags such as {heard[0]!r}")
    kept = np.isin(names, [*chosen, ""])
    if not kept.all():
        log.info("leaving out %d packets of tags other than %r", np.count_nonzero(~kept), tag)
    return {name: values[kept] for name, values in columns.items()}


def _one_spelling(names: NDArray[Any]) -> NDArray[Any]:
    distinct, indices = np.unique(names, return_inverse=True)
    spelling = {radio_key(name): name for name in distinct.tolist()}
    spelt: NDArray[Any] = np.array([spelling[radio_key(name)] for name in distinct.tolist()])[indices]
    return spelt


def _survey(columns: dict[str, NDArray[Any]]) -> Survey:
    sane = np.abs(columns["rssi"]) <= MAX_DBM
    if not sane.any():
        raise NoctuleError(f"the survey's levels are not in dBm: all are beyond ±{MAX_DBM:g}")
    if max(np.nanmax(np.abs(columns[axis]), initial=0) for axis in "xyz") > MAX_COORDINATE_M:
        raise NoctuleError(f"the survey's positions must be within {MAX_COORDINATE_M:g} m of the origin")
    # In a survey in dBm, 0 is a logger's mark for no packet, and more is impossible.
    if np.mean(columns["rssi"][sane] > 0) < RARE and (columns["rssi"][sane] < 0).any():
        sane &= columns["rssi"] < 0
    if not sane.all():
        log.warning("leaving out %d packets whose level is impossible", np.count_nonzero(~sane))
    columns = {name: values[sane] for name, values in columns.items()}
    names, anchor = np.unique(_one_spelling(columns["anchor"]), return_inverse=True)
    position_m = np.column_stack([columns[axis] for axis in "xyz"])
    return Survey(tuple(names.tolist()), anchor, columns["rssi"], position_m, columns["t"])


def find_spots(survey: Survey) -> Indices:
    """Each packet's spot: its own point in a static survey, or a cell of the path in a walk."""
    ground_m = survey.position_m[:, :2] - survey.position_m[:, :2].min(axis=0)
    points, point_of = np.unique(ground_m @ (1, 1j), return_inverse=True)
    most = np.clip(np.bincount(survey.anchor).max() // PACKETS_PER_SPOT, LEAST_SPOTS, MAX_SPOTS)
    spot_of, cell_m = np.arange(len(points)), np.abs(points).max() / MAX_SPOTS
    while spot_of.max() >= most:
        spot_of = np.unique(np.round(points / cell_m), return_inverse=True)[1]
        cell_m *= math.sqrt(math.sqrt(2))
    spots: Indices = spot_of[point_of]
    return spots


def group_means(groups: Indices, values: Floats) -> Floats:
    """For groups numbered from 0 without gaps."""
    means: Floats = np.bincount(groups, values) / np.bincount(groups)
    return means


def group_quantiles(groups: Indices, values: Floats, share: float) -> Floats:
    """The value of each group that has at most `share` of the others below it."""
    counts = np.bincount(groups)
    ranks = np.cumsum(counts) - counts + (share * (counts - 1)).astype(np.intp)
    quantiles: Floats = values[np.lexsort((values, groups))[ranks]]
    return quantiles
