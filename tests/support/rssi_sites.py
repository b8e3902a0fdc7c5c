"""Real sites that have a survey and a separate test."""

import csv
import gzip

import numpy as np

from noctule.edge import Pipeline
from noctule.edge.readers.inputs import read_inputs
from noctule.edge.scoring import is_inside

CENTROID_MEMORY = 2  # scans


def read_columns(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
        header, *rows = csv.reader(file)
    columns = zip(header, zip(*rows, strict=True), strict=True)
    return {name: np.array(cells, str if name in ("anchor", "tag", "id") else float) for name, cells in columns}


def misses(folder, settings):
    """(truth rows, 2): the error of the latest line at or before each row, and whether its 95% region holds it."""
    lines, truth = (
        list(Pipeline(settings).run(read_inputs(folder / "log.csv.gz", settings))),
        read_columns(folder / "truth.csv"),
    )
    latest = np.searchsorted([line.t for line in lines], truth["t"] + 1e-6) - 1
    found = []
    for index, tag, *truth_m in zip(latest, truth["id"], truth["x"], truth["y"], strict=True):
        line = lines[index]
        (row,) = (row for row, track in enumerate(line.tracks.ids) if line.names[track] == tag)
        offset_m = line.tracks.states[row, :2] - truth_m
        found.append((np.hypot(*offset_m), is_inside(offset_m, line.tracks.covariances[row, :2, :2])))
    return np.array(found)


def centroid_error_m(folder, anchors_m):
    """Of the anchors' places, weighted by the power of their smoothed levels."""
    log, truth, errors_m = read_columns(folder / "log.csv.gz"), read_columns(folder / "truth.csv"), []
    names, places_m = list(anchors_m), np.array(list(anchors_m.values()))[:, :2]
    for tag in dict.fromkeys(truth["id"]):
        rows, own = np.flatnonzero(truth["id"] == tag), (log["tag"] == tag) & np.isin(log["anchor"], names)
        scans = np.zeros((len(rows) + 1, len(names), 2))
        where = (
            np.searchsorted(truth["t"][rows], log["t"][own] - 1e-6),
            [names.index(name) for name in log["anchor"][own]],
        )
        np.add.at(scans, where, np.column_stack([log["rssi"][own], np.ones(own.sum())]))
        sums = np.zeros_like(scans[0])
        for row, scan in zip(rows, scans, strict=False):
            sums = np.exp(-1 / CENTROID_MEMORY) * sums + scan
            weights = np.where(sums[:, 1] > 0.1, 10 ** (sums[:, 0] / sums[:, 1].clip(0.1) / 10), 1e-30)
            errors_m.append(np.hypot(*(weights @ places_m / weights.sum() - (truth["x"][row], truth["y"][row]))))
    return np.mean(errors_m)
