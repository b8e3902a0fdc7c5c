"""The anchors' drift in the site memory, so that a restart does not lose it."""

import numpy as np

from noctule.edge.core.memory import Arrays
from noctule.edge.rssi._site import Anchor
from noctule.edge.rssi.settings import MAX_DBM
from noctule.edge.rssi.site import Site

LARGEST = 1e9  # of any stored number


def remember_drift(site: Site) -> Arrays:
    learnt = {name: site.anchors[name] for name in site.positions_m if site.anchors[name].information}
    if not learnt:
        return {}
    return {
        "anchors": np.array(list(learnt)),
        "laws": np.array([_law(anchor) for anchor in learnt.values()]),
        "drifts": np.array([(each.residual_sum, each.information, each.drift_db) for each in learnt.values()]),
        "variance": np.array(site.field.drift2),
    }


def recall_drift(site: Site, arrays: Arrays) -> None:
    """An anchor whose place or law has changed starts afresh: its drift was from another calibration."""
    if not arrays:
        return
    try:
        names = [str(name) for name in arrays["anchors"]]
        laws, drifts = (
            arrays[key].astype(float).reshape(len(names), width) for key, width in (("laws", 4), ("drifts", 3))
        )
        variance = float(arrays["variance"])
    except (KeyError, TypeError) as error:
        raise ValueError(f"not the anchors' drifts: {error}") from None
    sums, information, drifts_db = drifts.T
    bounded = (np.abs(sums) <= 2 * MAX_DBM * information) & (np.abs(drifts_db) <= 2 * MAX_DBM)
    if not (0 < variance < LARGEST and (bounded & (information < LARGEST)).all()):
        raise ValueError("the anchors' drifts are out of range")
    for name, law, drift in zip(names, laws, drifts, strict=True):
        if (anchor := site.anchors.get(name)) and np.allclose(law, _law(anchor), rtol=0, atol=1e-6):
            site.field.drift2 = variance
            anchor.set_drift(*drift)


def _law(anchor: Anchor) -> tuple[float, ...]:
    return anchor.x, anchor.y, anchor.power_dbm, anchor.exponent
