"""Surveys and walks in the simulated hall."""

import numpy as np
from support.rssi_recordings import Run

from noctule.calibration.rssi.survey import Survey
from noctule.edge.sim.rssi import TAG_HEIGHT_M


def walk(hall, seconds, **options):
    packets = list(hall.packets(seconds, tags=1, **options))
    truth = {t: places["tag1"] for t, _, places in packets}
    heard = [(t, reading.anchor, reading.dbm) for t, reading, _ in packets]
    return Run(heard, np.array(list(truth)), np.array(list(truth.values())))


def walked_survey(hall, seconds=300):
    run = walk(hall, seconds, walk=99, speed_mps=hall.size_m[0] / 25)
    return _survey(hall, [(*packet, *run.truth_m[np.searchsorted(run.times, packet[0])]) for packet in run.packets])


def static_survey(hall, side=7, sends=12):
    rng, shares = np.random.default_rng(0), np.linspace(0.03, 0.97, side)
    points = [np.array([*(hall.size_m * (x, y)), TAG_HEIGHT_M]) for x in shares for y in shares] * sends
    return _survey(hall, [(np.nan, r.anchor, r.dbm, *point) for point in points for r in hall.hear("tag", point, rng)])


def write_table(path, header, rows):
    path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]) + "\n", encoding="utf-8")
    return path


def _survey(hall, rows):
    names = tuple(hall.anchors)
    table = np.array([(t, names.index(anchor), *rest) for t, anchor, *rest in rows])
    return Survey(names, table[:, 1].astype(np.intp), table[:, 2], table[:, 3:], table[:, 0])
