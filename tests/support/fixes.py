"""Drives the GNSS source with positions in metres."""

import numpy as np

from noctule.edge.config import load_settings
from noctule.edge.core.geodesy import WorldFrame
from noctule.edge.gnss.source import GnssSource
from noctule.edge.pose.extrinsics import Extrinsics
from noctule.edge.scoring import is_inside
from noctule.firmware_bridge.frames import Fix

ORIGIN = (47.0, 8.0, 400.0)


def make_source(**gnss):
    settings = load_settings(flags={"gnss": gnss, "pose": {"origin": ORIGIN}})
    return GnssSource(settings, Extrinsics(settings.pose, settings.mount))


def to_fixes(positions_m, **fields):
    positions_m = np.pad(positions_m, ((0, 0), (0, 3 - np.shape(positions_m)[1])))
    return [Fix(*place, **fields) for place in WorldFrame(ORIGIN).to_geodetic(positions_m).tolist()]


def follow(times_s, positions_m, source=None, **fields):
    """The states (N, 6) and their covariances."""
    source = source or make_source()
    tables = [source.step(float(t), fix) for t, fix in zip(times_s, to_fixes(positions_m, **fields), strict=True)]
    return np.array([table.states[0] for table in tables]), np.array([table.covariances[0] for table in tables])


def rms(errors_m):
    return float(np.sqrt(np.mean(np.square(errors_m))))


def coverage(errors_m, covariances):
    """The share of horizontal errors that lie within the 95% region."""
    return float(np.mean(is_inside(errors_m[:, :2], covariances[:, :2, :2])))
