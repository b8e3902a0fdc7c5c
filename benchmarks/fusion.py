"""Several sensors on one node."""

import numpy as np
from support.fusion import PAIRS, SETTLED_S, RealPair, naming

from benchmarks.harness import RECORDINGS, judged, table

SEEDS, SECONDS = range(300, 320), 60


def pair_rows(name):
    pair = RealPair(RECORDINGS, name)
    alone = [pair.alone(radar) for radar in (0, 1)]
    cost, doubled = pair.fused(better := int(np.argmin(alone)))
    place_m, heading_deg = pair.mount_errors()
    return [
        name,
        *(f"{each:.3f}" for each in alone),
        f"{cost:.3f} ({judged('no more', cost <= alone[better])})",
        f"{doubled:.1%} ({judged('3%', doubled < 0.03)})",
        f"{place_m:.2f} m, {heading_deg:.1f}° ({judged('0.2 m, 2°', place_m <= 0.2 and heading_deg <= 2)})",
    ]


def naming_rows():
    right, extra = np.array([naming(seed, SECONDS) for seed in SEEDS]).T
    return [
        ["The right name within 0.4 m", f"{right.mean():.1%}", f"{right.min():.1%}", judged("90%", right.mean() > 0.9)],
        ["Tracks a frame beyond the five", f"{extra.mean():.3f}", f"{extra.max():.3f}", judged("0", not extra.any())],
    ]


def report():
    header = ["Pair", "Radar a alone", "Radar b alone", "Fused", "Walker doubled", "Mount from the walk"]
    return f"""
# Several sensors

## Two real radars

Two radars face each other across a room, and one person walks for four minutes (mmGait; Meng et al., 2020). The figures
are missed plus false tracks a frame, within 1 m. Each radar's reference path is model-labelled from its own points, and
the fused tracks are scored against the better radar's. The true mounts are estimates too. Both pairs were in view
while fusion was written.

{table(header, map(pair_rows, PAIRS))}

## Tags name a radar's tracks

Simulated: five people walk on 7 x 7 m before a radar, and three carry tags. The hall's size, anchors, packet rate and
noise are those of the real BLE hall, and there is no radio map. {len(SEEDS)} scenes of {SECONDS} s, scored from
{SETTLED_S} s on.

{table(["What", "Mean", "Worst scene", "Target"], naming_rows())}
"""
